import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { describe, test } from "node:test";

import { TOKENS, serve, start, visit } from "./harness.js";
import { plant } from "./plant.js";
import { proxy } from "./proxy.js";

/** @import { Page } from "playwright-core" */

const PHONE = { viewport: { width: 340, height: 700 }, isMobile: true, hasTouch: true };
const HOSTILE = `<img src=x onerror="document.title='hacked'"></script>&amp; ?#%2F/..\\`;

/** @type {(page: Page, name: string | RegExp) => Promise<void>} */
const seeHeading = (page, name) => page.getByRole("heading", { level: 1, name }).waitFor();
/** @type {(page: Page, name: string) => import("playwright-core").Locator} */
const button = (page, name) => page.getByRole("button", { name, exact: true });

/** @type {(page: Page, name: string) => Promise<void>} */
async function confirm(page, name) {
  await page.getByRole("dialog").getByRole("button", { name, exact: true }).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** @type {(page: Page, token: string) => Promise<void>} */
async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

// Each has its own server, and spends most of its time waiting for a refresh.
describe("the dashboard", { concurrency: 3 }, () => {
  test("the command on an empty server sends a first reading", async (t) => {
    const page = await visit(t, (await serve(t)).url);
    execSync(await page.locator("pre").innerText(), { stdio: "pipe" });
    await page.getByRole("link", { name: /^first/ }).click();
    await page.getByRole("row", { name: /boiler\/temperature.*learning, \d+ of \d+.*71\.5/ }).waitFor();
  });

  test("an alarm appears by itself, and its page says what changed, where and since when", async (t) => {
    const server = await serve(t);
    const { run } = await plant(server);
    const page = await visit(t, "about:blank");
    const [socket] = await Promise.all([page.waitForEvent("websocket"), page.goto(server.url)]);
    await seeHeading(page, "No open alarms");
    await Promise.all([socket.waitForEvent("framereceived"), run("pump")]);
    await page
      .getByRole("main")
      .getByRole("link", { name: /^pump changed/ })
      .click();

    await seeHeading(page, "pump changed open");
    assert.equal(page.url(), `${server.url}/#/alarms/plant-1`);
    assert.equal(await page.title(), "(1) pump changed · onset");
    const [what, where, since] = await page.locator(".answer").allInnerTexts();
    assert.match(what, /vibration rose from 2 to 4/);
    assert.match(what, /flow fell from 12 to 9/);
    assert.deepEqual([where, since], ["pump", "15 Jan 2024, 03:01:00"]);
    assert.deepEqual(await page.locator(".ranking .name").allInnerTexts(), ["pump", "valve"]);

    // The change is marked 60 s into the 69 s that are drawn, and the readings leave the band there.
    const chart = page.getByRole("img", { name: "Chart of vibration" });
    const [band, mark, line] = await Promise.all(
      [".band", "line.changed", ".line"].map((part) =>
        chart.locator(part).evaluate((/** @type {SVGGraphicsElement} */ shape) => {
          const { x, y, width, height } = shape.getBBox();
          return { x, y, width, height };
        }),
      ),
    );
    assert.ok(Math.abs((mark.x - band.x) / band.width - 60 / 69) < 0.001);
    assert.ok(line.y < band.y && line.y + line.height > band.y && line.y + line.height < band.y + band.height);
    await page.getByRole("link", { name: /^pump: changed/ }).waitFor();

    await run("nothing");
    await seeHeading(page, "pump changed recovered");
    await page.getByText("lasted 10 s").waitFor();
  });

  test("an alarm's page gives its incident's cause and annotations, and takes an acknowledgement", async (t) => {
    const server = await serve(t);
    const { run } = await plant(server);
    await run("pump");
    const { changed_at } = await server.call("GET", "alarms/plant-1");
    await server.call("POST", "networks/plant/annotations", { time: changed_at - 5, nodes: ["pump"], text: HOSTILE });
    const page = await visit(t, `${server.url}/#/alarms/plant-1`);
    await page.locator(".legend").getByText(HOSTILE).waitFor();
    assert.equal(await page.locator(".causes .name").first().innerText(), "pump");

    await button(page, "Acknowledge").click();
    await page.getByLabel("Note").fill("On it");
    await confirm(page, "Acknowledge");
    await page.getByText(/^Acknowledged at .*On it$/).waitFor();
  });

  test("an alarm is muted, unmuted and closed from its page", async (t) => {
    const server = await serve(t);
    const { run } = await plant(server);
    await run("pump");
    const page = await visit(t, `${server.url}/#/alarms/plant-1`);
    const mutes = async () =>
      (await server.call("GET", "networks/plant/nodes")).nodes.map((/** @type {any} */ node) => node.muted_until);

    await button(page, "Mute").click();
    await page.getByRole("combobox").selectOption("2 hours");
    await confirm(page, "Mute");
    await seeHeading(page, /muted until/);
    const [pump, valve] = await mutes();
    assert.ok(Math.abs(pump - Date.now() / 1000 - 7200) < 120);
    assert.equal(valve, null);

    await button(page, "Unmute").click();
    await confirm(page, "Unmute");
    assert.deepEqual(await mutes(), [null, null]);

    await run("valve");
    await page.goto(`${server.url}/#/alarms/plant-2`);
    await seeHeading(page, "valve changed open");
    await button(page, "Close alarm").click();
    await button(page, "Cancel").click();
    assert.equal((await server.call("GET", "alarms/plant-2")).state, "open");
    await button(page, "Close alarm").click();
    await confirm(page, "Close alarm");
    await seeHeading(page, "valve changed closed");
    assert.equal((await server.call("GET", "alarms/plant-2")).outcome, "closed");
  });

  test("behind a proxy's path, alarms that come while the line is cut are not missed", async (t) => {
    const server = await serve(t);
    const { run } = await plant(server);
    const line = await proxy(t, server.url);
    const page = await visit(t, line.url);
    await seeHeading(page, "No open alarms");

    line.cut();
    await page.getByRole("alert").getByText("Not live").waitFor();
    for (const broken of /** @type {const} */ (["pump", "nothing", "valve"])) await run(broken);
    line.mend();

    await seeHeading(page, "1 open alarm");
    await page.getByRole("status").getByText("2 new alarms meanwhile").waitFor();
    await page.getByRole("row", { name: /pump changed.*recovered/ }).waitFor();
    assert.equal(await page.getByRole("alert").count(), 0);
  });

  test("it carries on after the server restarts, and without WebSockets", async (t) => {
    const server = await serve(t);
    const { run } = await plant(server);
    const page = await visit(t, (await proxy(t, server.url, { websockets: false })).url);
    await seeHeading(page, "No open alarms");
    await server.stop();
    await page.getByRole("alert").getByText("Not live").waitFor();
    await serve(t, { listen: new URL(server.url).host, folder: server.folder });
    await page.getByRole("alert").waitFor({ state: "detached" });
    await run("pump");
    await page
      .getByRole("main")
      .getByRole("link", { name: /^pump changed/ })
      .waitFor();
  });

  test("signing in keeps the link that was followed, and a read token cannot act", async (t) => {
    const server = await serve(t, { guarded: true });
    const page = await visit(t, server.url);
    await signIn(page, "wrong");
    await page.getByText("The token is not valid.").waitFor();
    await signIn(page, TOKENS.ingest);
    await page.getByText("needs a token with the scope read").waitFor();

    await signIn(page, TOKENS.admin);
    execSync(await page.locator("pre").innerText(), {
      stdio: "pipe",
      env: { ...process.env, ONSET_TOKEN: TOKENS.ingest },
    });
    await page.getByRole("link", { name: /^first/ }).waitFor();
    assert.deepEqual(await page.evaluate(() => [document.cookie, localStorage.length]), ["", 0]);
    await button(page, "Sign out").click();
    await seeHeading(page, "Sign in");

    await (await plant(server)).run("pump");
    await page.goto(`${server.url}/#/alarms/plant-1`);
    await signIn(page, TOKENS.read);
    await seeHeading(page, "pump changed");
    await page.getByText("Closing and muting need an admin token.").waitFor();
    assert.equal(await page.getByRole("main").getByRole("button").count(), 0);
    await page.reload();
    await seeHeading(page, "pump changed");
  });

  test("the keyboard reaches an alarm, reads its charts, closes it and searches", async (t) => {
    const server = await serve(t);
    await (await plant(server)).run("pump");
    const page = await visit(t, server.url);
    const press = async (/** @type {string[]} */ ...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await seeHeading(page, "1 open alarm");
    await press("Tab", "Enter", "Tab", "Enter");
    await seeHeading(page, "pump changed open");

    await page.getByRole("group", { name: /^Charts/ }).focus();
    await press("Home", "ArrowRight");
    await page
      .getByText(/at 15 Jan 2024, 03:00:01/)
      .first()
      .waitFor();
    // A refresh takes neither the focus nor the cursor.
    await page.waitForResponse(/history/);
    await page.waitForResponse(/history/);
    await press("Shift+ArrowRight");
    await page
      .getByText(/at 15 Jan 2024, 03:00:11/)
      .first()
      .waitFor();

    await button(page, "Close alarm").focus();
    await press("Enter", "Escape", "Enter", "Tab", "Enter");
    await seeHeading(page, "pump changed closed");

    await page.goto(`${server.url}/#/networks/plant`);
    await seeHeading(page, "plant");
    await press("/", "p", "o", "s");
    await page.getByRole("row", { name: /flow/ }).waitFor({ state: "detached" });
    assert.equal(page.url(), `${server.url}/#/networks/plant?search=pos`);
    await press("Tab", "Enter");
    await seeHeading(page, "position");
  });

  test("on a phone, hostile and long names stay text and nothing overflows", async (t) => {
    const server = await serve(t);
    const [pump, vibration] = [HOSTILE, `${"x".repeat(120)}${HOSTILE}`];
    await (await plant(server, { pump, vibration })).run("pump");
    const page = await visit(t, server.url, PHONE);
    const check = async (/** @type {string} */ heading) => {
      await seeHeading(page, heading);
      await page.locator("main svg, main table").first().waitFor();
      assert.equal(await page.locator("main img, main script").count(), 0);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width, heading);
    };

    await check("1 open alarm");
    await page.getByRole("link", { name: `${pump} changed` }).tap();
    await check(`${pump} changed`);
    await page.locator(".answer").getByRole("link", { name: vibration }).tap();
    await check(vibration);
    await page.locator(".ranking").getByRole("link", { name: pump }).tap();
    await page.getByText("A node with 2 sensors").waitFor();
    await check(pump);
    await page.getByRole("link", { name: "plant", exact: true }).tap();
    await check("plant");
    await page.getByRole("link", { name: /^Alarms/ }).tap();
    await check("Alarms");
  });

  test("the theme follows the system until it is switched", async (t) => {
    const page = await visit(t, (await serve(t)).url, { colorScheme: "dark" });
    const isDark = async () => {
      await seeHeading(page, "No readings yet");
      const colour = await page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
      return Number(/\d+/.exec(colour)) < 128;
    };
    assert.equal(await isDark(), true);
    await button(page, "Switch between light and dark").click();
    assert.equal(await isDark(), false);
    await page.reload();
    assert.equal(await isDark(), false);
  });

  test("an alarm's link outlives its network", async (t) => {
    const server = await serve(t);
    await (await plant(server)).run("pump");
    await server.call("DELETE", "networks/plant");
    const page = await visit(t, `${server.url}/#/alarms/plant-1`);
    await seeHeading(page, "pump changed closed");
    await page.getByRole("img", { name: "Chart of vibration" }).waitFor();
  });

  test("a link to nothing says so", async (t) => {
    const server = await serve(t);
    await plant(server);
    const page = await visit(t, server.url);
    const problems = {
      "alarms/plant-9": 'There is no alarm "plant-9".',
      "networks/plant/nodes/pmup": 'There is no node "pmup"',
      "networks/plant/sensors/flo%": 'There is no sensor "flo%".',
      elsewhere: "There is no such page.",
    };
    for (const [path, problem] of Object.entries(problems)) {
      await page.goto(`${server.url}/#/${path}`);
      await page.getByText(problem).waitFor();
    }
  });

  test("of 10,000 nodes, the suspect's neighbourhood is drawn and any other can be found", async (t) => {
    const server = await serve(t);
    const ids = [...Array(10_000).keys()];
    const ratio = (/** @type {number[]} */ ...nodes) => ({
      nodes: nodes.map((id) => `n${id}`),
      log_likelihood_ratio: true,
    });
    await server.call("PUT", "networks/line", {
      nodes: Object.fromEntries(ids.map((id) => [`n${id}`, {}])),
      sensors: { own: ratio(5000), ...Object.fromEntries(ids.slice(1).map((id) => [`e${id}`, ratio(id - 1, id)])) },
    });
    await server.call("POST", "networks/line/observations", { readings: { own: 50 } });
    const page = await visit(t, `${server.url}/#/networks/line?show=nodes`);
    await page.getByRole("link", { name: /^n5000: changed/ }).waitFor();
    await page.getByRole("link", { name: /^n5001: watching/ }).waitFor();
    await page.getByText(/Showing \d\d of 10,000 nodes/).waitFor();
    assert.equal(await page.locator("tbody a").first().innerText(), "n5000");
    await page.getByRole("searchbox").fill("n987");
    await page.getByRole("cell", { name: "n987", exact: true }).getByRole("link").click();
    await page.getByRole("link", { name: /^n988: watching/ }).waitFor();
  });

  test("the demo's fault is shown and located", async (t) => {
    const page = await visit(t, (await start(t, ["demo", "--listen", "127.0.0.1:0"])).url);
    await page
      .getByRole("main")
      .getByRole("link", { name: /^pump-a changed/ })
      .click();
    await page.getByRole("img", { name: "Chart of pump-a vibration (mm/s)" }).waitFor();
  });
});
