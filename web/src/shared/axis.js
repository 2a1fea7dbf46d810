// Round places for the ticks of a chart.

import { DAY, HOUR, MINUTE, clock, date, digitsFor, isDate, number, zoneOffset } from "./format.js";

/** @typedef {{ at: number, label: string }} Tick */

/** Below this, floats lose their digits. */
const SMALLEST_RANGE = 1e-305;
const CLOCK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n, n * MINUTE]),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
].sort((a, b) => a - b);

/**
 * The least of 1, 2, 5, 10, 20… that is at least `least`.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * @param {number} low
 * @param {number} high
 * @param {number} step
 */
function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

/**
 * @param {number} low
 * @param {number} high
 * @param {number} most
 * @returns {Tick[]}
 */
export function valueTicks(low, high, most) {
  const step = roundStep(high / most - low / most);
  const size = Math.max(Math.abs(low), Math.abs(high));
  const digits = digitsFor(size, step);
  return multiples(low, high, step).map((at) => ({ at, label: number(at, digits) }));
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} most
 * @returns {Tick[]}
 */
export function timeTicks(from, to, most) {
  if (!isDate(from)) return valueTicks(from, to, most);
  const least = (to - from) / most;
  const step = CLOCK_STEPS.find((span) => span >= least) ?? DAY * roundStep(Math.max(1, least / DAY));
  const offset = zoneOffset(from);
  return multiples(from + offset, to + offset, step).map((local) => {
    // The offset is the tick's own, in case the clocks change on the way.
    const at = local - (step < HOUR ? offset : zoneOffset(local - offset));
    return { at, label: local % DAY === 0 ? date(at, to - from > 180 * DAY) : clock(at, step < MINUTE) };
  });
}

/**
 * A linear map of one interval onto another. Halving first keeps the widest readings finite.
 * @param {number[]} from
 * @param {number[]} onto
 */
export const scale =
  ([a, b], [c, d]) =>
  (/** @type {number} */ value) =>
    c + ((value / 2 - a / 2) / (b / 2 - a / 2)) * (d - c);

/**
 * The interval that holds `values`, with a `margin` of its width on each side. It is never empty.
 * @param {number[]} values
 */
export function extent(values, margin = 0) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const flat = high - low <= Math.max(Math.abs(high) * 1e-13, SMALLEST_RANGE);
  const room = flat ? (Math.abs(high) > 100 * SMALLEST_RANGE ? Math.abs(high) / 100 : 1) : high * margin - low * margin;
  return [Math.max(-Number.MAX_VALUE, low - room), Math.min(Number.MAX_VALUE, high + room)];
}
