import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import puppeteer from "puppeteer-core";

const PROGRAMS = { chromium: ["chromium", "chromium-browser", "google-chrome"], firefox: ["firefox-esr", "firefox"] };
const CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-component-update"];

/** Starts the system's own Chromium or Firefox. */
export function launch(name) {
  const candidates = PROGRAMS[name].flatMap((program) =>
    process.env.PATH.split(delimiter).map((folder) => join(folder, program)),
  );
  const executablePath = candidates.find(existsSync);
  if (!executablePath) throw new Error(`${name} is not on the PATH`);
  if (name === "firefox") return puppeteer.launch({ browser: "firefox", executablePath, timeout: 120_000 });
  const asRoot = process.getuid?.() === 0 ? ["--no-sandbox"] : [];
  return puppeteer.launch({ executablePath, args: [...CHROMIUM_FLAGS, ...asRoot], timeout: 120_000 });
}

/** A page in a window of its own, so that it counts as visible. It is closed, and must have had no error, after `t`. */
export async function openPage(t, browser, url) {
  const context = await browser.createBrowserContext();
  const page = await context.newPage();
  const errors = [];
  // Firefox reports a refused socket in the same way as an exception.
  page.on("pageerror", (error) => /establish a connection/.test(error.message) || errors.push(error));
  t.after(async () => {
    await context.close();
    if (errors.length > 0) throw errors[0];
  });
  await page.goto(url);
  return page;
}
