// <onset-charts>: readings and probabilities, stacked on one time axis, with one cursor through them all.

import { extent, scale, timeTicks, valueTicks } from "./axis.js";
import { Drawing, h } from "./dom.js";
import { digitsFor, isDate, moment, number, percent, zoneName } from "./format.js";

/** @typedef {{ time: number, value: number, low: number, high: number }} Point one reading, or several merged */
/**
 * @typedef {object} Panel
 * @property {string} title
 * @property {string} [href]
 * @property {string} [note]
 * @property {Point[]} points oldest first, and never none
 * @property {number[]} [band] the lowest and highest normal reading
 * @property {number} [after] the level since the change
 * @property {number[]} limits levels beyond which an alarm is raised
 * @property {number[][]} [episodes] the start and end of each of its alarms
 * @property {boolean} [isProbability]
 */
/**
 * @typedef {object} Stack
 * @property {Panel[]} panels
 * @property {number} [changed]
 * @property {number} [raised]
 * @property {number} [recovered]
 * @property {number} [ended] where the shading stops
 * @property {{ time: number, text: string }[]} [annotations] what people did, and when
 * @property {boolean} [silent] the change is that readings stopped
 * @property {boolean} [brief] a glance: low, with no legend
 */
/** @typedef {{ left: number, right: number, x: (time: number) => number, ticks: import("./axis.js").Tick[] }} Frame */

const AXIS_HEIGHT = 22;
const CHARACTER_WIDTH = 6.6;
const TICK_SPACING = 95;
const LISTED_ANNOTATIONS = 5;

/** @param {Stack} stack */
export const charts = (stack) => h("onset-charts", { ".data": stack });

/** @extends {Drawing<Stack>} */
class Charts extends Drawing {
  /** @type {number | undefined} */
  #cursor;

