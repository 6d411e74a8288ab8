// What a spectator does on the page: search, pin, pick a season, use the keyboard, and read its states.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { launch, openPage, requestsOf, rowsOf, textOf, untilRows, untilText } from "./support/browser.js";
import { fullFrame, startProxy, startScripted } from "./support/proxy.js";
import { ladder, startBoard } from "./support/redis.js";
import { PAGE, eventually, startDemo } from "./support/server.js";

const around = (rank, count) =>
  [-2, -1, 0, 1, 2].map((step) => `${rank + step} p${rank + step} ${10 * (count + 1 - rank - step)}`);

describe("the spectator page", { concurrency: 2 }, () => {
  let browser;
  before(async () => (browser = await launch("chromium")));
  after(() => browser?.close());

  test("shows the podium, shared places, gaps, and marks that fade", async (t) => {
    const { origin, set } = await startBoard(t, { scores: { a: 9.3, b: 7.1, c: 7.1, d: 1 }, board: 'ties = "shared"' });
    const page = await openPage(t, browser, origin + PAGE, (blank) => blank.setViewport({ width: 1200, height: 900 }));
    await untilRows(page, "#podium", ["1 a 9.3", "2 c 7.1", "2 b 7.1"]);
    const cells = (name) =>
      page.$$eval(`#standings .gs-${name}`, (all) =>
        all.map((cell) => (cell.checkVisibility({ visibilityProperty: true }) ? cell.textContent : "")),
      );
    assert.deepEqual(await cells("gap"), ["", "−2.2", "−2.2", "−8.3"]);

    // A paint that a busy machine holds up is not marked, so the move is made until one is.
    await eventually("a gain and a move are marked", async () => {
      set({ d: 1 });
      await untilRows(page, "#podium", ["1 a 9.3", "2 c 7.1", "2 b 7.1"]);
      await eventually(
        "the marks fade",
        async () => [...(await cells("gain")), ...(await cells("move"))].join("") === "",
      );
      set({ d: 8.2 });
      await untilRows(page, "#standings", ["1 a 9.3", "2 d 8.2", "3 c 7.1", "3 b 7.1"]);
      return `${await cells("gain")} ${await cells("move")}` === ",+7.2,, ,2,1,1";
    });
    // The chart takes one sample every three seconds, so the score keeps changing until it has two.
    let score = 8.2;
    await eventually("four lines bend", async () => {
      set({ d: (score = score === 8.2 ? 8.5 : 8.2) });
      return (await page.$$("#race path[d*='C']")).length === 4;
    });
  });

  test("finds names in the top 100 and ids below it, and keeps a pin over a reload", async (t) => {
    const names = { p7: "Zoë Örn", p9: "ZOE", p120: "Zoe far down" };
    const { port } = await startBoard(t, { scores: { ...ladder(160), "a/b?c#d +&": -1 }, names });
    const { origin, streams } = await startProxy(t, port);
    const page = await openPage(t, browser, origin + PAGE);
    const asked = requestsOf(page, /players/);
    const search = async (text) => {
      await page.click("#search", { count: 3 });
      await page.type("#search", `${text}\n`);
    };
    await page.waitForSelector("#standings .gs-row");
    await page.type("#search", " zoe");
    await untilRows(page, "#standings", ["7 Zoë Örn 1,540", "9 ZOE 1,520"]);
    await page.click("#standings .pin");
    await untilText(page, "#pinned .gs-highlight", /Zoë Örn/);

    await search("nobody");
    await untilText(page, "#found .note", /Nobody with this id/);
    await eventually("it stops following an id that nobody has", () => !streams.at(-1).target.includes("nobody"));
    await untilText(page, "#found .note", /Nobody with this id/);
    await search("a/b?c#d +&");
    await untilText(page, "#found .gs-rows", /161.*a\/b\?c#d \+&/);
    // The gateway would refuse a stream that names an id this long.
    await search("é".repeat(129));
    await untilText(page, "#found .note", /Nobody with this id/);
    await search("p150");
    await untilRows(page, "#found", around(150, 160));
    await page.click("#unpin");
    await page.click("#found .gs-highlight .pin");
    await page.reload();
    await untilRows(page, "#pinned", around(150, 160));
    await page.click("#unpin");
    await page.reload();
    await untilText(page, "#pinned .note", /Pin a player/);
    assert.deepEqual(asked, [], "the stream has all these players");
  });

  test("follows a rollover with its pinned player, and offers the old season", async (t) => {
    // The page opens first, so that little is left to do between setting the time of the rollover and seeing the board.
    const page = await openPage(t, browser, "about:blank");
    // If a busy machine shows the page only after the rollover, this starts again with a later one.
    let leadMs = 3000;
    await eventually("the page has shown the first season", async () => {
      const turnMs = Date.now() + (leadMs *= 2);
      const turn = new Date(turnMs).toISOString();
      const board = `seasons = [{ id = "s1", start = 2020-01-01T00:00:00Z, end = ${turn} }, { id = "s2", start = ${turn}, end = 2099-01-01T00:00:00Z }]`;
      const { origin, set } = await startBoard(t, { scores: ladder(160), key: "lb:{season}", board });
      set(ladder(170), "lb:s2");
      await page.goto(`${origin}${PAGE}?pin=p150`);
      const hasFirstSeason = async () => isDeepStrictEqual(await rowsOf(page, "#pinned"), around(150, 160));
      await eventually("the pin shows, or it is too late", async () => (await hasFirstSeason()) || Date.now() > turnMs);
      return Date.now() < turnMs;
    });
    await untilRows(page, "#podium", ["1 p1 1,700", "2 p2 1,690", "3 p3 1,680"]);
    assert.notDeepEqual(await rowsOf(page, "#pinned"), around(150, 160), "the old season's rank is still there");
    await untilRows(page, "#pinned", around(150, 170));

    assert.deepEqual(await page.$$eval("#season option", (all) => all.map(({ text }) => text)), ["s2 (now)", "s1"]);
    await page.select("#season", "s1");
    await untilText(page, "#state", /Final/);
    await page.reload();
    await untilRows(page, "#pinned", around(150, 160));
  });

  test("can be used by keyboard, keeps the focus on a row that moves, and tells a screen reader", async (t) => {
    const { origin, set, redis } = await startBoard(t, { scores: ladder(5) });
    const page = await openPage(t, browser, origin + PAGE);
    await page.waitForSelector("#standings .gs-row");
    await page.focus("#search");
    for (const key of ["Tab", "Tab", "End", "ArrowUp", "Enter"]) await page.keyboard.press(key);
    await untilText(page, "#announcer", /p4 is in place 4/);
    for (const [score, place] of [
      [99, 1],
      [0, 5],
      [98, 1],
    ]) {
      set({ p4: score });
      await untilText(page, `#standings li:nth-child(${place}) .gs-name`, /p4/);
      const { name, pressed } = await page.accessibility.snapshot({ root: await page.$(":focus") });
      assert.deepEqual([name, pressed], ["Pin p4", true]);
    }
    await untilText(page, "#announcer", /p4 is in place 1/);
    assert.equal((await page.$$('#standings [tabindex="0"]')).length, 1);
    redis.send("ZREM", "lb", "p4");
    await page.waitForSelector("[data-player=p1] :focus");
  });

  test("says when the board is empty, frozen or out of reach", async (t) => {
    const demo = await startDemo();
    t.after(demo.stop);
    const proxy = await startScripted(t, demo.port);
    const page = await openPage(t, browser, `${proxy.origin}${PAGE}?transport=sse`);
    await proxy.send(fullFrame([]));
    await untilText(page, "#notice", /No scores yet/);
    await proxy.send(fullFrame([{ player_id: "a", score: 1 }], { state: "frozen" }));
    await untilText(page, "#banner", /frozen/);
    assert.deepEqual([await textOf(page, "#state"), await textOf(page, "#notice")], ["Frozen", ""]);
    proxy.streams[0].cut();
    await untilText(page, "#state", /Reconnecting/);
    assert.deepEqual(await rowsOf(page), ["1 a 1"]);
  });

  test("the list of boards leaves out an unlisted one, which can still be watched", async (t) => {
    const { origin } = await startBoard(t, {
      scores: { a: 1 },
      board: 'unlisted = true\n[[board]]\nid = "a/b"\nzset = "x"\ntitle = "<i>Open</i>"',
    });
    const page = await openPage(t, browser, origin);
    await page.waitForSelector("#boards a");
    assert.deepEqual(await page.$$eval("#boards .watch", (links) => links.map((link) => link.textContent)), [
      "<i>Open</i>",
    ]);
    await page.goto(origin + PAGE);
    await untilRows(page, "#standings", ["1 a 1"]);
    for (const path of ["/demo/", "/demo/controls", "/demo/controls.js"])
      assert.equal((await fetch(origin + path)).status, 404);
  });

  test("the demo's switches stop publishers, shed reads and restart the gateway", async (t) => {
    const demo = await startDemo({ tick: "300ms" });
    t.after(demo.stop);
    const room = await openPage(t, browser, `${demo.origin}/demo/`, (blank) =>
      blank.setViewport({ width: 1400, height: 900 }),
    );
    const page = await (await room.$("iframe")).contentFrame();
    const asked = requestsOf(room, /players/);
    const flip = async (id, to) => {
      await room.click(id);
      await room.waitForSelector(`${id}[aria-checked=${to}]`);
    };
    const movesOn = (since = Date.now()) => page.waitForFunction((ms) => document.body.dataset.version > ms, {}, since);
    await untilText(room, "#gateway-state", /watching/);

    await flip("#publisher-a", false);
    await movesOn();
    await flip("#publisher-b", false);
    await untilText(page, "#state", /Not updating/);
    assert.equal((await rowsOf(page)).length, 100);
    await flip("#publisher-a", true);
    await untilText(page, "#state", /Live/);

    await page.waitForSelector("#pinned .gs-highlight");
    await flip("#shedding", true);
    await untilText(page, "#pinned .note", /taking a break/);
    // The badge may change back before the test looks at it.
    await page.evaluate(() => {
      const note = () => (window.hasReconnected ||= document.body.dataset.state === "reconnecting");
      new MutationObserver(note).observe(document.body, { attributes: true });
    });
    await room.click("#restart");
    await page.waitForFunction("window.hasReconnected");
    await movesOn();
    await untilText(page, "#pinned .note", /taking a break/);
    await flip("#shedding", false);
    await page.waitForSelector("#pinned .gs-highlight");
    assert.deepEqual(asked, []);
  });
});
