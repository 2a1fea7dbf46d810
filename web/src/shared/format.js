// Numbers and times as people read them. Times are seconds since 1970, as in the API.

/** No recording dates from before 1973, so a smaller time is a row number or a stopwatch, and is shown as it is. */
const FIRST_DATE = 1e8;
export const MINUTE = 60;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @type {string | undefined} the browser's own, unless a report names one */
let timeZone;
/** @type {Map<string, Intl.DateTimeFormat>} */
const calendars = new Map();

/** @param {string} zone */
export function showTimesIn(zone) {
  timeZone = zone;
  calendars.clear();
}

/**
 * @param {number} time
 * @param {Intl.DateTimeFormatOptions} fields
 */
function calendar(time, fields) {
  const key = JSON.stringify(fields);
  // The rest of the page is in English, and a month in letters is never mistaken for the day.
  const format = calendars.get(key) ?? new Intl.DateTimeFormat("en-GB", { ...fields, hourCycle: "h23", timeZone });
  calendars.set(key, format);
  return format.format(time * 1000);
}

/** @param {number} time */
export const isDate = (time) => Math.abs(time) >= FIRST_DATE;

/** @param {number} time */
export const clock = (time, seconds = true) =>
  calendar(time, { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined });

/** @param {number} time */
export const date = (time, year = true) =>
  calendar(time, { day: "numeric", month: "short", year: year ? "numeric" : undefined });

/** @param {number} time */
export const zoneName = (time) => calendar(time, { year: "numeric", timeZoneName: "short" }).replace(/^\d+,? /, "");

/**
 * Seconds ahead of UTC.
 * @param {number} time
 */
export function zoneOffset(time) {
  const [, sign, hours, minutes] = /([-+−])(\d\d):(\d\d)/.exec(calendar(time, { timeZoneName: "longOffset" })) ?? [];
  return sign ? (sign === "+" ? 1 : -1) * (Number(hours) * HOUR + Number(minutes) * MINUTE) : 0;
}

/**
 * A time, with as much of its date as is not today's.
 * @param {number} time
 */
export function moment(time) {
  if (!isDate(time)) return `t = ${number(time, 9)}`;
  const now = Date.now() / 1000;
  if (date(time) === date(now)) return clock(time);
  return `${date(time, date(time).slice(-4) !== date(now).slice(-4))}, ${clock(time)}`;
}

/**
 * The two largest units of a span: `3 min 20 s`.
 * @param {number} seconds
 */
export function duration(seconds) {
  if (seconds < 10) return `${number(Math.max(0, seconds), 2)} s`;
  const whole = Math.round(seconds);
  const parts = [whole / DAY, (whole % DAY) / HOUR, (whole % HOUR) / MINUTE, whole % MINUTE].map(Math.floor);
  const first = parts.findIndex((part) => part > 0);
  const named = parts.map((part, i) => part && `${part} ${["d", "h", "min", "s"][i]}`);
  return named
    .slice(first, first + 2)
    .filter(Boolean)
    .join(" ");
}

/**
 * @param {number} from
 * @param {number} to
 */
export const between = (from, to) => (isDate(from) ? duration(to - from) : number(to - from));

/** @param {number} time */
export function ago(time) {
  const seconds = Math.round(Date.now() / 1000 - time);
  return seconds < 2 ? "just now" : `${duration(seconds)} ago`;
}

/**
 * @param {number} value
 * @returns {string}
 */
export function number(value, digits = 4) {
  const size = Math.abs(value);
  const scientific = size !== 0 && (size < 1e-4 || size >= 1e15);
  const thousands = Math.floor(Math.log10(size) / 3);
  // Up to five digits are quicker to read with a prefix than with the zeros that follow them.
  if (!scientific && thousands >= 2 && digits <= 5)
    return number(value / 1000 ** thousands, digits) + "MGT"[thousands - 2];
  const text = scientific
    ? Number(value.toPrecision(digits)).toExponential()
    : (value + 0).toLocaleString("en", { maximumSignificantDigits: Math.max(digits, Math.ceil(Math.log10(size))) });
  return text.replace(/^-/, "−");
}

/**
 * Enough significant digits to show a difference of `step` in values as large as `size`.
 * @param {number} size
 * @param {number} step
 */
export function digitsFor(size, step) {
  const digits = Math.floor(Math.log10(Math.abs(size))) - Math.floor(Math.log10(Math.abs(step))) + 1;
  return Number.isFinite(digits) ? Math.min(17, Math.max(1, digits)) : 4;
}

/**
 * Two values, each with the digits that tell them apart.
 * @param {number} a
 * @param {number} b
 */
export function pair(a, b) {
  const digits = Math.max(3, digitsFor(Math.max(Math.abs(a), Math.abs(b)), (a - b) / 10));
  return [number(a, digits), number(b, digits)];
}

/**
 * Never rounds to a certainty.
 * @param {number} probability
 */
export function percent(probability) {
  if (probability < 0.001) return "<0.1%";
  if (probability > 0.999) return ">99.9%";
  return `${(100 * probability).toFixed(probability < 0.0995 || probability > 0.985 ? 1 : 0)}%`;
}

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${number(n, 9)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * `a, b or 3 others`.
 * @param {string[]} names
 * @param {string} conjunction
 */
export function listed(names, conjunction, most = 3) {
  const shown = names.length > most ? [...names.slice(0, most - 1), `${names.length - most + 1} others`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} ${conjunction} ${shown.at(-1)}` : shown.join("");
}
