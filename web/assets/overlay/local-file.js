// Packs the overlay into one file that needs the gateway for nothing but the stream, so it can start before it.

import { make } from "../dom.js";

const IMPORT = /^import \{[^}]*\} from "(.+)";$/gm;

/** @param {string} url */
async function download(url) {
  const response = await fetch(url, { cache: "no-cache" });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response;
}

/**
 * A module after all that it imports, as one script. That works because the overlay's modules rename no import
 * and share no top-level name.
 * @param {string} url
 * @param {Set<string>} seen
 * @returns {Promise<string>}
 */
async function joinModules(url, seen = new Set()) {
  if (seen.has(url)) return "";
  seen.add(url);
  const source = await (await download(url)).text();
  let imported = "";
  for (const [, path] of source.matchAll(IMPORT)) imported += await joinModules(new URL(path, url).href, seen);
  return `${imported + source.replace(IMPORT, "").replace(/^export /gm, "")}\n`;
}

/** @param {string} url */
async function inlineStyles(url) {
  let css = await (await download(url)).text();
  for (const [reference, path] of css.matchAll(/url\("(.+?\.woff2)"\)/g)) {
    const bytes = new Uint8Array(await (await download(new URL(path, url).href)).arrayBuffer());
    css = css.replace(reference, `url("data:font/woff2;base64,${btoa(String.fromCharCode(...bytes))}")`);
  }
  return css;
}

/**
 * @param {string} link The overlay's address.
 * @returns {Promise<string>} HTML.
 */
export async function localFile(link) {
  const page = new DOMParser().parseFromString(await (await download(link)).text(), "text/html");
  page.documentElement.dataset.link = link;
  for (const element of page.querySelectorAll("link, script")) {
    const url = new URL(element.getAttribute("href") ?? element.getAttribute("src") ?? "", link).href;
    if (element.matches("script")) element.replaceWith(make("script", { type: "module" }, await joinModules(url)));
    else if (element.matches("[rel=stylesheet]")) element.replaceWith(make("style", {}, await inlineStyles(url)));
    else element.remove();
  }
  return `<!doctype html>\n${page.documentElement.outerHTML}\n`;
}
