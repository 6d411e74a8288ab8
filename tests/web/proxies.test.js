import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { connect } from "node:net";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launch, openPage } from "./support/browser.js";
import { listen, startFleet } from "./support/fleet.js";
import { STREAM, eventually } from "./support/server.js";

const cpuTicks = (pid) =>
  readFileSync(`/proc/${pid}/stat`, "utf8")
    .split(" ")
    .slice(13, 15)
    .reduce((a, b) => +a + +b);

describe("behind a real proxy", () => {
  let browser;
  before(async () => (browser = await launch("chromium")));
  after(() => browser?.close());

  /** Starts `count` of our clients in a page. The result waits until all are on a board from after its call. */
  async function openClients(t, origin, count, options) {
    const page = await openPage(t, browser, `${origin}/healthz`);
    await page.evaluate(
      async (path, length, settings) => {
        const { BoardStream } = await import("/client.js");
        window.crowd = Array.from({ length }, () => new BoardStream(path, settings));
      },
      STREAM,
      count,
      options,
    );
    const areCurrent = (since) =>
      window.crowd.every(({ connection, board }) => connection === "open" && board.version > since);
    return (since = Date.now()) => eventually("all clients are current", () => page.evaluate(areCurrent, since));
  }

  for (const proxy of ["nginx", "haproxy"]) {
    describe(proxy, { concurrency: 2 }, () => {
      test("each SSE frame arrives within its tick, with nothing configured for it", async (t) => {
        const { origin } = await startFleet(t, proxy, { isStock: true });
        const streams = [listen(t, origin), listen(t, origin, { "accept-encoding": "gzip" })];
        await eventually("five ticks pass", () => streams.every((frames) => frames.length > 5));
        for (const frame of streams.flatMap((frames) => frames.slice(1))) assert.ok(frame.at - frame.version < 1000);
        // Through a stock nginx no WebSocket gets through, and the client must find that out by itself.
        await (
          await openClients(t, origin, 1)
        )();
      });

      test("a rolling restart spreads its closes and retries, and everyone returns", async (t) => {
        const settings = 'drain_delay = "1s"\ndrain_window = "3s"';
        const { origin, gateways, startGateway } = await startFleet(t, proxy, { gateways: 2, settings });
        const allAreCurrent = await openClients(t, origin, 20);
        const streams = Array.from({ length: 200 }, () => listen(t, origin));
        await eventually("all are connected", () => streams.every((frames) => frames.length > 0));
        await allAreCurrent();

        for (const gateway of gateways) {
          gateway.child.kill("SIGTERM");
          assert.deepEqual(await gateway.exited, [0, null]);
          await startGateway(gateway.port);
          await allAreCurrent();
        }
        const byes = streams.map((frames) => frames.at(-1));
        assert.ok(byes.every((bye) => bye.reason === "draining"));
        const returns = byes.map((bye) => bye.at + bye.retry_ms).sort((a, b) => a - b);
        const busiestSecond = Math.max(
          ...returns.map((from) => returns.filter((at) => at >= from && at < from + 1000).length),
        );
        assert.ok(busiestSecond < 70, `${busiestSecond} of 200 would return in one second`);
      });

      test("a plain EventSource returns after being turned away, and our client after a 502", async (t) => {
        const { origin, gateways, startGateway } = await startFleet(t, proxy, { settings: "[limits]\nviewers = 3" });
        const allAreCurrent = await openClients(t, origin, 1, { transport: "sse" });
        await allAreCurrent();
        const occupants = [listen(t, origin), listen(t, origin)];
        await eventually("the gateway is full", () => occupants.every((frames) => frames[0]?.type === "full"));

        const page = await openPage(t, browser, `${origin}/healthz`);
        await page.evaluate((path) => {
          window.types = [];
          window.source = new EventSource(path);
          window.source.onmessage = (event) => window.types.push(JSON.parse(event.data).type);
        }, STREAM);
        await eventually("it is turned away", () => page.evaluate(() => window.types[0] === "bye"));
        occupants.forEach((frames) => frames.close());
        await eventually("it returns", () => page.evaluate(() => window.types.includes("full")));
        await page.evaluate(() => window.source.close());

        await gateways[0].stop();
        await sleep(3000);
        assert.ok([502, 503].includes((await fetch(origin + STREAM)).status));
        await startGateway(gateways[0].port);
        await allAreCurrent();
      });

      test("with few descriptors, the crowd and idle sockets leave room for probes and Redis", async (t) => {
        const { origin, gateways } = await startFleet(t, proxy, { openFiles: 256 });
        const { pid } = gateways[0].child;
        const streams = [];
        while (streams.length < 200) {
          streams.push(listen(t, origin));
          await eventually("it is answered", () => streams.at(-1).length > 0);
        }
        assert.equal(streams.filter((frames) => frames[0].type === "full").length, 128);
        const idle = Array.from({ length: 400 }, () => connect(gateways[0].port, "127.0.0.1").on("error", () => {}));
        t.after(() => idle.forEach((socket) => socket.destroy()));
        await eventually(
          "the oldest idle sockets make way",
          () => idle.filter((socket) => socket.resume().closed).length >= 300,
        );

        const [framesBefore, cpuBefore] = [streams[0].length, cpuTicks(pid)];
        assert.ok(readdirSync(`/proc/${pid}/fd`).length < 256 - 8);
        assert.equal((await fetch(`${origin}/readyz`)).status, 200);
        await eventually("two ticks pass", () => streams[0].length >= framesBefore + 3);
        assert.ok(cpuTicks(pid) - cpuBefore < 60, "the gateway is spinning");
      });
    });
  }
});