  /** @type {(stack: Stack, width: number) => import("./dom.js").Child} */
  draw = (stack, width) => {
    const times = stack.panels.flatMap(({ points }) => points.map(({ time }) => time));
    const [from, to] = extent(stack.silent && stack.raised ? [...times, stack.raised] : times);
    const ranges = stack.panels.map((panel) => verticalAxis(panel, stack.changed));
    const longest = Math.max(...ranges.flatMap(({ ticks }) => ticks.map(({ label }) => label.length)));
    const [left, right] = [Math.max(5, longest) * CHARACTER_WIDTH + 12, width - 6];
    const ticks = timeTicks(from, to, Math.max(3, (right - left) / TICK_SPACING));
    const frame = { left, right, ticks, x: scale([from, to], [left, right]) };

    const point = (/** @type {PointerEvent} */ event) =>
      this.#point(scale([left, right], [from, to])(event.clientX - this.getBoundingClientRect().left));
    const props = {
      tabindex: 0,
      role: "group",
      "aria-label": "Charts. The arrow keys read their values.",
      onpointerdown: point,
      onpointermove: point,
      onpointerleave: (/** @type {PointerEvent} */ event) => event.pointerType === "mouse" && this.#point(undefined),
      onblur: () => this.#point(undefined),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#step(event, stack.panels[0].points),
    };
    const figures = stack.panels.map((panel, i) => figure(panel, ranges[i], stack, frame, this.#cursor));
    return [h("div.stack", props, figures), !stack.brief && legend(stack, from, to)];
  };

  /** @param {number | undefined} time */
  #point(time) {
    this.#cursor = time;
    this.redraw();
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Point[]} points
   */
  #step(event, points) {
    const stride = event.shiftKey ? 10 : 1;
    const move = { ArrowLeft: -stride, ArrowRight: stride, Home: -Infinity, End: Infinity }[event.key];
    if (move === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    const index = this.#cursor === undefined ? points.length : points.indexOf(nearest(points, this.#cursor));
    this.#point(points[Math.max(0, Math.min(points.length - 1, index + move))].time);
  }
}
customElements.define("onset-charts", Charts);

/**
 * @param {Point[]} points
 * @param {number} time
 */
const nearest = (points, time) =>
  points.reduce((best, point) => (Math.abs(point.time - time) < Math.abs(best.time - time) ? point : best));

/**
 * One wild reading must not flatten the rest, so the axis leaves out a few far ones, which are marked at its edge.
 * @param {Panel} panel
 * @param {number} [changed]
 */
function verticalAxis({ points, band = [], after, isProbability }, changed) {
  if (isProbability) {
    return { range: [-0.02, 1.06], ticks: [0, 0.5, 1].map((at) => ({ at, label: `${100 * at}%` })) };
  }
  const values = points.flatMap(({ low, high }) => [low, high]).sort((a, b) => a - b);
  const wild = 2 * Math.floor(points.length / 50);
  const telling = [...points.slice(-3), ...points.filter(({ time }) => time >= (changed ?? Infinity)).slice(0, 3)];
  const core = [
    values[wild],
    values[values.length - 1 - wild],
    ...band,
    after ?? [],
    telling.map((p) => p.value),
  ].flat();
  const [least, most] = extent(core, 2);
  const range = extent([...core, ...values.filter((value) => value >= least && value <= most)], 0.1);
  return { range, ticks: valueTicks(range[0], range[1], 5) };
}

/**
 * @param {Panel} panel
 * @param {ReturnType<typeof verticalAxis>} axis
 * @param {Stack} stack
 * @param {Frame} frame
 * @param {number | undefined} cursor
 */
function figure(panel, { range, ticks }, stack, frame, cursor) {
  const { left, right, x } = frame;
  const { isProbability = false } = panel;
  const height =
    isProbability || stack.brief ? 84 : stack.panels.length > 3 ? 104 : stack.panels.length > 2 ? 140 : 220;
  const y = (/** @type {number} */ value) => Math.max(1, Math.min(height, scale(range, [height, 0])(value)));
  const level = (/** @type {string} */ kind, /** @type {number} */ value, x1 = left, x2 = right) =>
    h(`line.${kind}`, { x1, x2, y1: y(value), y2: y(value) });
  const instant = (/** @type {string} */ kind, /** @type {number} */ time) =>
    x(time) >= left && x(time) <= right + 1 && h(`line.${kind}`, { x1: x(time), x2: x(time), y1: 0, y2: height });
  const clamp = (/** @type {number} */ time) => Math.max(left, Math.min(right, x(time)));
  const [start, end] = [stack.changed ?? Infinity, stack.ended ?? Infinity].map(clamp);
  const shaded = panel.episodes?.map((episode) => episode.map(clamp)) ?? [[start, end]];
  const picked = cursor === undefined ? undefined : nearest(panel.points, cursor);
  const digits = Math.max(3, digitsFor(Math.max(...range.map(Math.abs)), range[1] / 100 - range[0] / 100));
  const reading = picked && (isProbability ? percent(picked.value) : number(picked.value, digits));

  return h(
    "figure.chart",
    { key: `${isProbability} ${panel.title}`, class: isProbability && "probability" },
    h(
      "figcaption",
      {},
      h(panel.href ? "a.name" : "span.name", { href: panel.href }, panel.title),
      picked
        ? h(
            "span.readout",
            { role: panel === stack.panels[0] && "status" },
            h("b", {}, reading),
            ` at ${moment(picked.time)}`,
          )
        : h("span.note", {}, panel.note),
    ),
    h(
      "svg",
      { width: right + 6, height: height + AXIS_HEIGHT, role: "img", "aria-label": `Chart of ${panel.title}` },
      shaded.map(([x1, x2]) => h("rect.since", { x: x1, width: Math.max(0, x2 - x1), y: 0, height })),
      panel.episodes?.map(([time]) => instant("changed", time)),
      ticks.map(({ at, label }) => [level("grid", at), h("text.tick.end", { x: left - 8, y: y(at) + 4 }, label)]),
      timeLabels(frame, height),
      panel.band &&
        h("rect.band", {
          x: left,
          width: right - left,
          y: y(panel.band[1]),
          height: Math.max(2, y(panel.band[0]) - y(panel.band[1])),
        }),
      panel.limits.map((limit) => limit >= range[0] && limit <= range[1] && level("threshold", limit)),
      stack.changed !== undefined && instant("changed", stack.changed),
      stack.raised !== undefined && instant("raised", stack.raised),
      stack.recovered !== undefined && instant("recovered", stack.recovered),
      stack.annotations?.map(({ time }) => instant("noted", time)),
      runs(panel.points).map((run) => curve(run, x, y, isProbability)),
      panel.points
        .filter(({ low, high }) => low < range[0] || high > range[1])
        .map(({ time, low }) =>
          h("path.beyond", { d: low < range[0] ? `M${x(time)} ${height + 5}l4 -7h-8z` : `M${x(time)} 0l4 7h-8z` }),
        ),
      panel.after !== undefined && level("after", panel.after, start, end),
      picked && [instant("cursor", picked.time), h("circle.picked", { cx: x(picked.time), cy: y(picked.value), r: 4 })],
    ),
  );
}

/**
 * @param {Frame} frame
 * @param {number} height
 */
function timeLabels({ ticks, x, right }, height) {
  const fitting = ticks.filter(({ at, label }) => x(at) + (label.length * CHARACTER_WIDTH) / 2 <= right + 6);
  return fitting.map(({ at, label }) => h("text.tick", { x: x(at), y: height + 17 }, label));
}

/**
 * Splits points where readings stopped for a while, so that no line is drawn through a silence.
 * @param {Point[]} points
 */
function runs(points) {
  const gaps = points.map((point, i) => point.time - points[Math.max(0, i - 1)].time);
  const usual = gaps.toSorted((a, b) => a - b)[Math.floor(0.9 * (gaps.length - 1))] || Infinity;
  const starts = [...gaps.keys()].filter((i) => i === 0 || gaps[i] > 10 * usual);
  return starts.map((start, i) => points.slice(start, starts[i + 1]));
}

/**
 * A line through the values, over the range of the readings that each stands for.
 * @param {Point[]} run
 * @param {(time: number) => number} x
 * @param {(value: number) => number} y
 * @param {boolean} filled
 */
function curve(run, x, y, filled) {
  const along = (/** @type {(point: Point) => number} */ pick) =>
    run.map((point) => `${x(point.time).toFixed(1)} ${y(pick(point)).toFixed(1)}`);
  const outline = [...along(({ high }) => high), ...along(({ low }) => (filled ? 0 : low)).reverse()];
  return [
    h("path.range", { d: `M${outline.join("L")}z` }),
    h("path.line", { d: `M${along(({ value }) => value).join("L")}h0`, class: run.length === 1 && "lone" }),
  ];
}

/**
 * @param {Stack} stack
 * @param {number} start
 * @param {number} end
 */
function legend({ panels, changed, raised, recovered, silent, annotations = [] }, start, end) {
  const entry = (/** @type {string} */ kind, /** @type {string} */ text) => h("li", {}, h(`i.swatch.${kind}`), text);
  return h(
    "ul.legend",
    {},
    panels.some(({ band }) => band) && entry("band", "Normal"),
    (changed !== undefined || panels.some(({ episodes }) => episodes?.length)) &&
      entry("changed", silent ? "Last heard" : "Estimated change"),
    panels.some(({ after }) => after !== undefined) && entry("after", "New level, as first estimated"),
    raised !== undefined && entry("raised", "Alarm raised"),
    recovered !== undefined && entry("recovered", "Recovered"),
    panels.some(({ limits }) => limits.length > 0) && entry("threshold", "Alarm threshold"),
    annotations
      .filter(({ time }) => time >= start && time <= end)
      .slice(-LISTED_ANNOTATIONS)
      .map(({ time, text }) => entry("noted", `${moment(time)}: ${text}`)),
    isDate(end) && h("li.zone", {}, `Times in ${zoneName(end)}`),
  );
}
