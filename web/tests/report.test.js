import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { ONSET, newFolder, visit } from "./harness.js";
import { START } from "./plant.js";

const HOSTILE = "</script><!--<script><img src=x onerror=alert(1)> %SCRIPT% %DATA%";

/**
 * A column that falls from 12 to 9 at row 1,500 and comes back at row 1,600.
 * @param {string} header
 * @param {(row: number) => string} time the start of each row
 * @param {string[]} flags
 */
function report(header, time, ...flags) {
  const cwd = newFolder();
  const [before, after] = [12, 9].map((mean) => ({ kind: "gaussian", mean, sd: 0.3 }));
  const sensors = { [HOSTILE]: { nodes: ["pump"], before, after } };
  const network = { name: "pump", recovery_probability: 0.001, nodes: { pump: {} }, sensors };
  writeFileSync(join(cwd, "known.json"), JSON.stringify(network));
  let seed = 1;
  const noise = () => (seed = (seed * 48271) % 2147483647) / 2147483647 - 0.5;
  const value = (/** @type {number} */ row) => (row >= 1500 && row < 1600 ? 9 : 12) + (noise() + noise() + noise()) / 5;
  const rows = Array.from({ length: 2000 }, (_, row) => `${time(row)}${value(row).toFixed(3)}\n`);
  writeFileSync(join(cwd, "pump.csv"), `${header}\n${rows.join("")}`);
  const { status, stderr } = spawnSync(ONSET, ["detect", "pump.csv", "--report", "out.html", ...flags], { cwd });
  assert.equal(status, 0, String(stderr));
  return pathToFileURL(join(cwd, "out.html")).href;
}

test("a report opens from a file with no network, and its names stay text", async (t) => {
  const flags = ["--network", "known.json", "--timezone", "Asia/Tokyo"];
  const url = report(`time,${HOSTILE}`, (row) => `${START + 3600 * row},`, ...flags);
  const page = await visit(t, url, { offline: true });
  await page.getByRole("heading", { name: "1 alarm in pump.csv" }).waitFor();
  // All twelve weeks are charted, in the file's own zone.
  await page.getByText("2,000 readings from 1 sensor, from 15 Jan 2024, 12:00:00 to 7 Apr 2024, 19:00:00.").waitFor();
  await page.getByRole("img", { name: `Chart of ${HOSTILE}` }).waitFor();

  await page.getByRole("table").getByRole("link").click();
  await page.getByRole("heading", { name: /changed recovered/ }).waitFor();
  const [what, , since] = await page.locator(".answer").allInnerTexts();
  assert.ok(what.includes(`${HOSTILE} fell from`), what);
  assert.equal(since, "18 Mar 2024, 00:00:00");
  await page.locator(".chart .band").waitFor();
  assert.equal(await page.locator("main img, main script").count(), 0);
});

test("a report on a file with no times counts rows", async (t) => {
  const page = await visit(t, `${report("flow", () => "")}#pump-1`);
  assert.match(await page.locator(".answer").last().innerText(), /^t = 1,(49\d|50\d)$/);
});

test("a report never replaces a recording", () => {
  const cwd = newFolder();
  ["a.csv", "b.csv"].forEach((name) => writeFileSync(join(cwd, name), "flow\n1\n2\n"));
  const { status, stderr } = spawnSync(ONSET, ["detect", "--report", "a.csv", "b.csv"], { cwd });
  assert.equal(status, 1);
  assert.match(String(stderr), /--report a\.csv: it exists/);
  assert.equal(readFileSync(join(cwd, "a.csv"), "utf8"), "flow\n1\n2\n");
});
