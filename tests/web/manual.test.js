import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";

const root = new URL("../../", import.meta.url);
const pages = ["README.md", "CHANGELOG.md", ...readdirSync(new URL("docs", root)).map((name) => `docs/${name}`)];
const prose = (url) => readFileSync(url, "utf8").replace(/^ *```[^]*?```/gm, "");
const anchorOf = (heading) =>
  heading
    .replace(/^#+ /, "")
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");

test("every link in the manual leads to a file and a heading", () => {
  const links = pages
    .filter((page) => page.endsWith(".md"))
    .flatMap((page) =>
      [...prose(new URL(page, root)).matchAll(/\]\((?!http)(.+?)\)/g)].map(
        ([, link]) => new URL(link, new URL(page, root)),
      ),
    );
  const isGood = (url) =>
    existsSync(url) &&
    (!url.hash ||
      prose(url)
        .match(/^#+ .*/gm)
        .map(anchorOf)
        .includes(url.hash.slice(1)));
  assert.ok(links.length > 100);
  assert.deepEqual(links.filter((url) => !isGood(url)).map(String), []);
});
