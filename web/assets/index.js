// Lists the gateway's boards. It shows no standings, which would spoil a match for someone watching it late.

import { find, setText } from "./dom.js";

const RETRY_MS = 5000;

/** @param {{id: string, title: string, seasons: string[]}} board */
function card({ id, title, seasons }) {
  /** @type {HTMLTemplateElement} */
  const template = find("#board");
  const item = /** @type {DocumentFragment} */ (template.content.cloneNode(true));
  setText(find(".watch bdi", item), title);
  setText(find(".eyebrow", item), seasons[0] === "all" ? id : `${id} · ${seasons[0]}`);
  find(".watch", item).setAttribute("href", `watch/${id}`);
  find(".build", item).setAttribute("href", `overlay-builder/${id}`);
  return item;
}

async function load() {
  let notice = "";
  try {
    const { boards } = await (await fetch("v2/boards")).json();
    for (const board of boards) find("#boards").append(card(board));
    if (boards.length === 0) notice = "No board is on yet.";
  } catch {
    notice = "The list cannot be read just now. We will keep trying.";
  }
  setText(find("#notice"), notice);
  if (notice) setTimeout(load, RETRY_MS * (1 + Math.random()));
}

load();
