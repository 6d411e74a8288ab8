// Draws a board's rows. Each player keeps one element, which glides to its new rank.

import { formatScore } from "../client.js";

/** @import { Board, Entry } from "../client.js" */

const FADE = [{ opacity: 1 }, { opacity: 1, offset: 0.6 }, { opacity: 0 }];

/**
 * @param {Element} row
 * @param {string} selector
 * @param {string} text
 * @returns {Element}
 */
function setText(row, selector, text) {
  const cell = /** @type {Element} */ (row.querySelector(selector));
  if (cell.textContent !== text) cell.textContent = text;
  return cell;
}

export class Standings {
  /** @type {Map<string, {element: HTMLElement, entry: Entry}>} */
  #rows = new Map();
  #list;
  #template;

  /**
   * @param {HTMLElement} list
   * @param {HTMLTemplateElement} template
   */
  constructor(list, template) {
    this.#list = list;
    this.#template = /** @type {Element} */ (template.content.firstElementChild);
  }

  /** @param {Board} board */
  show(board) {
    const before = this.#rows;
    this.#rows = new Map();
    let place = 0;
    for (const entry of board.entries) {
      const old = before.get(entry.player_id);
      before.delete(entry.player_id);
      const element = old?.element ?? /** @type {HTMLElement} */ (this.#template.cloneNode(true));
      if (!entry.tied) place = entry.rank;
      element.dataset.player = entry.player_id;
      element.dataset.place = String(place);
      setText(element, ".place", String(place));
      setText(element, ".name", entry.name ?? entry.player_id);
      setText(element, ".team", [entry.meta?.team, entry.meta?.country].filter(Boolean).join(" · "));
      setText(element, ".score", formatScore(entry.score, board));
      if (old) showGain(element, old.entry, entry, board);
      this.#rows.set(entry.player_id, { element, entry });
    }
    for (const { element } of before.values()) element.remove();
    this.#arrange();
  }

  /** Puts the elements in rank order for screen readers, then moves each on screen from where it was. */
  #arrange() {
    const rows = [...this.#rows.values()];
    rows.forEach(({ element, entry }, index) => {
      const occupant = this.#list.children[index] ?? null;
      if (!element.isConnected) element.style.setProperty("--rank", String(entry.rank));
      if (occupant !== element) this.#list.insertBefore(element, occupant);
    });
    this.#list.style.setProperty("--rows", String(rows.length));
    // A moved element only animates once it has been laid out at its old rank.
    this.#list.getBoundingClientRect();
    for (const { element, entry } of rows) element.style.setProperty("--rank", String(entry.rank));
  }
}

/**
 * @param {HTMLElement} element
 * @param {Entry} old
 * @param {Entry} entry
 * @param {Board} board
 */
function showGain(element, old, entry, board) {
  if (old.score === null || entry.score === null || old.score === entry.score) return;
  // Subtracting two decimals leaves binary noise in the last digits.
  const gain = Number((entry.score - old.score).toFixed(board.decimals || 6));
  setText(element, ".gain", `${gain > 0 ? "+" : ""}${formatScore(gain, board)}`).animate(FADE, 1800);
}
