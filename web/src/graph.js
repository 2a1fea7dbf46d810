// <onset-graph>: nodes as discs and sensors as diamonds, coloured by how likely each is to have changed.
// A node's own sensors sit on its rim, an edge sensor on its edge, and a wider one between its nodes.

import { bounds, layout } from "./layout.js";
import { Drawing, h } from "./shared/dom.js";
import { percent } from "./shared/format.js";
import { heat } from "./shared/parts.js";
import { sensorHeat } from "./standing.js";

/** @import { Place } from "./layout.js" */
/** @import { Links, SensorStatus } from "./shared/types.js" */
/** @import { Standing } from "./standing.js" */
/** @typedef {{ nodes: Standing[], sensors: SensorStatus[], links: Links, marked: string[], tallest: number }} Scene */
/** @typedef {{ nodes: number[], sensors: SensorStatus[] }} Bundle the sensors that watch one set of nodes */

/** The longest that a link is drawn, in pixels. */
const WIDEST_SPACING = 210;
/** The shortest spacing at which sensors on edges have room for their names. */
const ROOMY_SPACING = 120;
const SENSORS_ON_A_RIM = 7;
const SENSORS_ON_AN_EDGE = 3;
/** Each is a vertex of the layout, whose cost is cubic. */
const WIDE_BUNDLES = 40;
const CHARACTER_WIDTH = 6.8;

// Directions, as angles on the page, each list with the best first.
const [RIGHT, BELOW, LEFT, ABOVE] = [0, 1, 2, 3].map((quarter) => (quarter * Math.PI) / 2);
const SIDES = [BELOW, ABOVE, RIGHT, LEFT];
const AROUND = [ABOVE, BELOW, RIGHT, LEFT, ...SIDES.map((side) => side + Math.PI / 4)];
/** An angle from a link beyond which more room is no better. */
const CLEAR = 1.1;

const collator = new Intl.Collator("en", { numeric: true });
/** @type {(a: { name: string }, b: { name: string }) => number} */
const byName = (a, b) => collator.compare(a.name, b.name);

/** @param {Scene} scene */
export const graph = (scene) => h("onset-graph", { ".data": scene });

/** @extends {Drawing<Scene>} */
class Graph extends Drawing {
  #structure = "";
  /** @type {Place[]} */
  #places = [];

