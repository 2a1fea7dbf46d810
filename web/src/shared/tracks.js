// Turns the server's tracks into charts.

import { charts } from "./charts.js";
import { h } from "./dom.js";
import { pair } from "./format.js";

/** @import { Panel, Point, Stack } from "./charts.js" */
/** @import { Links, Track } from "./types.js" */

/** @typedef {{ threshold?: number, links?: Links, about?: (track: Track) => Partial<Panel> }} Options */

/**
 * A chart of each track, then one of the probability that any of them has changed.
 * @param {Track[]} tracks
 * @param {Omit<Stack, "panels"> & Options} options
 */
export function trackCharts(tracks, { threshold, links, about, ...marks }) {
  const drawn = tracks.filter(({ time }) => time.length > 0);
  if (drawn.length === 0) return h("p.empty", {}, "No readings are available.");
  const readings = drawn.map((track) => ({
    title: track.sensor,
    href: links?.sensor(track.sensor),
    note: [track.rate && "rate per second", track.normal && `normal ${band(track.normal)}`].filter(Boolean).join(", "),
    points: track.time.map((time, i) => ({
      time,
      low: track.min[i],
      high: track.max[i],
      value: track.min[i] / 2 + track.max[i] / 2,
    })),
    band: track.normal ?? undefined,
    limits: [track.limits?.min ?? [], track.limits?.max ?? []].flat(),
    ...about?.(track),
  }));
  if (marks.brief || marks.silent) return charts({ ...marks, panels: readings });

  const points = highestProbability(drawn);
  const [from, to] = [marks.raised ?? Infinity, marks.ended ?? Infinity];
  const fellBack = points.some(({ time, value }) => time > from && time < to && value < 0.5);
  const probability = {
    title: "Probability of a change",
    note: fellBack
      ? "starts again once the new level is learned"
      : drawn.length > 1
        ? "the highest among these sensors"
        : "",
    points,
    isProbability: true,
    limits: threshold === undefined ? [] : [threshold],
  };
  return charts({ ...marks, panels: [...readings, probability] });
}

/** @param {number[]} normal */
export const band = ([low, high]) => (low === high ? pair(low, high)[0] : pair(low, high).join(" to "));

/**
 * Sensors need not report together, so each one's probability stands until its next reading.
 * @param {Track[]} tracks
 * @returns {Point[]}
 */
function highestProbability(tracks) {
  const events = tracks.flatMap((track, which) => track.time.map((time, i) => [time, which, track.probability[i]]));
  const standing = tracks.map(() => 0);
  /** @type {Map<number, Point>} */
  const points = new Map();
  for (const [time, which, probability] of events.sort(([a], [b]) => a - b)) {
    standing[which] = probability;
    const value = Math.max(...standing);
    points.set(time, { time, value, low: value, high: value });
  }
  return [...points.values()];
}

/**
 * The part of a track whose times pass a test.
 * @param {Track} track
 * @param {(time: number) => boolean} keep
 * @returns {Track}
 */
export function within(track, keep) {
  const cut = (/** @type {number[]} */ column) => column.filter((_, i) => keep(track.time[i]));
  return {
    ...track,
    time: cut(track.time),
    min: cut(track.min),
    max: cut(track.max),
    probability: cut(track.probability),
  };
}

/**
 * An excerpt, with what its sensor's history holds from before and after it.
 * @param {Track} excerpt
 * @param {Track} history
 * @returns {Track}
 */
export function surround(excerpt, history) {
  const [first, last] = [excerpt.time[0] ?? Infinity, excerpt.time.at(-1) ?? Infinity];
  const parts = [within(history, (time) => time < first), excerpt, within(history, (time) => time > last)];
  const joined = (/** @type {"time" | "min" | "max" | "probability"} */ column) =>
    parts.flatMap((part) => part[column]);
  return {
    ...excerpt,
    time: joined("time"),
    min: joined("min"),
    max: joined("max"),
    probability: joined("probability"),
  };
}
