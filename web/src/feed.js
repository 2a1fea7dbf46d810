// Keeps the open and the recent alarms up to date.
//
// The server's listing is the only source of truth, and the event socket says when to read it again. So an alarm that
// was raised during a lost connection, or behind a proxy that blocks sockets, is found by the next listing all the same.

import { address, get } from "./api.js";

/** @import { Alarm, AlarmPage } from "./shared/types.js" */

const OPEN_LIMIT = 200;
const RECENT_LIMIT = 100;
/** A socket can die without a word, so the listing is read this often regardless. */
const CHECK_MS = 10_000;
const RETRY_MS = 1000;
/** The events of a storm share one reading. */
const GATHER_MS = 200;

export class Feed {
  /** @type {Alarm[]} newest first */
  open = [];
  /** Whether more are open than were listed. */
  overflows = false;
  /** @type {Alarm[]} newest first, open or not */
  recent = [];

  /** @type {Set<string> | undefined} */
  #known;
  /** @type {WebSocket | undefined} */
  #socket;
  #timer = 0;
  #due = Infinity;
  #reading = Promise.resolve();
  #interrupted = false;
  #stopped = false;
  #listener;

  /** @param {(raised: Alarm[], interrupted: boolean) => void} listener hears of each listing, and its new alarms */
  constructor(listener) {
    this.#listener = listener;
  }

  /** Reads the listing, after any reading that is under way, so that an older one never overwrites a newer. */
  update() {
    const reading = this.#reading.then(() => this.#read());
    this.#reading = reading.catch(() => {
      this.#interrupted = true;
      this.#updateWithin(RETRY_MS);
    });
    return reading;
  }

  stop() {
    this.#stopped = true;
    this.#socket?.close();
    clearTimeout(this.#timer);
  }

  async #read() {
    /** @type {AlarmPage} */
    const recent = await get(["alarms"], { limit: RECENT_LIMIT });
    /** @type {AlarmPage} */
    const open = await get(["alarms"], { state: "open", limit: OPEN_LIMIT });
    if (this.#stopped) return;
    [this.recent, this.open, this.overflows] = [recent.alarms, open.alarms, Boolean(open.next)];

    const known = this.#known;
    const raised = known ? this.recent.filter(({ id }) => !known.has(id)) : [];
    this.#known = new Set(this.recent.map(({ id }) => id));
    this.#socket ??= this.#listen(recent.cursor);
    this.#updateWithin(CHECK_MS);
    this.#listener(raised, this.#interrupted);
    this.#interrupted = false;
  }

  /** @param {string} cursor */
  #listen(cursor) {
    const socket = new WebSocket(address(["events"], { after: cursor }).href.replace(/^http/, "ws"));
    socket.onmessage = () => this.#updateWithin(GATHER_MS);
    socket.onclose = () => {
      this.#socket = undefined;
      this.#updateWithin(RETRY_MS);
    };
    return socket;
  }

  /** @param {number} delay */
  #updateWithin(delay) {
    if (this.#stopped || performance.now() + delay >= this.#due) return;
    this.#due = performance.now() + delay;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#due = Infinity;
      void this.update();
    }, delay);
  }
}
