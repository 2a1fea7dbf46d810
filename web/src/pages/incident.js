// The incident that an alarm is part of: its likely causes, its other alarms, and what people can say of it.

import { incidentButtons } from "../actions.js";
import { alarmLink, linksIn } from "../routes.js";
import { h } from "../shared/dom.js";
import { count, moment } from "../shared/format.js";
import { card, meter, named } from "../shared/parts.js";

/** @import { Context } from "../main.js" */
/** @import { Incident, Remark } from "../shared/types.js" */

const CAUSES = 3;

/**
 * @param {Context} context
 * @param {Incident} incident
 * @param {string} here the id of the alarm whose page this is
 */
export function incidentCard(context, incident, here) {
  const links = linksIn(incident.network);
  const causes = incident.causes
    .slice(0, CAUSES)
    .map(({ node, probability, reason }) =>
      h("li", { key: node }, named(node, links.node(node)), meter(probability), h("p.note", {}, reason)),
    );
  const others = incident.alarms.filter(({ id }) => id !== here);
  const unlisted = incident.alarm_count - 1 - others.length;
  /** @type {(verb: string, remark: Remark | null) => import("../shared/dom.js").Child} */
  const said = (verb, remark) =>
    remark && h("p", {}, `${verb} at ${moment(remark.at)}`, remark.note && [": ", named(remark.note)]);
  return card(
    `Incident ${incident.id}, ${incident.outcome ?? incident.severity}`,
    h(
      "div.incident",
      {},
      incident.alarm_count > 1 && h("p", {}, `${count(incident.alarm_count, "alarm")}. The likeliest causes:`),
      h("ol.causes", {}, causes),
      h(
        "ul",
        {},
        others.map(({ id, summary }) => h("li", { key: id }, named(summary, alarmLink(id)))),
        unlisted > 0 && h("li.note", {}, `and ${count(unlisted, "more alarm")}`),
      ),
      incident.annotations.map(({ time, text }) => h("p", {}, `Noted at ${moment(time)}: `, named(text))),
      said("Acknowledged", incident.acknowledged),
      said("Called expected", incident.expected),
      h("div.actions", {}, incidentButtons(context, incident)),
    ),
  );
}
