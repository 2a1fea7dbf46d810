// An alarm's account: what changed, where and since when. The dashboard and the report both show this.

import { h } from "./dom.js";
import { ago, between, count, isDate, listed, moment, number, pair, percent } from "./format.js";
import { badge, card, facts, meter, named, table } from "./parts.js";
import { surround, trackCharts, within } from "./tracks.js";

/** @import { Child } from "./dom.js" */
/** @import { Alarm, Annotation, Links, Movement, Track } from "./types.js" */

const SENSORS_IN_BRIEF = 3;
/** Readings from before a change that are enough to show what was normal. */
const LEAST_LEAD = 80;

/** @param {Alarm} alarm */
const suspectNames = (alarm) => alarm.suspects.map(({ node }) => node);

/** @param {Alarm} alarm */
export function headline(alarm) {
  if (alarm.kind === "silence") return `${alarm.node ?? `Most of ${alarm.network}`} went silent`;
  if (alarm.group) return `Group ${alarm.group} changed`;
  if (alarm.node) return `${alarm.node} changed`;
  // One suspect that is not located means that a sensor moved without the others on its node.
  if (alarm.suspects.length > 1) return `${listed(suspectNames(alarm), "or")} changed`;
  const others = alarm.sensor_count > 1 ? ` and ${count(alarm.sensor_count - 1, "other")}` : "";
  return `${alarm.sensors[0]?.name ?? suspectNames(alarm)[0]}${others} changed`;
}

/** @param {Alarm} alarm */
export const stateBadge = (alarm) => badge(alarm.outcome ?? "open");

/**
 * What a sensor did, as an arrow and the words that follow its name.
 * @param {Movement} movement
 * @param {Alarm} alarm
 */
function deed({ change, before, after, limit, rate }, alarm) {
  if (alarm.kind === "silence")
    return ["…", `stopped reporting${before === null ? "" : ` (last value ${number(before)})`}`];
  const unit = rate ? " a second" : "";
  if (limit !== null && after !== null) {
    const [value, bound] = pair(after, limit);
    return [
      after > limit ? "↑" : "↓",
      `is ${value}${unit}, ${after > limit ? "above" : "below"} its limit of ${bound}`,
    ];
  }
  if (change === null || before === null || after === null) return ["•", "shows a change"];
  const [from, to] = pair(before, after);
  const up = after >= before;
  return {
    level: [up ? "↑" : "↓", `${up ? "rose" : "fell"} from ${from} to ${to}${unit}`],
    slope: [up ? "↗" : "↘", `drifted ${up ? "up" : "down"} from ${from} to ${to}${unit}`],
    spread: ["↕", `became ${up ? "noisier" : "steadier"}: its spread went from ${from} to ${to}`],
    stuck: ["→", `is stuck at ${to}${unit}`],
  }[change];
}

/**
 * @param {Alarm} alarm
 * @param {Links} [links]
 */
export function movements(alarm, links, most = SENSORS_IN_BRIEF) {
  const shown = alarm.sensors.slice(0, most);
  // The headline has named the node already.
  const prefix = alarm.node && !alarm.group ? `${alarm.node}/` : "";
  const items = shown.map((movement) => {
    const [arrow, words] = deed(movement, alarm);
    const name = (prefix && movement.name.startsWith(prefix) && movement.name.slice(prefix.length)) || movement.name;
    const sentence = h("span", {}, named(name, links?.sensor(movement.name)), " ", h("span.deed", {}, words));
    return h("li", {}, h("i", { "aria-hidden": "true" }, arrow), sentence);
  });
  const others = alarm.sensor_count - shown.length;
  return h(
    "ul.movements",
    {},
    items,
    alarm.sensor_count === 0 && h("li", {}, "No one sensor shows it, but together they do."),
    others > 0 && h("li.more", {}, `and ${count(others, "more sensor")}`),
  );
}

/**
 * @param {Alarm} alarm
 * @param {Links} [links]
 * @returns {[Child, Child]}
 */
function place(alarm, links) {
  const [{ node, probability }] = alarm.suspects;
  const link = named(node, links?.node(node));
  if (alarm.kind === "silence")
    return alarm.node ? [link, `in ${alarm.network}`] : [alarm.network, "most of the network"];
  if (alarm.node) return [link, `${percent(probability)} likely`];
  if (alarm.suspects.length > 1) return [listed(suspectNames(alarm), "or"), "the readings do not tell which"];
  return [link, `${number(alarm.sensor_count)} of its sensors, not the whole node`];
}

/**
 * @param {Alarm} alarm
 * @param {Links} [links] given by the dashboard, where the time since also means something
 */
