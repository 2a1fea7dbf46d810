// Sensors and nodes as rows.

import { h } from "../shared/dom.js";
import { digitsFor, listed, number } from "../shared/format.js";
import { badge, meter, named, table } from "../shared/parts.js";
import { band } from "../shared/tracks.js";
import { sensorBadge } from "../standing.js";

/** @import { Links, SensorStatus } from "../shared/types.js" */
/** @import { Standing } from "../standing.js" */

/**
 * With the digits that place it in its band.
 * @param {SensorStatus} sensor
 */
export function latest({ value, normal, rate }) {
  if (value === null) return "";
  return number(value, normal && !rate ? Math.max(3, digitsFor(value, (normal[1] - normal[0]) / 10)) : 6);
}

/** @param {SensorStatus} sensor */
export const normalRange = ({ normal, rate }) => (normal ? band(normal) + (rate ? " a second" : "") : "");

/**
 * @param {SensorStatus[]} sensors
 * @param {Links} links
 */
export function sensorTable(sensors, links) {
  const rows = sensors.map((sensor) => {
    const settled = sensor.status === "changed" && sensor.probability < 0.5;
    const cells = [
      named(sensor.name, links.sensor(sensor.name)),
      named(listed(sensor.nodes, "and")),
      sensorBadge(sensor),
      latest(sensor),
      sensor.learned && sensor.status === "changed" && sensor.normal
        ? `now ${normalRange(sensor)}`
        : normalRange(sensor),
      settled ? h("span.note", {}, "at a new level") : meter(sensor.probability),
    ];
    return { key: sensor.name, cells };
  });
  return table(
    [
      "Sensor.main",
      "Watches.minor.soft",
      "Status",
      "Latest.figure",
      "Normal.minor.figure.soft",
      "Probability.minor.figure",
    ],
    rows,
  );
}

/**
 * @param {Standing[]} nodes
 * @param {Links} links
 */
export function nodeTable(nodes, links) {
  const rows = nodes.map(({ name, status, sensor_count, probability }) => ({
    key: name,
    cells: [named(name, links.node(name)), badge(status), number(sensor_count), meter(probability)],
  }));
  return table(["Node.main", "Status", "Sensors.minor.figure", "Probability.figure"], rows);
}
