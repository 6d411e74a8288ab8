import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { temporaryFolder } from "../web/support/redis.js";
import { PAGE, binary, startGrandstand } from "../web/support/server.js";

test("the load tester's check passes a board that has its results, and fails one that counts them twice", async (t) => {
  const [file, secret] = [join(temporaryFolder(t), "grandstand.toml"), "a-signing-secret-that-is-long-enough-too"];
  const board = '[[board]]\nid = "demo/finals"\nkeep = "sum"\nexact_top = 100';
  writeFileSync(file, `listen = "127.0.0.1:0"\n[signing_keys]\nk = "${secret}"\n${board}`);
  const { origin, stop } = await startGrandstand(["serve", "--config", file]);
  t.after(stop);
  const flags = `results ${origin + PAGE} --signing-key k=${secret} --fill --players 3000 --batch 500 --scores tied --check ${origin + PAGE}`;
  const fill = () => promisify(execFile)(`${binary}-load`, flags.split(" "));
  assert.match((await fill()).stdout, /checked +3,000 of 3,000 players\s+2,900 had an estimate/);
  await assert.rejects(fill(), /acknowledged results add up to|more than was sent/);
});
