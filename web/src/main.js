// Runs the dashboard: signs in, then keeps the page that the address names up to date.

import { Failure, get, signIn, signOut } from "./api.js";
import { Feed } from "./feed.js";
import { bar, heading, news, outage, restoreTheme, signInForm } from "./frame.js";
import { alarmPage, alarmsPage } from "./pages/alarms.js";
import { networkPage } from "./pages/network.js";
import { overviewPage } from "./pages/overview.js";
import { nodePage, sensorPage } from "./pages/part.js";
import { currentRoute, link } from "./routes.js";
import { h, render } from "./shared/dom.js";

/** @import { Child } from "./shared/dom.js" */
/** @import { Alarm, Session } from "./shared/types.js" */
/**
 * What a page is made from, beside the answers that it fetches.
 * @typedef {object} Context
 * @property {Session} session
 * @property {Feed} feed
 * @property {URLSearchParams} query
 * @property {() => void} reload
 */
/** @typedef {{ title: string, body: Child }} Page */

const REFRESH_MS = 1000;
/** A slow page waits this many times as long as it took, so that looking takes little from the detector. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 5000;
const NEWS_MS = 10_000;

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

/** @type {{ session: Session, feed: Feed } | undefined} */
let visit;
/** @type {Page & { key: string } | undefined} */
let page;
/** @type {string | undefined} why the sign-in form is shown again; empty the first time */
let refusal;
/** @type {string | undefined} why the page is out of date */
let trouble;
/** @type {number | undefined} */
let loadedAt;
let unseen = { alarms: /** @type {Alarm[]} */ ([]), missed: false, timer: 0 };
/** Counts refreshes, so that one that has been overtaken draws nothing. */
let turn = 0;
let timer = 0;
let loading = false;

/**
 * @param {string[]} path
 * @param {Context} context
 * @returns {Promise<Page>}
 */
async function load([section, name, kind, part], context) {
  if (!section || (section === "networks" && !name)) return overviewPage(context);
  if (section === "alarms") return name ? alarmPage(context, name) : alarmsPage(context);
  if (section === "networks" && !kind) return networkPage(context, name);
  if (section === "networks" && kind === "nodes" && part) return nodePage(context, name, part);
  if (section === "networks" && kind === "sensors" && part) return sensorPage(context, name, part);
  throw new Failure(404, "there is no such page");
}

async function begin() {
  /** @type {Session} */
  const session = await get(["session"]);
  const feed = new Feed(hear);
  try {
    await feed.update();
  } catch (error) {
    feed.stop();
    throw error;
  }
  visit?.feed.stop();
  return (visit = { session, feed });
}

async function refresh() {
  const [mine, started, { path, query }] = [++turn, performance.now(), currentRoute()];
  const key = path.join("/");
  clearTimeout(timer);
  loading = true;
  try {
    const loaded = await load(path, { ...(visit ?? (await begin())), query, reload });
    if (mine !== turn) return;
    [page, trouble, refusal, loadedAt] = [{ ...loaded, key }, undefined, undefined, Date.now() / 1000];
  } catch (error) {
    if (mine !== turn) return;
    if (!(error instanceof Failure)) reportError(error);
    fail(error instanceof Failure ? error : new Failure(0, String(error)), key);
  }
  loading = false;
  draw();
  const rest = Math.min(LONGEST_REST_MS, Math.max(REFRESH_MS, REST_FACTOR * (performance.now() - started)));
  if (refusal === undefined) timer = setTimeout(refreshUnlessHidden, rest);
}

/** A hidden page rests until it is shown. The feed keeps its title up to date meanwhile. */
function refreshUnlessHidden() {
  if (!document.hidden || !visit) void refresh();
}

/**
 * @param {Failure} failure
 * @param {string} key
 */
function fail({ status, passing, message }, key) {
  [trouble, refusal] = [passing ? message : undefined, undefined];
  if (status === 401) {
    visit?.feed.stop();
    [visit, page, refusal] = [undefined, undefined, ""];
  } else if (!passing) {
    const title = { 403: "Not allowed", 404: "Not found" }[status] ?? "Something went wrong";
    page = { key, title, body: [heading([["Overview", link([])]], title), h("p.card.empty", {}, sentence(message))] };
  } else if (page?.key !== key) {
    [page, loadedAt] = [undefined, undefined];
  }
}

/** @param {string} message */
const sentence = (message) => message[0].toUpperCase() + message.slice(1) + (/[.?]$/.test(message) ? "" : ".");

/** After an action, the alarms may have changed as well as the page. */
function reload() {
  visit?.feed.update().then(refresh, refresh);
}

/**
 * @param {Alarm[]} raised
 * @param {boolean} interrupted
 */
function hear(raised, interrupted) {
  if (raised.length > 0) {
    clearTimeout(unseen.timer);
    const missed = unseen.missed || interrupted || document.hidden;
    unseen = { alarms: [...raised, ...unseen.alarms], missed, timer: missed ? 0 : setTimeout(dismiss, NEWS_MS) };
  }
  if (document.hidden) draw();
  else if (!loading) void refresh();
}

function dismiss() {
  clearTimeout(unseen.timer);
  unseen = { alarms: [], missed: false, timer: 0 };
  draw();
}

/** @param {string} token */
async function enter(token) {
  try {
    // Anything else cannot be sent in a header, and would look like a lost connection.
    if (!/^[ -~]+$/.test(token)) throw new Failure(401, "the token is not valid");
    await signIn(token);
    await get(["session"]).catch(() => Promise.reject(new Failure(401, "the browser did not keep the cookie")));
    await refresh();
  } catch (error) {
    refusal = sentence(/** @type {Failure} */ (error).message);
    draw();
  }
}

function draw() {
  const feed = visit?.feed;
  const open = feed?.open.length ? `${feed.open.length}${feed.overflows ? "+" : ""}` : "";
  const title = refusal === undefined ? page?.title : "Sign in";
  document.title = (open && `(${open}) `) + [title, "onset"].filter(Boolean).join(" · ");
  if (refusal !== undefined) return render(root, signInForm(enter, refusal));

  const before = document.querySelector("main:not(.door)");
  const { path } = currentRoute();
  // The overview and an alarm's own page show it already.
  const isNews = (/** @type {Alarm} */ { id }) => page?.key !== `alarms/${id}` && (unseen.missed || page?.key !== "");
  const outdated = Boolean(trouble) || page?.key !== path.join("/");
  const leave = visit?.session.signed_in ? () => signOut().then(refresh, refresh) : undefined;
  render(
    root,
    bar({ section: path[0], open, live: !trouble, signOut: leave }),
    trouble && outage(trouble, loadedAt),
    h("main", { key: `page ${page?.key}`, tabindex: -1, class: outdated && "outdated" }, page?.body),
    news(unseen.alarms.filter(isNews), unseen.missed, dismiss),
  );
  // As after loading a new document, the keyboard and a screen reader start from the top of a new page.
  if (before && !before.isConnected) {
    document.querySelector("main")?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !(search instanceof HTMLElement) || event.target === search) return;
  event.preventDefault();
  search.focus();
}

restoreTheme();
addEventListener("hashchange", () => {
  draw();
  void refresh();
});
addEventListener("keydown", searchOnSlash);
addEventListener("online", reload);
document.addEventListener("visibilitychange", () => document.hidden || reload());
void refresh();
