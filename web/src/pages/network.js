// One network: its graph, its open alarms, and a list of its sensors or nodes to search.

import { muteButton } from "../actions.js";
import { get } from "../api.js";
import { heading } from "../frame.js";
import { alarmLink, link, linksIn } from "../routes.js";
import { headline } from "../shared/alarm.js";
import { h } from "../shared/dom.js";
import { count, moment, number } from "../shared/format.js";
import { badge, card, meter, named } from "../shared/parts.js";
import { standings } from "../standing.js";
import {
  activity,
  alarmCard,
  allOpenLink,
  areaGraph,
  getNeighbourhood,
  getOpenAlarms,
  getSummary,
  size,
  tabs,
} from "./common.js";
import { nodeTable, sensorTable } from "./tables.js";

/** @import { Context, Page } from "../main.js" */
/** @import { Alarm, AlarmPage, Neighbourhood, NodeStatus, SensorStatus, Summary } from "../shared/types.js" */

/** As many nodes as can still be told apart and named, on a desktop and on a phone. */
const WHOLE_NODES = { wide: 48, narrow: 25 };
/** Of a larger network: on a grid, all within three links of the suspect, or two. */
const PART_NODES = { wide: 25, narrow: 13 };
const ROWS_A_PAGE = 25;
const SIDE_ROWS = 6;
const ALARM_CARDS = 2;

/**
 * @param {Context} context
 * @param {string} network
 * @returns {Promise<Page>}
 */
export async function networkPage(context, network) {
  const summary = await getSummary(network);
  const screen = innerWidth < 700 ? "narrow" : "wide";
  /** @type {[Neighbourhood, Alarm[], AlarmPage, { groups: Record<string, number> }, Listing]} */
  const [area, open, ended, { groups }, listing] = await Promise.all([
    getNeighbourhood(network, [], (summary.node_count <= WHOLE_NODES[screen] ? WHOLE_NODES : PART_NODES)[screen]),
    getOpenAlarms(network),
    get(["alarms"], { network, state: "ended", limit: SIDE_ROWS }),
    get(["networks", network, "posterior"], { limit: SIDE_ROWS, suspects_first: true }),
    getListing(network, context.query),
  ]);
  const isMuted = area.nodes.length > 0 && area.nodes.every(({ muted_until }) => muted_until !== null);
  const groupRows = Object.entries(groups).map(([name, probability]) => h("li", {}, named(name), meter(probability)));
  const endedRows = ended.alarms.map((alarm) =>
    h("li", { key: alarm.id }, named(headline(alarm), alarmLink(alarm.id)), h("time", {}, moment(alarm.changed_at))),
  );
  const body = [
    heading(
      [["Overview", link([])]],
      [named(network), isMuted && badge("muted")],
      muteButton(context, network, [], isMuted),
    ),
    h("p.subtitle", {}, `${size(summary)}. ${activity(summary)}.`),
    h(
      "div.columns.alarms-first",
      {},
      h("section.card", {}, picture(summary, area, open)),
      h(
        "aside",
        {},
        h(
          "div.alarms",
          {},
          open.length === 0 && h("p.card.calm", {}, h("i.all-clear"), "No open alarms"),
          open.slice(0, ALARM_CARDS).map((alarm) => alarmCard(alarm)),
          open.length > ALARM_CARDS && allOpenLink(summary.open_alarms, network),
        ),
        groupRows.length > 0 && card("Groups", h("ul.ranking", {}, groupRows)),
        endedRows.length > 0 &&
          card(
            ["Recently ended", h("a", { href: link(["alarms"], { network }) }, "All")],
            h("ul.ranking", {}, endedRows),
          ),
      ),
    ),
    list(network, summary, listing, open),
  ];
  return { title: network, body };
}

/**
 * @param {Summary} summary
 * @param {Neighbourhood} area
 * @param {Alarm[]} open
 */
function picture({ name, node_count }, area, open) {
  if (area.nodes.length === 0) return h("p.empty", {}, "Nodes appear here when their first readings arrive.");
  const shown = `${area.nodes.length} of ${count(node_count, "node")}${open.length > 0 ? ", around the suspects" : ""}`;
  return [
    areaGraph(name, area, open, { tallest: 500 }),
    h(
      "ul.legend",
      {},
      h("li", {}, h("i.swatch.node"), "Node"),
      h("li", {}, h("i.swatch.sensor"), "Sensor"),
      h("li", {}, "Unchanged", h("i.swatch.ramp"), "Changed"),
      area.nodes.length < node_count && h("li.zone", {}, `Showing ${shown}. Search below for any other.`),
    ),
  ];
}

/**
 * @typedef {{ show: "nodes" | "", search: string, offset: number }} Choice
 * @typedef {Choice & { nodes?: NodeStatus[], sensors?: SensorStatus[], total: number, next: number | null }} Listing
 */

/**
 * @param {string} network
 * @param {URLSearchParams} query
 * @returns {Promise<Listing>}
 */
async function getListing(network, query) {
  const show = query.get("show") === "nodes" ? "nodes" : "";
  const page = { search: query.get("search") ?? "", offset: Math.max(0, parseInt(query.get("offset") ?? "") || 0) };
  const path = show ? ["networks", network, "nodes"] : ["networks", network];
  return { ...(await get(path, { ...page, limit: ROWS_A_PAGE, suspects_first: true })), ...page, show };
}

/**
 * @param {string} network
 * @param {Summary} summary
 * @param {Listing} listing
 * @param {Alarm[]} open
 */
function list(network, summary, { show, search, offset, nodes, sensors = [], total, next }, open) {
  const to = (/** @type {Partial<Choice>} */ change) => link(["networks", network], { show, search, ...change });
  const oninput = (/** @type {InputEvent} */ event) =>
    location.replace(to({ search: /** @type {HTMLInputElement} */ (event.target).value }));
  const what = show || "sensors";
  // While it is being typed in, the field is ahead of the address.
  const typed =
    document.activeElement?.matches("input[type=search]") && /** @type {HTMLInputElement} */ (document.activeElement);
  return h(
    "section.card.flush",
    {},
    h(
      "div.tools",
      {},
      tabs("List", [
        [`Sensors ${number(summary.sensor_count)}`, to({ show: "" }), !show],
        [`Nodes ${number(summary.node_count)}`, to({ show: "nodes" }), Boolean(show)],
      ]),
      h("input", {
        type: "search",
        placeholder: `Search ${what}`,
        "aria-label": `Search ${what}`,
        ".value": typed ? typed.value : search,
        oninput,
      }),
    ),
    total === 0
      ? h("p.empty", {}, search ? `No name holds “${search}”.` : `There are no ${what} yet.`)
      : nodes
        ? nodeTable(standings(nodes, open), linksIn(network))
        : sensorTable(sensors, linksIn(network)),
    (offset > 0 || next !== null) &&
      h(
        "nav.pager",
        { "aria-label": "Pages" },
        h("span.note", {}, `${number(offset + 1)} to ${number(next ?? total)} of ${number(total)}, suspects first`),
        offset > 0 && h("a", { href: to({ offset: Math.max(0, offset - ROWS_A_PAGE) }) }, "Previous"),
        next !== null && h("a", { href: to({ offset: next }) }, "Next"),
      ),
  );
}
