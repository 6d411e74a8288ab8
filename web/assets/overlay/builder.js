// The overlay builder: a form, a live preview, and the address or the file that they make.

import { BoardAddress } from "../address.js";
import { find, make, setText } from "../dom.js";
import { nameOf } from "../row.js";
import { localFile } from "./local-file.js";
import { LAYOUT_DEFAULTS, readOverlayOptions } from "./options.js";

/** @import { Entry } from "../../client.js" */

const CANVAS_WIDTH = 1920;
const TYPING_MS = 300;

const address = BoardAddress.ofPage(location.href);
/** @type {HTMLFormElement} */
const form = find("form");
/** @type {HTMLInputElement} */
const linkField = find("#link");
/** @type {HTMLIFrameElement} */
const preview = find("iframe");
let previewTimer = 0;

/** @param {string} text */
const report = (text) => setText(find("#report"), text);

function update() {
  const defaults = /** @type {Record<string, unknown>} */ (readOverlayOptions(new URLSearchParams()));
  const given = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
  const hasLayoutDefault = (/** @type {string} */ name) => name in LAYOUT_DEFAULTS.tower;
  const changed = given.filter(
    ([name, value]) => value && (hasLayoutDefault(name) || value !== String(defaults[name])),
  );
  let link = "";
  try {
    const { layout } = readOverlayOptions(new URLSearchParams(changed));
    for (const [name, value] of Object.entries(LAYOUT_DEFAULTS[layout])) form[name].placeholder = value;
    link = address.under("overlay", Object.fromEntries(changed));
    report("");
  } catch (mistake) {
    report(`Not yet: ${/** @type {Error} */ (mistake).message}.`);
  }
  linkField.value = link;
  for (const button of document.querySelectorAll(".result button")) button.toggleAttribute("disabled", !link);
  clearTimeout(previewTimer);
  // Replaced, so that the Back button leaves the page instead of undoing each keystroke.
  if (link) previewTimer = setTimeout(() => preview.contentWindow?.location.replace(link), TYPING_MS);
}

function copy() {
  linkField.select();
  // The clipboard's newer interface is missing on plain HTTP, which is how a venue's network serves this page.
  report(document.execCommand("copy") ? "Copied." : "Press Ctrl-C to copy it.");
}

async function save() {
  const file = new Blob([await localFile(linkField.value)], { type: "text/html" });
  const download = `${address.id.replace("/", "-")}-${form.layout.value}.html`;
  make("a", { href: URL.createObjectURL(file), download }).click();
  report(`Saved as ${download}.`);
}

async function describeBoard() {
  const urls = [address.under("v2/boards"), address.read("current", "top", {})];
  const [{ title, seasons }, top] = await Promise.all(urls.map(async (url) => (await fetch(url)).json()));
  setText(find("#board"), title);
  find("#title-field").setAttribute("placeholder", title);
  if (seasons.length > 1) form.season.append(...seasons.map((/** @type {string} */ id) => new Option(id)));
  const byName = /** @type {Entry[]} */ (top.entries ?? []).sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
  find("#players").append(...byName.map((entry) => new Option(nameOf(entry), entry.player_id)));
}

form.oninput = update;
form.onsubmit = (event) => event.preventDefault();
find("#copy").onclick = copy;
find("#save").onclick = () => save().catch((error) => report(`The file could not be made: ${error.message}.`));
new ResizeObserver(
  ([{ contentRect }]) => (preview.style.transform = `scale(${contentRect.width / CANVAS_WIDTH})`),
).observe(find(".monitor"));
form.token.value = new URLSearchParams(location.search).get("token") ?? "";
update();
describeBoard().catch(() => report("The gateway cannot be reached."));
