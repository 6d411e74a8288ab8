// Packs the overlay into one file that needs the gateway for nothing but the stream, so it can start before it.
// The gateway serves its script and its style sheet already joined with their imports.

import { make } from "../dom.js";

/** @param {string} url */
async function download(url) {
  const response = await fetch(url, { cache: "no-cache" });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response;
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
    if (element.matches("script"))
      element.replaceWith(make("script", { type: "module" }, await (await download(url)).text()));
    else if (element.matches("[rel=stylesheet]")) element.replaceWith(make("style", {}, await inlineStyles(url)));
    else element.remove();
  }
  return `<!doctype html>\n${page.documentElement.outerHTML}\n`;
}