export function alarmFacts(alarm, links) {
  const lasted = `lasted ${between(alarm.changed_at, alarm.recovered_at ?? 0)}`;
  const age = links && isDate(alarm.changed_at) && ago(alarm.changed_at);
  return facts([
    ["What", movements(alarm, links)],
    ["Where", ...place(alarm, links)],
    ["Since", moment(alarm.changed_at), [age, alarm.recovered_at !== null && lasted].filter(Boolean).join(", ")],
  ]);
}

/**
 * @param {Alarm} alarm
 * @param {Track[]} excerpt
 * @param {Track[]} history it surrounds the excerpt
 * @param {{ threshold?: number, links?: Links, whole?: boolean, brief?: boolean, annotations?: Annotation[] }} options
 */
export function alarmCharts(alarm, excerpt, history, { whole, ...options }) {
  const tracks = excerpt.map((track) => {
    const known = history.find(({ sensor }) => sensor === track.sensor);
    const all = known ? surround(track, known) : track;
    return whole || track.time.length < 2 ? all : aroundTheChange(alarm, track.time, all);
  });
  const about = (/** @type {Track} */ { sensor }) => {
    const moved = alarm.sensors.find(({ name }) => name === sensor);
    const after = moved?.change === "level" && moved.limit === null ? moved.after : null;
    return moved ? { note: deed(moved, alarm)[1], after: after ?? undefined } : {};
  };
  return trackCharts(tracks, { ...options, about, ...alarmMarks(alarm) });
}

/**
 * Carries an excerpt on for as long again, so that a recovery shows, and trims what came before, so that a young change
 * is not squeezed against the edge.
 * @param {Alarm} alarm
 * @param {number[]} times of the excerpt
 * @param {Track} track
 */
function aroundTheChange({ changed_at, ended_at }, times, track) {
  const [first, last] = [times[0], times[times.length - 1]];
  const lead = (LEAST_LEAD * (last - first)) / times.length;
  const end = Math.min(last + (last - first), (ended_at ?? Infinity) + lead / 2, track.time[track.time.length - 1]);
  const start = Math.min(changed_at - lead, Math.max(first, changed_at - 1.5 * (end - changed_at)));
  return within(track, (time) => time >= start && time <= end);
}

/** @param {Alarm} alarm */
export const alarmMarks = ({ kind, changed_at, raised_at, recovered_at, ended_at }) => ({
  changed: changed_at,
  raised: raised_at,
  recovered: recovered_at ?? undefined,
  ended: recovered_at ?? ended_at ?? undefined,
  silent: kind === "silence",
});

/**
 * @param {Alarm} alarm
 * @param {Links} [links]
 */
export function suspectCard(alarm, links) {
  const item = (/** @type {Alarm["suspects"][number]} */ { node, probability }) =>
    h("li", { key: node }, named(node, links?.node(node)), alarm.kind !== "silence" && meter(probability));
  return card(alarm.kind === "silence" ? "Silent nodes" : "Suspects", h("ol.ranking", {}, alarm.suspects.map(item)));
}

/** @param {Alarm} alarm */
export function timeline(alarm) {
  const endings = {
    recovered: "Alarm ended",
    closed: "Closed",
    accepted: "Accepted as normal",
    superseded: "Superseded by a newer alarm",
  };
  const atOnce = alarm.kind !== "silence" && alarm.located_at === alarm.raised_at;
  /** @type {[number | null, string][]} */
  const events = [
    [alarm.changed_at, alarm.kind === "silence" ? "Last heard" : "Changed (estimated)"],
    [
      alarm.raised_at,
      `Alarm raised${atOnce ? " and located" : ""}, ${between(alarm.changed_at, alarm.raised_at)} later`,
    ],
    [atOnce || alarm.kind === "silence" ? null : alarm.located_at, `Located at ${alarm.node}`],
    [alarm.recovered_at, "Back to normal (estimated)"],
    [alarm.ended_at, endings[alarm.outcome ?? "closed"]],
  ];
  const items = events.map(([time, what]) => time !== null && h("li", {}, h("time", {}, moment(time)), named(what)));
  return card("Timeline", h("ol.timeline", {}, items));
}

/**
 * @param {Alarm[]} alarms
 * @param {(alarm: Alarm) => string} href
 */
export function alarmTable(alarms, href, withNetwork = false) {
  const rows = alarms.map((alarm) => {
    const end = alarm.recovered_at ?? alarm.ended_at;
    const cells = [
      [named(headline(alarm), href(alarm)), movements(alarm, undefined, 1)],
      ...(withNetwork ? [alarm.network] : []),
      moment(alarm.changed_at),
      end === null ? "" : between(alarm.changed_at, end),
      stateBadge(alarm),
    ];
    return { key: alarm.id, cells };
  });
  return table(["Alarm.main", ...(withNetwork ? ["Network.minor"] : []), "Since", "Lasted.minor", "State"], rows);
}
