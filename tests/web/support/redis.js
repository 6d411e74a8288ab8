import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { spawnOwned } from "./children.js";
import { binary, eventually, startGrandstand } from "./server.js";

// These ports are below those that the kernel hands out, so that a restarted server finds its own still free.
const FIRST_PORT = 30_000;
const LAST_PORT = 32_700;
const BLOCK_SIZE = 50;
const unusedPorts = [];

/** Resolves to a server that listens on the port, or to null if the port is taken. */
function tryToListen(port) {
  const server = createServer().listen(port, "127.0.0.1");
  return once(server, "listening").then(
    () => server,
    () => null,
  );
}

/** Claims a block of ports against other test programs, by listening on its first port until this program exits. */
async function claimPorts() {
  for (let first = FIRST_PORT; first < LAST_PORT; first += BLOCK_SIZE) {
    const claim = await tryToListen(first);
    if (!claim) continue;
    claim.unref();
    for (let port = first + 1; port < first + BLOCK_SIZE; port++) unusedPorts.push(port);
    return;
  }
  throw new Error("other test programs have claimed all ports");
}

/** Resolves to a port that no other test is given. */
export async function freePort() {
  for (;;) {
    if (unusedPorts.length === 0) await claimPorts();
    const port = unusedPorts.shift();
    const probe = await tryToListen(port);
    if (probe) return once(probe.close(), "close").then(() => port);
  }
}

export async function startServer(t, port, program, ...flags) {
  const child = spawnOwned(program, flags, { stdio: "ignore" });
  t.after(() => child.kill("SIGKILL"));
  return eventually(`${program} listens`, () => {
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    t.after(() => socket.destroy());
    return once(socket, "connect").then(
      () => socket,
      () => null,
    );
  });
}

export function temporaryFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "grandstand-"));
  chmodSync(folder, 0o755);
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Resolves to its `url`, and `send`, which gives it a command and does not wait for the answer. */
export async function startRedis(t) {
  const port = await freePort();
  const socket = await startServer(t, port, "redis-server", "--port", port, "--bind", "127.0.0.1", "--save", "");
  socket.setNoDelay(true).resume();
  const bulk = (word) => `$${Buffer.byteLength(String(word))}\r\n${word}\r\n`;
  return {
    url: `redis://127.0.0.1:${port}`,
    send: (...words) => socket.write(`*${words.length}\r\n${words.map(bulk).join("")}`),
  };
}

/** `count` players from `p1` down, ten points apart. */
export const ladder = (count) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`p${at + 1}`, 10 * (count - at)]));

/**
 * A real server for `demo/finals`, whose scores the test sets. `board` and `settings` are more lines of its file.
 * `serve()` starts it again on the same port.
 */
export async function startBoard(
  t,
  { scores = {}, names = {}, board = "", settings = "", tick = "50ms", key = "lb" } = {},
) {
  const [redis, file, port] = [await startRedis(t), join(temporaryFolder(t), "grandstand.toml"), await freePort()];
  const set = (changes, into = key) => {
    if (Object.keys(changes).length > 0)
      redis.send("ZADD", into, ...Object.entries(changes).flatMap(([id, score]) => [score, id]));
  };
  set(scores, key.replace("{season}", "s1"));
  for (const [id, name] of Object.entries(names)) redis.send("HSET", "names", id, name);
  const definition = `[[board]]\nid = "demo/finals"\ntitle = "Test Final"\nzset = "${key}"\nnames = "names"\n${board}`;
  writeFileSync(file, `redis = "${redis.url}"\ntick = "${tick}"\n${settings}\n${definition}`);
  const serve = async () => {
    const server = await startGrandstand(["serve", "--config", file, "--listen", `127.0.0.1:${port}`]);
    t.after(server.stop);
    return server;
  };
  return { ...(await serve()), serve, set, redis };
}

/** Gives each of `count` players a new score and a new rank. */
export function shuffled(count, round) {
  const stride = [37, 43, 59, 71, 83][round % 5];
  return Object.fromEntries(
    Array.from({ length: count }, (_, at) => [`p${at + 1}`, 1000 * round + (((at + round) * stride) % count)]),
  );
}

const ADMIN_TOKEN = "an-admin-token-that-is-long-enough-to-pass";

/** A real board, with `shed(level)`. */
export async function startSheddingBoard(t, options) {
  const admin = `127.0.0.1:${await freePort()}`;
  const board = await startBoard(t, {
    ...options,
    settings: `admin_listen = "${admin}"\nadmin_token = "${ADMIN_TOKEN}"`,
  });
  const headers = { authorization: `Bearer ${ADMIN_TOKEN}` };
  const shed = async (level) => {
    const response = await fetch(`http://${admin}/admin/shed`, {
      method: "PUT",
      headers,
      body: JSON.stringify({ level }),
    });
    assert.equal((await response.json()).level, level);
  };
  return { ...board, shed };
}

/** A real board of results, with 900 players from `p1` down. Only the best 100 have exact ranks. */
export async function startTieredBoard(t) {
  const folder = temporaryFolder(t);
  const keys = '[signing_keys]\nk = "a-signing-secret-that-is-long-enough-too"';
  const board = '[[board]]\nid = "demo/finals"\nexact_top = 100';
  writeFileSync(
    join(folder, "board.toml"),
    `tick = "100ms"\nlisten = "127.0.0.1:${await freePort()}"\n${keys}\n${board}`,
  );
  const server = await startGrandstand(["serve", "--config", join(folder, "board.toml")]);
  t.after(server.stop);
  const rows = Array.from({ length: 900 }, (_, at) => `p${at + 1},${900 - at}`);
  writeFileSync(join(folder, "all.csv"), ["player_id,score", ...rows].join("\n"));
  execFileSync(binary, ["submit", "--config", "board.toml", "--board", "demo/finals", "all.csv"], { cwd: folder });
  return server;
}
