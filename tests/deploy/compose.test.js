import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { binary, eventually } from "../web/support/server.js";
import { startTopology } from "./topology.js";

const VIEWERS = Number(process.env.VIEWERS ?? 1000);
const STREAM = "/v2/boards/game/mode/current";
const TOP = "/v2/games/game/modes/mode/seasons/current/top";

async function metric(site, name) {
  const text = await (await fetch(`${site}/metrics`)).text();
  return Number(new RegExp(`^grandstand_${name}\\S* (.+)$`, "m").exec(text)?.[1]);
}

for (const proxy of ["nginx", "haproxy"]) {
  describe(`the Compose deployment behind ${proxy}`, () => {
    test("holds a crowd on the right board through a rolling restart", async (t) => {
      const { start, stop, url, redis, signingKey, folder, log } = await startTopology(t, proxy);
      const [streams, file] = [[url("proxy"), url("proxy").replace("http", "ws")], join(folder, "report.json")];
      // One run for each kind of board.
      const [board, writer] =
        proxy === "nginx" ? ["mode", `--signing-key ${signingKey}`] : ["zset", `--redis ${redis} --zset leaderboard`];
      const flags = `--viewers ${VIEWERS} --duration 5m --polls 50 ${writer} --json ${file}`;
      const load = promisify(execFile)(`${binary}-load`, [
        "run",
        ...streams.map((site) => site + STREAM.replace("mode", board)),
        ...flags.split(" "),
      ]);
      load.catch(() => {});
      t.after(() => load.child.kill("SIGKILL"));

      const viewers = (gateway) => metric(url(gateway, 8081), "viewers");
      const allAreHeld = () =>
        eventually("all are held", async () => {
          if (load.child.exitCode !== null) await load;
          return (await viewers("gateway-a")) + (await viewers("gateway-b")) >= VIEWERS + 4;
        });
      await allAreHeld();
      assert.ok(Math.abs((await viewers("gateway-a")) - VIEWERS / 2) < VIEWERS / 10, "the crowd is shared evenly");
      await sleep(2000);
      for (const service of ["gateway-a", "gateway-b", "api-a", "api-b", "publisher-a", "publisher-b"]) {
        assert.deepEqual(await stop(service, "SIGTERM"), [0, null]);
        await start(service);
        await allAreHeld();
      }
      await sleep(2000);
      load.child.kill("SIGINT");
      const { stdout } = await load;
      t.diagnostic(stdout);

      const report = JSON.parse(readFileSync(file, "utf8"));
      assert.deepEqual([report.viewers_held, report.gaps, report.mismatches], [VIEWERS, 0, 0]);
      assert.ok(report.connects > 2 * VIEWERS, "everyone has moved");
      assert.deepEqual(
        Object.keys(report.errors).filter((cause) => !cause.includes("draining")),
        [],
        log(),
      );
    });

    test("caches polls briefly, in each encoding, passes results on, and logs no token", async (t) => {
      const { stop, url, log, signingKey, folder } = await startTopology(t, proxy);
      const get = (path, encoding = "gzip") => fetch(url("proxy") + path, { headers: { "accept-encoding": encoding } });
      const isHit = async (path, encoding) => (await get(path, encoding)).headers.get("x-cache") === "HIT";
      const table = TOP.replace(/top$/, "rows.json");
      await eventually("it is cached", () => isHit(TOP));
      await eventually("a table is cached", async () => (await isHit(table)) && (await isHit(table, "identity")));
      assert.equal((await get(table)).headers.get("content-encoding"), "gzip");
      assert.equal((await get(table, "identity")).headers.get("content-encoding"), null);
      assert.match((await get(table)).headers.get("vary"), /accept-encoding/i);
      for (const path of ["/v2/clock", "/v2/clock"]) assert.equal(await isHit(path), false);
      for (const path of ["/metrics", "/admin/shed"]) assert.equal((await get(path)).status, 404);

      await stop("api-a", "SIGKILL");
      const results = `results ${url("proxy")}/watch/game/mode --signing-key ${signingKey} --fill --players 2000 --batch 1000`;
      assert.match((await promisify(execFile)(`${binary}-load`, results.split(" "))).stdout, /2,000 results/);

      await Promise.all(["gateway-a", "gateway-b"].map((gateway) => stop(gateway, "SIGKILL")));
      assert.ok((await get(`${STREAM}?token=hunter2`)).status >= 502);
      await sleep(6000);
      assert.ok((await get(TOP)).status >= 502, "an old board is not served");
      const logged = proxy === "nginx" ? readFileSync(join(folder, "access.log"), "utf8") + log() : log();
      assert.match(logged, proxy === "nginx" ? /502 \/v2\/boards/ : /gateway-a is DOWN/);
      assert.doesNotMatch(logged, /hunter2/);
    });
  });
}