  /** @type {(scene: Scene, width: number) => import("./shared/dom.js").Child} */
  draw = (scene, width) => {
    const nodes = scene.nodes.toSorted(byName);
    const bundles = bundle(nodes, scene.sensors);
    const edges = bundles.filter((bundle) => bundle.nodes.length === 2);
    const wide = bundles.filter((bundle) => bundle.nodes.length > 2).slice(0, WIDE_BUNDLES);
    const links = [
      ...edges.map((edge) => [...edge.nodes, 1]),
      ...wide.flatMap((bundle, i) => bundle.nodes.map((node) => [nodes.length + i, node, 0.7])),
    ];
    const narrow = width < 500;
    const tallest = narrow ? 1.2 * scene.tallest : scene.tallest;
    const problem = /** @type {const} */ ([nodes.length + wide.length, links, Math.round((4 * width) / tallest) / 4]);
    if (this.#structure !== JSON.stringify(problem)) {
      [this.#structure, this.#places] = [JSON.stringify(problem), layout(...problem)];
    }

    const { places, spacing, height } = fit(this.#places, width, tallest);
    const radius = Math.max(7, Math.min(26, spacing / 4.6));
    const pen = { radius, spacing, roomy: spacing >= ROOMY_SPACING && !narrow, links: scene.links };
    const own = new Map(bundles.filter(({ nodes }) => nodes.length === 1).map((one) => [one.nodes[0], one.sensors]));
    const spots = [
      ...edges.map(({ nodes: [a, b] }) => ({ x: (places[a].x + places[b].x) / 2, y: (places[a].y + places[b].y) / 2 })),
      ...places.slice(nodes.length),
    ];
    const shared = [...edges, ...wide];
    const lines = shared.map((bundle, i) => {
      const d = bundle.nodes.map((node) => `M${spots[i].x} ${spots[i].y}L${places[node].x} ${places[node].y}`).join("");
      return h("path.link", { d, "--heat": sensorHeat(likeliest(bundle.sensors, 1)[0]) });
    });
    const between = shared.map((bundle, i) => {
      const crowd = spots.filter((spot) => spot !== spots[i] && apart(spot, spots[i]) < 0.7 * spacing);
      const taken = [...bundle.nodes.map((node) => places[node]), ...crowd].map((other) => towards(spots[i], other));
      return onEdge(bundle.sensors, spots[i], clearest(SIDES, taken), pen);
    });
    const discs = nodes.map((node, i) => {
      const taken = spots.filter((_, j) => shared[j].nodes.includes(i)).map((spot) => towards(places[i], spot));
      const near = places.filter((other) => other !== places[i] && apart(other, places[i]) < 4 * radius);
      taken.push(...near.map((other) => towards(places[i], other)));
      const side = clearest([BELOW, ABOVE], taken);
      return [
        onRim(own.get(i) ?? [], places[i], clearest(AROUND, [...taken, side, side - 0.5, side + 0.5]), pen),
        disc(node, places[i], side, scene.marked.includes(node.name), pen),
      ];
    });
    return h("svg", { width, height, role: "group", "aria-label": "The network as a graph" }, lines, between, discs);
  };
}
customElements.define("onset-graph", Graph);

/** @typedef {{ radius: number, spacing: number, roomy: boolean, links: Links }} Pen */

/**
 * @param {Standing[]} nodes
 * @param {SensorStatus[]} sensors
 * @returns {Bundle[]}
 */
function bundle(nodes, sensors) {
  const index = new Map(nodes.map(({ name }, i) => [name, i]));
  /** @type {Map<string, Bundle>} */
  const bundles = new Map();
  for (const sensor of sensors) {
    const drawn = sensor.nodes.flatMap((name) => index.get(name) ?? []).sort((a, b) => a - b);
    // An edge that leaves the drawing would pass for its node's own sensor.
    if (drawn.length < Math.min(2, sensor.nodes.length)) continue;
    const found = bundles.get(drawn.join()) ?? { nodes: drawn, sensors: [] };
    found.sensors.push(sensor);
    bundles.set(drawn.join(), found);
  }
  return [...bundles].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, found]) => found);
}

/**
 * Scales a layout to the page, stretching it a little if that fills the page better.
 * @param {Place[]} places
 * @param {number} width
 * @param {number} tallest
 */
function fit(places, width, tallest) {
  const [side, top, bottom] = [Math.min(70, width / 8), 48, 54];
  const box = bounds(places);
  const across = Math.min(WIDEST_SPACING, (width - 2 * side) / box.width);
  const down = Math.min(WIDEST_SPACING, (tallest - top - bottom) / box.height);
  const [sx, sy] = [Math.min(across, 1.7 * down), Math.min(down, 1.3 * across)];
  const left = (width - sx * box.width) / 2;
  const fitted = places.map(({ x, y }) => ({ x: left + sx * (x - box.left), y: top + sy * (y - box.top) }));
  const gaps = fitted.map((a) => Math.min(WIDEST_SPACING, ...fitted.map((b) => (a === b ? Infinity : apart(a, b)))));
  return {
    places: fitted,
    // A hub's leaves are far closer to each other than a link is long.
    spacing: gaps.sort((a, b) => a - b)[Math.floor(gaps.length / 2)],
    height: Math.round(top + sy * box.height + bottom),
  };
}

/** @type {(a: Place, b: Place) => number} */
const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
/** @type {(from: Place, to: Place) => number} */
const towards = (from, to) => Math.atan2(to.y - from.y, to.x - from.x);

/**
 * The first direction, unless a later one is much clearer of those taken.
 * @param {number[]} directions
 * @param {number[]} taken
 */
function clearest(directions, taken) {
  const room = (/** @type {number} */ angle) =>
    Math.min(CLEAR, ...taken.map((other) => Math.acos(Math.cos(angle - other))));
  return directions.reduce((best, angle) => (room(angle) > room(best) + CLEAR / 3 ? angle : best));
}

/**
 * Where to write beside something.
 * @param {Place} place
 * @param {number} side
 * @param {number} gap
 */
const beside = ({ x, y }, side, gap) => ({
  x: x + gap * Math.cos(side),
  y: y + (gap + 6) * Math.sin(side) + 4,
  "text-anchor": side === RIGHT ? "start" : side === LEFT ? "end" : "middle",
});

