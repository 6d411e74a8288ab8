// The linters are all that stands between new syntax and a blank overlay, so they must be seen to refuse it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ESLint } from "eslint";
import stylelint from "stylelint";

test("scripts that need more than Chromium 86 are refused", async () => {
  const eslint = new ESLint();
  const errorsIn = async (code) => (await eslint.lintText(code, { filePath: "web/new.js" }))[0].errorCount;
  assert.equal(await errorsIn("export class A { #a = 1; b() { return (this.#a ??= [].map(String)); } }"), 0);
  for (const code of [
    "await 1;",
    "export class A { static { String(); } }",
    "location.ancestorOrigins.at(-1);",
    "structuredClone(1);",
    "AbortSignal.timeout(1);",
    "document.body.checkVisibility();",
    "Object.hasOwn({}, 1);",
    "/a/d.test(1);",
  ]) {
    assert.ok((await errorsIn(code)) > 0, code);
  }
});

test("styles that need more than Chromium 86 are refused", async () => {
  const isRefused = async (code) => (await stylelint.lint({ code, codeFilename: "web/new.css" })).errored;
  assert.equal(await isRefused("a { gap: 1px }"), false);
  for (const code of ["a { inset: 0 }", "a { aspect-ratio: 1 }", "a:has(b) { top: 0 }", "@container (width > 0) {}"])
    assert.ok(await isRefused(code), code);
});
