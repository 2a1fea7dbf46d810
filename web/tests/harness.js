// The real binary, and a real browser to look at it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */

/** Nothing should take this long. It only keeps a broken test from hanging. */
const PATIENCE_MS = 60_000;

export const ONSET = process.env.ONSET ?? fileURLToPath(new URL("../../target/debug/onset", import.meta.url));
assert.ok(existsSync(ONSET), `${ONSET} is not there: run cargo build, or set ONSET to the binary`);

const onPath = (process.env.PATH ?? "").split(delimiter);
const executablePath =
  process.env.CHROMIUM ??
  ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => onPath.map((dir) => join(dir, name)))
    .find(existsSync);
assert.ok(executablePath, "no chromium is on PATH: install it, or set CHROMIUM to a browser");
const browser = await chromium.launch({ executablePath });
after(() => browser.close());

const scratch = mkdtempSync(join(tmpdir(), "onset-browser-"));
after(() => rmSync(scratch, { recursive: true, maxRetries: 5 }));

export const newFolder = () => mkdtempSync(join(scratch, "test-"));

/**
 * A page that fails its test if a script throws or the content security policy is broken.
 * @param {TestContext} t
 * @param {string} url
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function visit(t, url, options) {
  const context = await browser.newContext({ timezoneId: "UTC", ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("console", (message) => {
    // Refusals and lost connections are what some tests are about.
    if (message.type() === "error" && !/^(Failed to load resource|WebSocket connection)/.test(message.text())) {
      faults.push(message.text());
    }
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/**
 * Runs a command that serves until the test ends.
 * @param {TestContext} t
 * @param {string[]} args
 */
export async function start(t, args) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("ONSET_")));
  const child = spawn(ONSET, args, { env });
  const exited = once(child, "exit");
  t.signal.addEventListener("abort", () => child.kill());
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    let said = "";
    const hear = (/** @type {Buffer} */ bytes) => {
      const found = /at (http:\/\/[\d.]+:\d+)\W/.exec((said += bytes));
      if (found) resolve(found[1]);
    };
    [child.stdout, child.stderr].forEach((stream) => stream.on("data", hear));
    void exited.then(() => reject(new Error(`onset exited: ${said}`)));
  });
  return { url, stop: () => (child.kill(), exited) };
}

export const TOKENS = {
  admin: "an-admin-token-for-tests",
  read: "a-read-token-for-tests",
  ingest: "an-ingest-token-for-tests",
};

/**
 * @param {TestContext} t
 * @param {{ guarded?: boolean, listen?: string, folder?: string }} [options]
 */
export async function serve(t, { guarded = false, listen = "127.0.0.1:0", folder = newFolder() } = {}) {
  const tokens = Object.entries(guarded ? TOKENS : {}).map(([scope, token]) => {
    writeFileSync(join(folder, scope), token);
    return `[[tokens]]\ntoken_file = ${JSON.stringify(join(folder, scope))}\nscope = "${scope}"\n`;
  });
  writeFileSync(join(folder, "onset.toml"), tokens.join(""));
  const args = ["serve", "--listen", listen, "--data", join(folder, "data"), "--config", join(folder, "onset.toml")];
  const { url, stop } = await start(t, args);

  /** @type {(method: string, path: string, body?: unknown) => Promise<any>} */
  const call = async (method, path, body) => {
    const headers = { authorization: `Bearer ${TOKENS.admin}`, "content-type": "application/json" };
    const response = await fetch(`${url}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  };
  return { url, stop, folder, call };
}