/**
 * Ranks by colour, not by probability, so that quiet sensors do not trade places with every reading.
 * @param {SensorStatus[]} sensors
 * @param {number} most
 */
const likeliest = (sensors, most) =>
  sensors.toSorted((a, b) => sensorHeat(b) - sensorHeat(a) || byName(a, b)).slice(0, most);

/**
 * @param {string} name
 * @param {number} room in pixels
 */
function shorten(name, room) {
  const [letters, most] = [[...name], Math.max(9, Math.floor(room / CHARACTER_WIDTH) - 2)];
  const head = Math.floor(most / 2);
  // Names in a fleet differ at their ends as often as at their starts.
  return letters.length <= most ? name : [...letters.slice(0, head), "…", ...letters.slice(head + 1 - most)].join("");
}

/**
 * @param {Standing} node
 * @param {Place} place
 * @param {number} side of its name
 * @param {boolean} marked
 * @param {Pen} pen
 */
function disc({ name, probability, status }, { x, y }, side, marked, { radius, spacing, links }) {
  const warm = heat(probability) > 0;
  const label = `${name}: ${status}, ${percent(probability)} likely to have changed`;
  const props = { key: `node ${name}`, href: links.node(name), "aria-label": label, "--heat": heat(probability) };
  return h(
    "a.node",
    { ...props, class: `${status} ${probability > 0.5 ? "hot" : ""}` },
    h("title", {}, label),
    h(
      "g",
      { transform: `translate(${x} ${y})` },
      marked && h("circle.halo", { r: radius + 5 }),
      h("circle.disc", { r: radius }),
      status === "changed" && h("text.odds.alert", { y: 0.36 * radius, "font-size": radius }, "!"),
      status !== "changed" &&
        warm &&
        radius >= 17 &&
        h("text.odds", { y: 4, "font-size": 12 }, `${Math.floor(99.9 * probability)}%`),
      (warm || marked || spacing > 48) &&
        h(
          "text.label",
          beside({ x: 0, y: 0 }, side, radius + (marked ? 10 : 7)),
          shorten(name, warm || marked ? Math.max(140, spacing) : spacing),
        ),
    ),
  );
}

/**
 * @param {SensorStatus} sensor
 * @param {Place} place
 * @param {Pen} pen
 */
function diamond(sensor, { x, y }, { radius, links }) {
  const { name, status } = sensor;
  const size = Math.max(3.5, radius / 4) * (1 + sensorHeat(sensor) / 3);
  // The list of sensors serves the keyboard better than hundreds of stops here would.
  return h(
    "a.sensor",
    { href: links.sensor(name), tabindex: -1, class: status, "--heat": sensorHeat(sensor) },
    h("title", {}, `${name}: ${status}`),
    h("path", { d: `M${x} ${y - size}l${size} ${size}l${-size} ${size}l${-size} ${-size}z` }),
  );
}

/**
 * @param {SensorStatus[]} sensors
 * @param {Place} centre
 * @param {number} direction
 * @param {Pen} pen
 */
function onRim(sensors, centre, direction, pen) {
  const reach = pen.radius * 1.25 + 4;
  return likeliest(sensors, pen.radius < 12 ? 3 : SENSORS_ON_A_RIM).map((sensor, i, shown) => {
    const angle = direction + ((i - (shown.length - 1) / 2) * Math.max(8, pen.radius * 0.66)) / reach;
    return diamond(sensor, { x: centre.x + reach * Math.cos(angle), y: centre.y + reach * Math.sin(angle) }, pen);
  });
}

/**
 * @param {SensorStatus[]} sensors
 * @param {Place} spot
 * @param {number} side of their name
 * @param {Pen} pen
 */
function onEdge(sensors, { x, y }, side, pen) {
  const shown = likeliest(sensors, SENSORS_ON_AN_EDGE);
  const label = shorten(shown[0].name, pen.spacing) + (sensors.length > 1 ? ` +${sensors.length - 1}` : "");
  return [
    shown.map((sensor, i) => diamond(sensor, { x: x + (i - (shown.length - 1) / 2) * pen.radius * 0.66, y }, pen)),
    pen.roomy &&
      h(
        "text.edge",
        {
          ...beside({ x, y }, side, 12 + (side === LEFT || side === RIGHT ? 9 * (shown.length - 1) : 0)),
          "--heat": sensorHeat(shown[0]),
        },
        label,
      ),
  ];
}
