import { once } from "node:events";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { spawnOwned } from "./children.js";

export const STREAM = "/v2/boards/demo/finals/current";
export const OVERLAY = "/overlay/demo/finals";
export const PAGE = "/watch/demo/finals";
export const TOP = "/v2/games/demo/modes/finals/seasons/current/top";

// Absolute, since some tests run it in another folder.
export const binary = resolve(
  process.env.GRANDSTAND_BINARY ?? fileURLToPath(new URL("../../../target/debug/grandstand", import.meta.url)),
);

/** Starts the real demo. */
export function startDemo({ tick = "50ms", port = 0 } = {}) {
  return startGrandstand(["demo", "--listen", `127.0.0.1:${port}`, "--tick", tick]);
}

/** Resolves once it has printed the link of its board. */
export async function startGrandstand(flags, { openFiles } = {}) {
  const limited = openFiles ? ["sh", "-c", `ulimit -n ${openFiles} && exec "$0" "$@"`] : [];
  const [program, ...rest] = [...limited, binary, ...flags];
  const child = spawnOwned(program, rest, {
    stdio: ["ignore", "pipe", "inherit"],
    env: { ...process.env, GRANDSTAND_LOG: "error" },
  });
  const exited = once(child, "exit");
  let printed = "";
  child.stdout.on("data", (text) => (printed += text));
  for await (const line of createInterface(child.stdout)) {
    if (!line.includes(PAGE)) continue;
    setImmediate(() => child.stdout.resume());
    const url = new URL(line.split(/\s+/).at(-1));
    return {
      origin: url.origin,
      port: Number(url.port),
      printed: () => printed,
      child,
      exited,
      stop: () => (child.kill("SIGKILL"), exited),
    };
  }
  throw new Error("grandstand printed no link");
}

/** Resolves to the first truthy value of `check`. */
export async function eventually(what, check) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(20)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`timed out waiting until ${typeof what === "function" ? what() : what}`);
}

/** Collects the server's own rows for each version, from a stream with no diffs and no compression. */
export async function recordTruth(origin) {
  const boards = new Map();
  const request = new AbortController();
  const response = await fetch(`${origin}${STREAM}?frames=full&compress=off`, { signal: request.signal });
  (async () => {
    let text = "";
    for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
      const lines = (text + chunk).split("\n");
      text = lines.pop();
      for (const frame of framesIn(lines)) if (frame.entries) boards.set(frame.version, frame.entries);
    }
  })().catch(() => {});
  return { boards, stop: () => request.abort() };
}

/** Works one of the demo's switches. */
export async function control(demo, order) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(order) };
  return (await fetch(`${demo.origin}/demo/controls`, request)).json();
}

export function framesIn(lines) {
  return lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
}
