import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import { launch, openPage, textOf, untilRows, untilText } from "./support/browser.js";
import { freePort, temporaryFolder } from "./support/redis.js";
import { control, eventually, startDemo, startGrandstand } from "./support/server.js";

const [TOKEN, SECRET] = ["an-admin-token-that-is-long-enough-to-pass", "a-signing-secret-that-is-long-enough-too"];

/** Waits for the control, and tries again if it is drawn anew meanwhile. */
const press = (page, selector) => page.locator(selector).click();
const labelled = (within, start) => `${within} button[aria-label^="${start}"]`;

async function confirm(page) {
  await press(page, "#question[open] #yes");
  await page.waitForSelector("#question:not([open])");
}

async function assertAccessible(page) {
  await page.evaluate(axe.source);
  const { violations, passes } = await page.evaluate(() => window.axe.run());
  assert.ok(passes.length > 5);
  const grave = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  assert.deepEqual(
    grave.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
    [],
  );
}

test("an organiser runs a final", async (t) => {
  const [folder, admin, browser] = [temporaryFolder(t), `127.0.0.1:${await freePort()}`, await launch("chromium")];
  const settings = `listen = "127.0.0.1:0"\nadmin_listen = "${admin}"\ntick = "100ms"\nadmin_token = "${TOKEN}"\ntoken_secret = "${SECRET}"
    [signing_keys]\nk = "${SECRET}"\n[[board]]\nid = "demo/finals"\nkeep = "sum"\nreview = { score_limit = 500 }`;
  writeFileSync(join(folder, "grandstand.toml"), settings);
  const server = await startGrandstand(["serve", "--config", join(folder, "grandstand.toml")]);
  t.after(() => Promise.all([browser.close(), server.stop()]));
  const send = async (match_id, scores, ended_at) => {
    const path = "/v2/games/demo/modes/finals/scores/batch";
    const results = Object.entries(scores).map(([name, score]) => ({
      match_id,
      player_id: name,
      score,
      ended_at,
      signed_at: new Date(),
    }));
    const body = JSON.stringify(results);
    const signature = `kid=k;hmac-sha256=${createHmac("sha256", SECRET).update(`${path}\n${body}`).digest("hex")}`;
    assert.ok(
      (await fetch(server.origin + path, { method: "POST", body, headers: { "x-result-signature": signature } })).ok,
    );
  };
  await send("m1", { Orca: 30, Kite: 20, "<b>Wren": 10, Lynx: 900 });
  const [viewer, desk] = [
    await openPage(t, browser, `${server.origin}/watch/demo/finals`),
    await openPage(t, browser, `http://${admin}/`),
  ];
  await desk.setViewport({ width: 1300, height: 1500 });
  const shows = (text) =>
    untilRows(
      viewer,
      "#standings",
      text.split(", ").map((row, at) => `${at + 1} ${row}`),
    );

  await t.test("only the right token opens it", async () => {
    await desk.locator("[name=token]").fill("wrong");
    await press(desk, "#sign-in button");
    await untilText(desk, "#refusal", /not this server's/);
    await desk.locator("[name=token]").fill(TOKEN);
    await press(desk, "#sign-in button");
    await untilText(desk, "#verdict", /All is well/);
    await untilText(desk, "#viewers", /^1$/);
  });

  await t.test("a page of another origin gets nothing, even with the token", async () => {
    const attempt = (url, token) =>
      fetch(url, { method: "POST", headers: { authorization: `Bearer ${token}` }, body: '{"action":"clear"}' }).then(
        () => "answered",
        () => "blocked",
      );
    assert.equal(await viewer.evaluate(attempt, `http://${admin}/admin/boards/demo/finals/rulings`, TOKEN), "blocked");
  });

  await t.test("an approved result appears, and a ban, which asks first, removes its row", async () => {
    await shows("Orca 30, Kite 20, <b>Wren 10");
    await press(desk, labelled("#review", "Approve"));
    await shows("Lynx 900, Orca 30, Kite 20, <b>Wren 10");
    await untilText(desk, "#truth tr", /Lynx/);
    await press(desk, labelled("#truth", "Ban"));
    await desk.waitForSelector("#question[open]");
    await desk.keyboard.press("Enter");
    await desk.waitForSelector("#question:not([open])");
    await press(desk, labelled("#truth", "Ban"));
    await desk.locator("#question[open] [name=note]").fill("wall hack");
    assert.doesNotMatch(await textOf(desk, "#log"), /ban/);
    await assertAccessible(desk);
    await confirm(desk);
    await shows("Orca 30, Kite 20, <b>Wren 10");
    await untilText(desk, "#log li", /ban Lynx.*wall hack/);
  });

  await t.test("a freeze shows the organiser the truth, and a reveal ends on it", async () => {
    await desk.locator("#freeze").click({ count: 2, delay: 200 });
    await viewer.waitForSelector("[data-state=frozen]");
    await send("m2", { Orca: 5, Kite: 20, "<b>Wren": 40 });
    await untilText(desk, "#truth tr", /<b>Wren50#3/);
    await shows("Orca 30, Kite 20, <b>Wren 10");
    for (const value of ["dark", "light"]) {
      await desk.evaluate((theme) => (document.documentElement.dataset.theme = theme), value);
      await desk.waitForFunction(() => document.getAnimations().length === 0);
      await assertAccessible(desk);
    }
    await press(desk, "#step");
    await shows("<b>Wren 50, Orca 30, Kite 20");
    await press(desk, "#reveal");
    await confirm(desk);
    await shows("<b>Wren 50, Kite 40, Orca 35");
    await viewer.waitForSelector("[data-state=live]");
  });

  await t.test("a score is entered and corrected, and a sheet is imported after its preview", async () => {
    await desk.locator("#enter [name=player]").fill("Hare");
    await desk.locator("#enter [name=score]").fill("1,200");
    await press(desk, "#enter button");
    await shows("Hare 1,200, <b>Wren 50, Kite 40, Orca 35");
    await untilText(desk, "#truth tr", /Hare/);
    await press(desk, labelled("#truth", "Results"));
    await press(desk, labelled("#results", "Correct"));
    await desk.locator("#question[open] [name=score]").fill("12");
    await confirm(desk);
    await shows("<b>Wren 50, Kite 40, Orca 35, Hare 12");
    await press(desk, "#player [autofocus]");

    writeFileSync(join(folder, "sheet.csv"), "\uFEFFMatch ID;Player ID;Score;Notes\r\nm1;Orca;31\r\nm1;Newt;7\r\n");
    await (await desk.$("#import [name=file]")).uploadFile(join(folder, "sheet.csv"));
    await desk.select("#import [name=action]", "replace");
    await press(desk, "#import button");
    await untilText(desk, "#question-body", /1 added, 1 corrected, 7 voided.*Orca30 → 31.*Notes/);
    await shows("<b>Wren 50, Kite 40, Orca 35, Hare 12");
    await confirm(desk);
    await shows("Orca 31, Newt 7");
  });

  await t.test(
    "an overlay's link gets in while newcomers are turned away, and the season is finished",
    async (step) => {
      await press(desk, "#shed [value='2']");
      await confirm(desk);
      await untilText(desk, "#verdict", /level 2/);
      await press(desk, "#overlay button");
      const link = await eventually("there is a link", () => desk.$eval("#link", (field) => field.value));
      await (await openPage(step, browser, link)).waitForSelector(".gs-row");
      await press(desk, "#finish");
      await confirm(desk);
      await viewer.waitForSelector("[data-state=final]");
      await untilText(desk, "#certificate", /provisional/);
    },
  );

  await t.test("a season that was finished in error is reopened, and counts a result that came late", async () => {
    const buttons = () =>
      desk.$$eval("#finish, #reopen", (all) => all.filter((one) => one.checkVisibility()).map(({ id }) => id));
    // This match ended before the season did, so its result waits for review.
    await send("m3", { Newt: 50 }, new Date(Date.now() - 120_000));
    await untilText(desk, "#review", /Newt/);
    assert.deepEqual(await buttons(), ["reopen"]);
    await press(desk, "#reopen");
    await desk.waitForSelector("#question[open]");
    await untilText(desk, "#question", /Reopen the season all\?/);
    await assertAccessible(desk);
    await shows("Orca 31, Newt 7");
    await confirm(desk);
    await viewer.waitForSelector("[data-state=live]");
    await shows("Newt 57, Orca 31");
    await untilText(desk, "#log li", /reopen/);
    await untilText(desk, "#certificate", /^$/);
    assert.deepEqual(await buttons(), ["finish"]);
    await send("m4", { Orca: 30 });
    await shows("Orca 61, Newt 57");
  });
});

test("the demo's link opens its console, which notices the loss of each publisher", async (t) => {
  const [demo, browser] = [await startDemo({ tick: "200ms" }), await launch("chromium")];
  t.after(() => Promise.all([browser.close(), demo.stop()]));
  const desk = await openPage(
    t,
    browser,
    await eventually("it is printed", () => /console: (\S+)\n/.exec(demo.printed())?.[1]),
  );
  await untilText(desk, "#review", /Over the limit/);
  assert.equal(new URL(desk.url()).hash, "#demo/open");
  await control(demo, { publishers: [true, false] });
  await untilText(desk, "#workers", /Publisher B.*Silent/);
  await control(demo, { publishers: [false, false] });
  await untilText(desk, "#verdict", /3 boards are not updating/);
});
