// A single process forgets its history when it restarts, so for a while it has no board to give a delayed viewer.

import assert from "node:assert/strict";
import { test } from "node:test";
import { BoardStream } from "../../web/client.js";
import { launch, openPage, rowsOf, startEmbedding, untilRows } from "./support/browser.js";
import { ladder, startBoard } from "./support/redis.js";
import { OVERLAY, PAGE, STREAM, eventually } from "./support/server.js";

const DELAY = 5;

test("the client, the page, an overlay and the element keep a delayed board over a restart, marked stale", async (t) => {
  const [board, browser] = [await startBoard(t, { scores: ladder(2) }), await launch("chromium")];
  t.after(() => browser.close());
  const stream = new BoardStream(`${board.origin}${STREAM}?delay=${DELAY}`, { longestWaitMs: 500 });
  t.after(() => stream.close());
  const screens = [];
  for (const [url, list] of [
    [`${board.origin}${PAGE}?delay=${DELAY}`, "#standings"],
    [`${board.origin}${OVERLAY}?delay=${DELAY}`, ".gs-standings"],
    [await startEmbedding(t, board.origin, `delay="${DELAY}"`), "grandstand-board >>>"],
  ])
    screens.push({ page: await openPage(t, browser, url), list });
  const rows = ["1 p1 20", "2 p2 10"];
  for (const { page, list } of screens) await untilRows(page, list, rows);
  await eventually("the client has the board", () => stream.board?.entries.length === 2);
  await board.stop();
  const boards = [];
  stream.on("board", ({ board: { state, entries } }) => boards.push(`${state} ${entries.map((row) => row.score)}`));

  const notYetStale = new Set(screens);
  const allWereStale = async () => {
    for (const screen of notYetStale) {
      const { page, list } = screen;
      const root = list.endsWith(">>>") ? list : "";
      if (!(await page.$(`${root} [data-state=stale]`.trim()))) continue;
      assert.deepEqual(await rowsOf(page, list), rows);
      notYetStale.delete(screen);
    }
    return notYetStale.size === 0 && boards.length > 0;
  };
  // On a busy machine a screen can miss the gap. The scores stay the same, so the restart can then be repeated.
  await eventually("each has been marked stale during a gap", async () => {
    board.redis.send("FLUSHALL");
    board.set(ladder(2));
    const gapEndsAt = Date.now() + DELAY * 1000;
    const server = await board.serve();
    // A client that has backed off for longer than the delay would miss the gap, so all are told to try now.
    for (const { page } of screens) await page.evaluate(() => dispatchEvent(new Event("online")));
    await eventually("the gap is seen or over", async () => (await allWereStale()) || Date.now() > gapEndsAt);
    if (await allWereStale()) return true;
    await server.stop();
    return false;
  });

  board.set({ late: 1 }, "next");
  board.redis.send("RENAME", "next", "lb");
  for (const { page, list } of screens) await untilRows(page, list, ["1 late 1"]);
  await eventually("the client has the new board", () => boards.includes("live 1"));
  assert.equal(boards[0], "stale 20,10");
  assert.ok(
    boards.every((text) => /\d$/.test(text)),
    `a board was empty: ${boards}`,
  );
});
