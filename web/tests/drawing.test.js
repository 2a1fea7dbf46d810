import assert from "node:assert/strict";
import { test } from "node:test";

import { layout } from "../src/layout.js";
import { extent, scale, timeTicks, valueTicks } from "../src/shared/axis.js";
import { duration, number, pair, percent, showTimesIn } from "../src/shared/format.js";

test("numbers keep the digits that matter", () => {
  assert.deepEqual(pair(12.1049, 9.3987), ["12.1", "9.4"]);
  assert.deepEqual(pair(1e9 + 0.25, 1e9 + 0.75), ["1,000,000,000.25", "1,000,000,000.75"]);
  assert.deepEqual(
    [0, -0, -1234567.8, 2.5e-7, 1e300].map((x) => number(x)),
    ["0", "0", "−1.235M", "2.5e-7", "1e+300"],
  );
  assert.deepEqual([0, 0.0123, 0.5, 0.9951, 1].map(percent), ["<0.1%", "1.2%", "50%", "99.5%", ">99.9%"]);
  assert.deepEqual([0.25, 59.6, 3725, 86_430].map(duration), ["0.25 s", "1 min", "1 h 2 min", "1 d"]);
});

test("any readings get an axis with a few different labels", () => {
  const cases = [
    [0],
    [5, 5],
    [1e-300, 2e-300],
    [5e-324, 1e-323],
    [-1.7e308, 1.7e308],
    [1e15, 1e15 + 1],
    [1e9, 1e9 + 0.01],
  ];
  for (const values of cases) {
    const [low, high] = extent(values, 0.1);
    const labels = valueTicks(low, high, 5).map(({ label }) => label);
    assert.ok(
      labels.length >= 2 && labels.length <= 7 && new Set(labels).size === labels.length,
      `${values}: ${labels}`,
    );
    assert.ok(
      values.map(scale([low, high], [0, 1])).every((y) => y >= 0 && y <= 1),
      `${values}`,
    );
  }
});

test("time ticks stay on the local hour when the clocks change", () => {
  showTimesIn("Europe/Paris");
  const from = Date.UTC(2024, 2, 30, 10) / 1000;
  const labels = timeTicks(from, from + 42 * 3600, 4).map(({ label }) => label);
  assert.deepEqual(labels, ["12:00", "31 Mar", "12:00", "1 Apr"]);
});

test("a layout keeps vertices apart and links near their length", () => {
  const ids = [...Array(36).keys()];
  const graphs = {
    grid: ids.flatMap((i) => [...(i % 6 < 5 ? [[i, i + 1, 1]] : []), ...(i < 30 ? [[i, i + 6, 1]] : [])]),
    star: ids.slice(1).map((i) => [0, i, 1]),
    chain: ids.slice(1).map((i) => [i - 1, i, 1]),
    unconnected: [],
  };
  for (const [name, links] of Object.entries(graphs)) {
    const places = layout(ids.length, links, 2);
    const apart = (/** @type {number[]} */ [i, j]) => Math.hypot(places[i].x - places[j].x, places[i].y - places[j].y);
    assert.ok(
      ids.every((i) => ids.slice(0, i).every((j) => apart([i, j]) > 0.2)),
      name,
    );
    assert.ok(
      links.every((link) => apart(link) < 2),
      name,
    );
  }
});
