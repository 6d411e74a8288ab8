// A test that fails half-way can skip a clean-up, and whatever it left running would hold the test run for ever.

import { spawn } from "node:child_process";

const LONGEST_FILE_MINUTES = 6;
const running = new Set();

/** Like `spawn`, but the child ends with this process. */
export function spawnOwned(program, flags, options) {
  const child = spawn(program, flags, options);
  if (child.pid) running.add(options.detached ? -child.pid : child.pid);
  return child.on("exit", () => running.delete(options.detached ? -child.pid : child.pid));
}

process.on("exit", () => running.forEach((pid) => process.kill(pid, "SIGKILL")));

if (process.argv[1]?.endsWith(".test.js")) {
  setTimeout(() => {
    console.error(`${process.argv[1]} has not ended after ${LONGEST_FILE_MINUTES} minutes`);
    process.exit(1);
  }, LONGEST_FILE_MINUTES * 60_000).unref();
}
