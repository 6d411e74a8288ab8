import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { launch, openPage, rowsOf, untilText } from "./support/browser.js";
import { startProxy } from "./support/proxy.js";
import { PAGE, eventually, recordTruth, startDemo } from "./support/server.js";

function readPage() {
  const rows = [...document.querySelectorAll("#standings .gs-row")].map((row) =>
    [".gs-place", ".gs-name", ".gs-score"].map((cell) => row.querySelector(cell).textContent),
  );
  const { version, transport } = document.body.dataset;
  return { rows, transport, version: Number(version), state: document.querySelector("#state").textContent };
}

for (const name of ["chromium", "firefox"]) {
  describe(name, () => {
    let browser, demo;
    before(async () => {
      demo = await startDemo();
      browser = await launch(name);
    });
    after(() => Promise.all([browser?.close(), demo.stop()]));

    for (const transport of ["websocket", "sse"]) {
      for (const compress of ["on", "off"]) {
        test(`the page shows the true board over ${transport}, compression ${compress}`, async (t) => {
          const truth = await recordTruth(demo.origin);
          t.after(truth.stop);
          const proxy = await startProxy(t, demo.port);
          const page = await openPage(t, browser, `${proxy.origin}${PAGE}?transport=${transport}&compress=${compress}`);

          // Long enough to reach the deepest compression.
          const first = await eventually("a board shows", async () => (await page.evaluate(readPage)).version);
          const shown = await eventually("100 ticks have passed", async () => {
            const now = await page.evaluate(readPage);
            return now.version > first + 5000 && now.state === "Live" && truth.boards.has(now.version) && now;
          });
          const rows = truth.boards
            .get(shown.version)
            .map((row) => [`${row.rank}`, row.name, row.score.toLocaleString("en-US")]);
          assert.deepEqual([shown.transport, shown.rows.length, shown.rows], [transport, 100, rows]);
          assert.equal(proxy.streams.length, 1, "the page had to reconnect");
          assert.equal(/permessage-deflate|gzip/.test(proxy.streams[0].head), compress === "on");
        });
      }
    }

    test("the list of boards leads to the page, which names a wrong query", async (t) => {
      const page = await openPage(t, browser, demo.origin);
      const link = await (await page.waitForSelector("#boards a")).evaluate((anchor) => anchor.href);
      await page.goto(`${link}?utm_source=chat&dealy=30`);
      await untilText(page, "#notice", /unknown query parameter "dealy"/);
      await page.goto(`${link}?season=spring`);
      await untilText(page, "#notice", /has no season spring/);
      assert.deepEqual(await rowsOf(page), []);
    });
  });
}
