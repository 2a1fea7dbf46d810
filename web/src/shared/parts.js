// Small pieces that many pages share.

import { h } from "./dom.js";
import { percent } from "./format.js";

/** @import { Child } from "./dom.js" */

/** Less than this is the usual flicker of a quiet sensor. The server's ranking of suspects ignores it too. */
const NOTICEABLE = 0.05;

/**
 * How warm a colour a probability gets, from 0 to 1.
 * @param {number} probability
 */
export const heat = (probability) => (probability < NOTICEABLE ? 0 : Math.round(5 + 15 * probability) / 20);

/**
 * A user's name for something. It cannot change the direction of the text around it.
 * @param {string} text
 * @param {string} [href]
 */
export const named = (text, href) => h(href ? "a.name" : "span.name", { href }, text);

/** @param {number} probability */
export const meter = (probability) =>
  h("span.meter", { "--share": probability.toFixed(3), "--heat": heat(probability) }, h("i"), percent(probability));

/**
 * A state in a word, a shape and a colour.
 * @param {string} kind
 * @param {string} [text]
 */
export const badge = (kind, text = kind) => h(`span.badge.${kind}`, {}, text);

/**
 * @param {Child} title
 * @param {...Child} body
 */
export const card = (title, ...body) => h("section.card", {}, h("h2", {}, title), body);

/**
 * @param {string[]} columns each is a heading, then any classes after dots
 * @param {{ key: string, cells: Child[] }[]} rows
 */
export function table(columns, rows) {
  const heads = columns.map((column) => column.split("."));
  const props = heads.map(([, ...classes]) => ({ class: classes.join(" ") }));
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        heads.map(([title], i) => h("th", { scope: "col", ...props[i] }, title)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map(({ key, cells }) =>
        h(
          "tr",
          { key },
          cells.map((cell, i) => h("td", props[i], cell)),
        ),
      ),
    ),
  );
}

/** @param {[string, Child, Child?][]} entries each is a question, its answer and a detail */
export const facts = (entries) =>
  h(
    "dl.facts",
    {},
    entries.map(([term, answer, detail]) =>
      h("div", {}, h("dt", {}, term), h("dd.answer", {}, answer), detail && h("dd.detail", {}, detail)),
    ),
  );

/** @param {Record<string, string>} labels */
export function labelCard(labels) {
  const items = Object.entries(labels).map(([key, value]) => h("li", {}, named(key), " = ", named(value)));
  return items.length > 0 && card("Labels", h("ul.labels", {}, items));
}
