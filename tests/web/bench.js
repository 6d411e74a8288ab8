// Measures what the page and the overlay cost a viewer: `npm run bench`. Not a test, since times depend on the machine.

import { setTimeout as sleep } from "node:timers/promises";
import { launch, openPage } from "./support/browser.js";
import { startProxy } from "./support/proxy.js";
import { shuffled, startBoard } from "./support/redis.js";
import { OVERLAY, PAGE } from "./support/server.js";

const [WARM_UP, UPDATES] = [5, 20];
const SCREENS = [
  ["page, 1920x1080", PAGE, 1920, 1080],
  ["page, phone", PAGE, 390, 844],
  ["page, all 100 rows in sight", PAGE, 1400, 6000],
  ["overlay, tower of 10", OVERLAY, 1920, 1080],
  ["overlay, full screen of 100", `${OVERLAY}?layout=full&rows=100`, 1920, 1080],
];

const cleanups = [];
const run = { after: (cleanup) => cleanups.unshift(cleanup) };
const word = () => Math.random().toString(36).slice(2, 11);
const profile = (id) => [id, JSON.stringify({ name: word(), team: word(), country: word().slice(0, 2) })];

try {
  let round = 1;
  const board = await startBoard(run, {
    scores: shuffled(100, round),
    names: Object.fromEntries(Object.keys(shuffled(100, 1)).map(profile)),
    tick: "1s",
  });
  const browser = await launch("chromium");
  run.after(() => browser.close());
  const game = setInterval(() => board.set(shuffled(100, ++round)), 1000);
  run.after(() => clearInterval(game));

  const results = {};
  for (const [name, path, width, height] of SCREENS) {
    const proxy = await startProxy(run, board.port);
    const page = await openPage(run, browser, proxy.origin + path, (blank) => blank.setViewport({ width, height }));
    await page.waitForSelector(".gs-row");
    // This waits for all that the first board asks for, which is more than its paint does.
    await page.evaluate(() => document.fonts.ready);
    await sleep(200);
    const kilobytes = proxy.bytesReceived / 1000;

    const version = () => page.$eval("[data-version]", (element) => Number(element.dataset.version));
    await sleep(WARM_UP * 1000);
    const [from, before] = [await version(), await page.metrics()];
    await sleep(UPDATES * 1000);
    const [after, to] = [await page.metrics(), await version()];
    const perUpdate = (metric) => Number((((after[metric] - before[metric]) * 1e6) / (to - from)).toFixed(2));
    results[name] = {
      "KB to the first board": kilobytes,
      "ms of script": perUpdate("ScriptDuration"),
      "ms of style": perUpdate("RecalcStyleDuration"),
      "ms of layout": perUpdate("LayoutDuration"),
    };
    await page.goto("about:blank");
  }
  console.table(results);
} finally {
  for (const cleanup of cleanups) await cleanup();
}
