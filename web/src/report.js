// The page that `onset detect --report` writes. Its data is in the document.
//
// The command joins this file and those in shared/ into one script, so their top-level names must all differ, and
// each import must fit on one line.

import { alarmCharts, alarmFacts, alarmTable, headline, stateBadge, suspectCard, timeline } from "./shared/alarm.js";
import { h, render } from "./shared/dom.js";
import { count, moment, showTimesIn } from "./shared/format.js";
import { card, named } from "./shared/parts.js";
import { trackCharts } from "./shared/tracks.js";

/** @import { Alarm, Summary, Track } from "./shared/types.js" */
/**
 * @typedef {object} Data
 * @property {string} source the files' names
 * @property {string} timezone
 * @property {Summary} summary
 * @property {Alarm[]} alarms
 * @property {Record<string, { tracks: Track[] }>} excerpts by alarm id
 * @property {Track[]} history
 */

/** @type {Data} */
const report = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** @param {Alarm} alarm */
const anchor = ({ id }) => `#${id}`;

/** @param {Data} data */
function overview({ source, summary, alarms, history }) {
  const start = Math.min(...history.flatMap(({ time }) => time.slice(0, 1)));
  const span =
    summary.time !== null && Number.isFinite(start) ? `, from ${moment(start)} to ${moment(summary.time)}` : "";
  const about = (/** @type {Track} */ { sensor }) => {
    const own = alarms.filter(({ sensors }) => sensors.some(({ name }) => name === sensor));
    const episodes = own.map((alarm) => [alarm.changed_at, alarm.recovered_at ?? alarm.ended_at ?? Infinity]);
    // Its band is that of the end of the file, and would mislead about the rest.
    return { band: undefined, note: own.length > 0 ? count(own.length, "alarm") : "", episodes };
  };
  const all = history.length === summary.sensor_count;
  return h(
    "article",
    { key: "overview" },
    h(
      "div.heading",
      {},
      h("h1", {}, `${alarms.length > 0 ? count(alarms.length, "alarm") : "No alarms"} in `, named(source)),
    ),
    h("p.subtitle", {}, `${count(summary.accepted, "reading")} from ${count(summary.sensor_count, "sensor")}${span}.`),
    alarms.length > 0 && h("div.card.flush.bounded", {}, alarmTable(alarms, anchor)),
    card(
      all ? "All readings" : `The readings of ${history.length} of the sensors`,
      trackCharts(history, { threshold: summary.alarm_threshold, about }),
    ),
  );
}

/**
 * @param {Data} data
 * @param {number} position of the alarm
 */
function detail({ source, summary, alarms, excerpts, history }, position) {
  const alarm = alarms[position];
  const step = (/** @type {string} */ text, /** @type {number} */ to) =>
    alarms[to] && h("a.button", { href: anchor(alarms[to]) }, text);
  const excerpt = excerpts[alarm.id]?.tracks;
  return h(
    "article",
    {},
    h(
      "nav.trail",
      { "aria-label": "Breadcrumb" },
      named(source, "#"),
      h("span", {}, `Alarm ${position + 1} of ${alarms.length}`),
    ),
    h(
      "div.heading",
      {},
      h("h1", {}, named(headline(alarm)), stateBadge(alarm)),
      h("div.actions", {}, step("Previous", position - 1), step("Next", position + 1)),
    ),
    h("div.summary", {}, alarmFacts(alarm)),
    h(
      "div.columns",
      {},
      card(
        "Readings",
        excerpt
          ? alarmCharts(alarm, excerpt, history, { threshold: summary.alarm_threshold })
          : h("p.empty", {}, "To stay small, a report charts only its first alarms."),
      ),
      h("aside", {}, suspectCard(alarm), timeline(alarm)),
    ),
  );
}

function show() {
  const position = report.alarms.findIndex((alarm) => anchor(alarm) === location.hash);
  render(
    /** @type {HTMLElement} */ (document.querySelector("main")),
    position < 0 ? overview(report) : detail(report, position),
  );
  scrollTo(0, 0);
}

showTimesIn(report.timezone);
document.title = `${report.source} · onset report`;
addEventListener("hashchange", show);
show();
