// One alarm, and the list of them all.

import { closeButton, muteButton, readOnlyNote } from "../actions.js";
import { get, optional } from "../api.js";
import { heading } from "../frame.js";
import { alarmLink, link, linksIn } from "../routes.js";
import {
  alarmCharts,
  alarmFacts,
  alarmTable,
  headline,
  movements,
  stateBadge,
  suspectCard,
  timeline,
} from "../shared/alarm.js";
import { h } from "../shared/dom.js";
import { moment } from "../shared/format.js";
import { badge, card, labelCard, named } from "../shared/parts.js";
import {
  NEARBY_NODES,
  areaGraph,
  getAnnotations,
  getExcerpt,
  getHistory,
  getNeighbourhood,
  getSummary,
  tabs,
  trail,
} from "./common.js";
import { incidentCard } from "./incident.js";

/** @import { Context, Page } from "../main.js" */
/** @import { Alarm, AlarmPage } from "../shared/types.js" */

const ALARMS_A_PAGE = 50;

/**
 * @param {Context} context
 * @param {string} id
 * @returns {Promise<Page>}
 */
export async function alarmPage(context, id) {
  /** @type {Alarm} */
  const alarm = await get(["alarms", id]);
  const { network } = alarm;
  const [links, isOpen, whole] = [linksIn(network), alarm.state === "open", context.query.get("span") === "all"];
  const suspects = alarm.node ? [alarm.node] : alarm.suspects.map(({ node }) => node);
  const [summary, area, { excerpt, history }, incident, annotations] = await Promise.all([
    getSummary(network).catch(optional),
    isOpen ? getNeighbourhood(network, suspects, Math.max(NEARBY_NODES, suspects.length)).catch(optional) : undefined,
    readings(alarm),
    alarm.incident ? get(["incidents", alarm.incident]).catch(optional) : undefined,
    getAnnotations(network, suspects),
  ]);
  const mutes = (area?.nodes ?? []).filter(({ name }) => suspects.includes(name)).map((node) => node.muted_until ?? 0);
  const mutedUntil = mutes.length > 0 ? Math.min(...mutes) : 0;
  const wholeNetwork = alarm.kind === "silence" && !alarm.node;

  const body = [
    heading(
      [...trail(network), [id, alarmLink(id)]],
      [
        named(headline(alarm)),
        stateBadge(alarm),
        mutedUntil > 0 && badge("muted", `muted until ${moment(mutedUntil)}`),
      ],
      isOpen && [
        muteButton(context, network, wholeNetwork ? [] : suspects, mutedUntil > 0),
        closeButton(context, alarm),
        readOnlyNote(context),
      ],
    ),
    h("div.summary", { class: isOpen && "urgent" }, alarmFacts(alarm, links)),
    h(
      "div.columns",
      {},
      card(
        [
          "Readings",
          tabs("Span", [
            ["Around the change", alarmLink(id), !whole],
            ["All history", link(["alarms", id], { span: "all" }), whole],
          ]),
        ],
        alarmCharts(alarm, excerpt, history, { threshold: summary?.alarm_threshold, links, whole, annotations }),
      ),
      h(
        "aside",
        {},
        incident && incidentCard(context, incident, id),
        suspectCard(alarm, links),
        area &&
          area.nodes.length > 1 &&
          card("Nearby, now", areaGraph(network, area, [alarm, ...context.feed.open], { marked: suspects })),
        timeline(alarm),
        alarm.sensor_count > 3 && card("Sensors", movements(alarm, links, Infinity)),
        labelCard(alarm.labels),
      ),
    ),
  ];
  return { title: headline(alarm), body };
}

/** @param {Alarm} alarm */
async function readings({ id, network }) {
  const excerpt = await getExcerpt(id);
  const sensor = excerpt.map((track) => track.sensor);
  const history = sensor.length > 0 ? await getHistory(network, { sensor }).catch(optional) : [];
  return { excerpt, history: history ?? [] };
}

/**
 * @param {Context} context
 * @returns {Promise<Page>}
 */
export async function alarmsPage({ query }) {
  const [network, state, page] = ["network", "state", "page"].map((key) => query.get(key) ?? "");
  /** @type {AlarmPage} */
  const { alarms, next } = await get(["alarms"], { network, state, page, limit: ALARMS_A_PAGE });
  const choice = (/** @type {string} */ text, /** @type {string} */ value) =>
    /** @type {[string, string, boolean]} */ ([text, link(["alarms"], { network, state: value }), state === value]);
  const body = [
    heading(
      network ? trail(network) : [],
      network ? `Alarms of ${network}` : "Alarms",
      tabs("State", [choice("All", ""), choice("Open", "open"), choice("Ended", "ended")]),
    ),
    h(
      "div.card.flush",
      {},
      alarms.length > 0
        ? alarmTable(alarms, ({ id }) => alarmLink(id), !network)
        : h("p.empty", {}, `There are no ${state} alarms.`),
      (page || next) &&
        h(
          "nav.pager",
          { "aria-label": "Pages" },
          page && h("a", { href: link(["alarms"], { network, state }) }, "Newest"),
          next && h("a", { href: link(["alarms"], { network, state, page: next }) }, "Older"),
        ),
    ),
  ];
  return { title: "Alarms", body };
}
