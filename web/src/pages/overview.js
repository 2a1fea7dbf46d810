// Every network at a glance, open alarms first.

import { address, get, optional } from "../api.js";
import { heading } from "../frame.js";
import { alarmLink, link, networkLink } from "../routes.js";
import { alarmTable } from "../shared/alarm.js";
import { h } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { badge, card, named } from "../shared/parts.js";
import { activity, alarmCard, allOpenLink, areaGraph, getExcerpt, getNeighbourhood, size } from "./common.js";

/** @import { Context, Page } from "../main.js" */
/** @import { Alarm, Neighbourhood, Summary } from "../shared/types.js" */

const ENDED_SHOWN = 6;
const OPEN_SHOWN = 12;
/** Each costs a request a second. */
const CHARTED_ALARMS = 3;
const DRAWN_NETWORKS = 3;
const DRAWN_NODES = 13;

/**
 * @param {Context} context
 * @returns {Promise<Page>}
 */
export async function overviewPage(context) {
  /** @type {{ networks: Summary[] }} */
  const { networks } = await get(["networks"]);
  if (networks.length === 0) return { title: "Welcome", body: welcome(context) };

  networks.sort((a, b) => Math.sign(b.open_alarms) - Math.sign(a.open_alarms));
  const { open, recent } = context.feed;
  const total = Math.max(
    open.length,
    networks.reduce((sum, { open_alarms }) => sum + open_alarms, 0),
  );
  const ended = recent.filter(({ state }) => state === "ended").slice(0, ENDED_SHOWN);
  const drawn = networks.length <= DRAWN_NETWORKS ? networks : [];
  const [excerpts, areas] = await Promise.all([
    Promise.all(open.slice(0, CHARTED_ALARMS).map(({ id }) => getExcerpt(id))),
    Promise.all(drawn.map(({ name }) => getNeighbourhood(name, [], DRAWN_NODES).catch(optional))),
  ]);
  const tiles = networks.map((network, i) => tile(network, areas[i], open));
  const rows = (/** @type {Alarm[]} */ alarms) =>
    h(
      "div.card.flush",
      {},
      alarmTable(alarms, ({ id }) => alarmLink(id), networks.length > 1),
    );
  const body = [
    heading([], total > 0 ? count(total, "open alarm") : [h("i.all-clear"), "No open alarms"]),
    h(
      "div.alarms",
      {},
      excerpts.map((excerpt, i) => alarmCard(open[i], excerpt)),
      open.length > CHARTED_ALARMS && rows(open.slice(CHARTED_ALARMS, OPEN_SHOWN)),
      open.length > OPEN_SHOWN && allOpenLink(total),
    ),
    h("h2.section", {}, "Networks"),
    h("div.tiles", {}, tiles),
    ended.length > 0 && [
      h("h2.section", {}, "Recently ended", h("a", { href: link(["alarms"]) }, "All alarms")),
      rows(ended),
    ],
  ];
  return { title: "Overview", body };
}

/**
 * @param {Summary} network
 * @param {Neighbourhood | undefined} area
 * @param {Alarm[]} open
 */
const tile = (network, area, open) =>
  h(
    "a.card.tile",
    { key: network.name, href: networkLink(network.name) },
    h(
      "h3",
      {},
      named(network.name),
      network.open_alarms > 0 ? badge("open", `${network.open_alarms} open`) : badge("watching", "no alarm"),
    ),
    h("p", {}, size(network)),
    h("p.note", {}, activity(network)),
    area?.nodes.length ? h("div", { inert: true }, areaGraph(network.name, area, open, { tallest: 340 })) : "",
  );

/** @param {Context} context */
function welcome({ session }) {
  // The address goes between single quotes, and a proxy's path may hold one.
  const url = address(["networks", "first", "observations"]).href.replaceAll("'", "%27");
  const command = [
    `curl '${url}'`,
    ...(session.signed_in ? ['-H "Authorization: Bearer $ONSET_TOKEN"'] : []),
    "-H 'Content-Type: application/json'",
    `-d '{"readings": {"boiler/temperature": 71.5}}'`,
  ].join(" \\\n  ");
  const copy = async (/** @type {{ target: HTMLElement }} */ { target }) => {
    await navigator.clipboard.writeText(command);
    // The next refresh puts the word back.
    target.textContent = "Copied";
  };
  return h(
    "div.welcome",
    {},
    heading([], "No readings yet"),
    card(
      "Send a first reading",
      h(
        "p",
        {},
        "There is nothing to set up. This makes a network, a node and a sensor, which appear here at once.",
        session.signed_in && [" Set ", h("code", {}, "ONSET_TOKEN"), " to an ingest or admin token first."],
      ),
      h("pre", { tabindex: 0 }, command),
      // Browsers offer the clipboard only to pages on HTTPS or localhost.
      isSecureContext && h("button", { onclick: copy }, "Copy"),
    ),
    card(
      "Or look around first",
      h(
        "p",
        {},
        h("code", {}, "onset demo --listen 127.0.0.1:7421"),
        " runs a simulated plant that breaks within seconds.",
      ),
    ),
  );
}
