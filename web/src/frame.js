// What surrounds every page: the bar, the news of a lost connection or a new alarm, and the sign-in form.

import { alarmLink, link } from "./routes.js";
import { headline } from "./shared/alarm.js";
import { h } from "./shared/dom.js";
import { moment } from "./shared/format.js";
import { named } from "./shared/parts.js";

/** @import { Child } from "./shared/dom.js" */
/** @import { Alarm } from "./shared/types.js" */

const THEME_KEY = "onset-theme";
const SUN_AND_MOON = "M10 2.5a7.5 7.5 0 0 1 0 15z";

const brand = () => h("a.brand", { href: link([]) }, h("img", { src: "static/icon.svg", alt: "" }), "onset");

/** Follows the system unless the user has chosen. Storage may be blocked, and then a choice lasts for the visit. */
export function restoreTheme() {
  try {
    document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
  } catch {
    document.documentElement.dataset.theme = "";
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme && dataset.theme !== system ? "" : { dark: "light", light: "dark" }[system];
  localStorage.setItem(THEME_KEY, dataset.theme);
}

/** @param {{ section?: string, open: string, live: boolean, signOut?: () => void }} state */
export function bar({ section, open, live, signOut }) {
  const tab = (/** @type {string[]} */ path, /** @type {Child} */ text) =>
    h("a", { href: link(path), "aria-current": section === path[0] && "page" }, text);
  return h(
    "header.bar",
    {},
    h("button.skip", { onclick: () => document.querySelector("main")?.focus() }, "Skip to the content"),
    brand(),
    h(
      "nav",
      { "aria-label": "Main" },
      tab([], "Overview"),
      tab(["alarms"], ["Alarms", open && h("span.count", {}, open)]),
    ),
    h("span.link-state", { class: !live && "lost" }, live ? "Live" : "Offline"),
    h(
      "button.quiet",
      { onclick: switchTheme, "aria-label": "Switch between light and dark", title: "Light or dark" },
      h(
        "svg",
        { viewBox: "0 0 20 20", width: 18, height: 18, fill: "currentColor" },
        h("circle", { cx: 10, cy: 10, r: 7.5, fill: "none", stroke: "currentColor", "stroke-width": 1.5 }),
        h("path", { d: SUN_AND_MOON }),
      ),
    ),
    signOut && h("button.quiet", { onclick: signOut }, "Sign out"),
  );
}

/**
 * @param {string} cause
 * @param {number | undefined} since when the page was last up to date
 */
export const outage = (cause, since) =>
  h(
    "p.outage",
    { role: "alert" },
    h("b", {}, "Not live: "),
    `${cause}. `,
    since !== undefined && `What you see is from ${moment(since)}. `,
    "Trying again…",
  );

/**
 * @param {Alarm[]} alarms newest first
 * @param {boolean} missed they came while the page could not be seen, or could not hear
 * @param {() => void} dismiss
 */
export function news(alarms, missed, dismiss) {
  const [newest] = alarms;
  const lead = `${alarms.length > 1 ? `${alarms.length} new alarms` : "New alarm"}${missed ? " meanwhile" : ""}`;
  return h(
    "div.news",
    { role: "status" },
    newest && [
      h(
        "a",
        { href: alarms.length > 1 ? link(["alarms"]) : alarmLink(newest.id), onclick: dismiss },
        h("b", {}, lead),
        named(headline(newest)),
      ),
      h("button.quiet", { onclick: dismiss, "aria-label": "Dismiss" }, "×"),
    ],
  );
}

/**
 * @param {(token: string) => void} submit
 * @param {string} problem
 */
export function signInForm(submit, problem) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    submit(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")).trim());
  };
  return h(
    "main.door",
    { key: "door" },
    h(
      "form.card",
      { onsubmit, method: "post" },
      brand(),
      h("h1", {}, "Sign in"),
      h(
        "label",
        {},
        "Token",
        h("input", {
          name: "token",
          type: "password",
          autocomplete: "current-password",
          required: true,
          autofocus: true,
        }),
      ),
      h("p.problem", { role: "alert" }, problem),
      h("button.primary", {}, "Sign in"),
      h(
        "p.note",
        {},
        "Use a read or admin token from the server's config, its ",
        h("code", {}, "ONSET_TOKEN"),
        ", or the file ",
        h("code", {}, "token"),
        " in its data directory.",
      ),
    ),
  );
}

/**
 * The top of a page.
 * @param {[string, string][]} trail the pages above it: text and address
 * @param {Child} title
 * @param {Child} [beside]
 */
export const heading = (trail, title, beside) => [
  trail.length > 0 &&
    h(
      "nav.trail",
      { "aria-label": "Breadcrumb" },
      trail.map(([text, href]) => named(text, href)),
    ),
  h("div.heading", {}, h("h1", {}, title), h("div.actions", {}, beside)),
];
