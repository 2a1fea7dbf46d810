// What several pages fetch or show alike.

import { get, optional } from "../api.js";
import { graph } from "../graph.js";
import { alarmLink, link, linksIn, networkLink } from "../routes.js";
import { alarmCharts, headline, movements } from "../shared/alarm.js";
import { h } from "../shared/dom.js";
import { ago, count, isDate, moment } from "../shared/format.js";
import { named } from "../shared/parts.js";
import { standings } from "../standing.js";

/** @import { Alarm, AlarmPage, Annotation, Neighbourhood, Summary, Track } from "../shared/types.js" */

/** Enough for the suspects and those next to them. */
export const NEARBY_NODES = 9;

/**
 * @param {string} network
 * @returns {Promise<Summary>}
 */
export const getSummary = (network) => get(["networks", network], { limit: 1 });

/**
 * @param {string} network
 * @param {{ sensor?: string[], node?: string }} which
 * @returns {Promise<Track[]>}
 */
export const getHistory = async (network, which) => (await get(["networks", network, "history"], which)).sensors;

/**
 * Those about any of these nodes, or about the whole network.
 * @param {string} network
 * @param {string[]} about
 */
export async function getAnnotations(network, about) {
  /** @type {Annotation[]} */
  const all = (await get(["networks", network, "annotations"]).catch(optional))?.annotations ?? [];
  return all.filter(({ nodes }) => nodes.length === 0 || nodes.some((node) => about.includes(node)));
}

/**
 * @param {string} network
 * @param {string[]} node those to start from; with none, the most suspect
 * @param {number} limit
 * @returns {Promise<Neighbourhood>}
 */
export const getNeighbourhood = (network, node, limit) => get(["networks", network, "neighbourhood"], { node, limit });

/**
 * @param {string} network
 * @returns {Promise<Alarm[]>}
 */
export const getOpenAlarms = async (network) =>
  /** @type {AlarmPage} */ (await get(["alarms"], { network, state: "open", limit: 200 })).alarms;

/**
 * @param {string} id an alarm's
 * @returns {Promise<Track[]>}
 */
export const getExcerpt = async (id) => (await get(["alarms", id, "excerpt"]).catch(optional))?.tracks ?? [];

/** @param {Summary} network */
export const size = ({ node_count, sensor_count }) => `${count(node_count, "node")}, ${count(sensor_count, "sensor")}`;

/** @param {number} time */
export const lately = (time) => (isDate(time) ? ago(time) : `at ${moment(time)}`);

/** @param {Summary} network */
export const activity = ({ accepted, time }) =>
  time === null ? "No readings yet" : `${count(accepted, "reading")}, the newest ${lately(time)}`;

/**
 * An open alarm in brief. With its excerpt, it has a chart too.
 * @param {Alarm} alarm
 * @param {Track[]} [excerpt]
 */
export function alarmCard(alarm, excerpt = []) {
  const age = isDate(alarm.changed_at) && `, ${ago(alarm.changed_at)}`;
  const when = h("p.when", {}, `in ${alarm.network} `, h("b", {}, `since ${moment(alarm.changed_at)}`), age);
  const tracks = excerpt.slice(0, 1).filter(({ time }) => time.length > 0);
  const chart = tracks.length > 0 && h("div", { inert: true }, alarmCharts(alarm, tracks, [], { brief: true }));
  const words = h("div", {}, h("h3", {}, named(headline(alarm))), when, movements(alarm));
  return h("a.card.alarm", { key: alarm.id, href: alarmLink(alarm.id) }, words, chart);
}

/**
 * @param {number} total
 * @param {string} [network]
 */
export const allOpenLink = (total, network) =>
  h("a", { href: link(["alarms"], { network, state: "open" }) }, `All ${count(total, "open alarm")}`);

/**
 * @param {string} network
 * @param {Neighbourhood} area
 * @param {Alarm[]} open
 * @param {{ marked?: string[], tallest?: number }} [options]
 */
export const areaGraph = (network, { nodes, sensors }, open, { marked = [], tallest = 300 } = {}) =>
  graph({ nodes: standings(nodes, open), sensors, links: linksIn(network), marked, tallest });

/**
 * The pages above any that is within a network.
 * @param {string} network
 * @returns {[string, string][]}
 */
export const trail = (network) => [
  ["Overview", link([])],
  [network, networkLink(network)],
];

/**
 * Links that act as a switch.
 * @param {string} label
 * @param {[string, string, boolean][]} choices text, address, and whether it is the present one
 */
export const tabs = (label, choices) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    choices.map(([text, href, chosen]) => h("a", { href, "aria-current": chosen && "true" }, text)),
  );
