// A list of rows that glide to their new ranks.
//
// Rows are in rank order in the normal flow, and a glide only ever ends there. So however often it is interrupted,
// no row can come to rest on another.

import { MARK_MS, Row } from "./row.js";

/** @import { Board } from "../client.js" */
/** @import { Pace } from "./dom.js" */
/** @import { Standing } from "./row.js" */
/**
 * `x` and `y` are how many columns and rows away from `index` its glide began.
 * @typedef {{row: Row, index: number, x: number, y: number}} Slot
 */

/** As in rows.css, where the glide eases out as a cubic. */
const GLIDE_MS = 600;
/** More would point at nobody. */
const MOST_FLASHES = 6;
/** The browser runs an animation again when its name changes. */
const TURNS = ["even", "odd"];

/** Where a browser has it, it takes half the time. */
const MOVE = "moveBefore" in Element.prototype ? "moveBefore" : "insertBefore";

export class RowList {
  /** @type {Map<string, Slot>} */
  #slots = new Map();
  /** What the rows' texts depend on, besides their entries. */
  #kind = "";
  #shownAt = 0;
  #shows = 0;
  /** @type {HTMLElement[]} */
  #flashing = [];
  #markTimer = 0;
  #list;
  #options;

  /**
   * @param {HTMLElement} list
   * @param {object} [options]
   * @param {number} [options.perColumn] If its style breaks it into columns.
   * @param {boolean} [options.scrolls] Most of it is out of sight. Show it first in a paint, since it is measured.
   * @param {(element: HTMLElement) => void} [options.onNewRow]
   */
  constructor(list, { perColumn = Number.MAX_SAFE_INTEGER, scrolls = false, onNewRow } = {}) {
    this.#list = list;
    this.perColumn = perColumn;
    this.#options = { scrolls, onNewRow };
  }

  /**
   * @param {Standing[]} standings
   * @param {Board} board
   * @param {Pace & {highlight?: string | string[] | null}} manner `highlight` has players' ids.
   */
  show(standings, board, { isNews, mayAnimate, highlight }) {
    const kind = `${board.board} ${board.format} ${board.decimals}`;
    if (kind !== this.#kind) this.clear();
    const glides = mayAnimate && isNews && this.#slots.size > 0;
    const [first, last] = this.#options.scrolls && this.#slots.size > 0 ? this.#inSight() : [0, Infinity];
    const now = performance.now();
    const glideLeft = Math.max(0, 1 - (now - this.#shownAt) / GLIDE_MS) ** 3;
    [this.#kind, this.#shownAt] = [kind, now];
    this.#shows += 1;

    const [before, highlighted] = [this.#slots, [highlight].flat()];
    /** @type {HTMLElement[]} */
    const scorers = [];
    this.#slots = new Map();
    standings.forEach((standing, index) => {
      const id = standing.entry.player_id;
      const slot = before.get(id) ?? this.#newSlot(id, standings.length);
      before.delete(id);
      this.#slots.set(id, slot);
      const isSeen = index >= first && index <= last;
      if (slot.row.show(standing, board, isNews && isSeen ? now : null)) scorers.push(slot.row.element);
      slot.row.element.classList.toggle("gs-highlight", highlighted.includes(id));
      const wasSeen = slot.index >= first && slot.index <= last;
      // From far away it would cross the screen too fast to be seen.
      slot.index = Math.max(first - 1, Math.min(last + 1, slot.index));
      this.#glide(slot, index, glides && (isSeen || wasSeen) ? glideLeft : null);
    });
    const { activeElement } = /** @type {Document | ShadowRoot} */ (this.#list.getRootNode());
    const focusedRow = activeElement?.closest(".gs-row");
    for (const { row } of before.values()) row.element.remove();
    this.#arrange(focusedRow);
    const leaver = [...before.values()].find(({ row }) => row.element === focusedRow);
    const heir = leaver && this.#list.children[Math.min(leaver.index, standings.length - 1)];
    heir?.querySelector("button")?.focus({ preventScroll: true });
    for (const row of this.#flashing) row.removeAttribute("data-flash");
    this.#flashing = glides ? scorers.slice(0, MOST_FLASHES) : [];
    for (const row of this.#flashing) row.setAttribute("data-flash", TURNS[this.#shows % 2]);

    clearTimeout(this.#markTimer);
    this.#markTimer = setTimeout(() => this.#slots.forEach(({ row }) => row.expireMarks(Infinity)), MARK_MS);
  }

  clear() {
    this.#slots.clear();
    this.#list.replaceChildren();
  }

  /**
   * @param {string} id
   * @param {number} index Where it comes in from.
   * @returns {Slot}
   */
  #newSlot(id, index) {
    const row = new Row(id);
    this.#options.onNewRow?.(row.element);
    return { row, index, x: 0, y: 0 };
  }

  /** The first and last index on screen. */
  #inSight() {
    const { top, height } = this.#list.getBoundingClientRect();
    const step = height / this.#slots.size;
    return [Math.floor(-top / step), Math.floor((innerHeight - top) / step)];
  }

  /**
   * Starts from where the row is seen, even in the middle of another glide.
   * @param {Slot} slot
   * @param {number} index
   * @param {number | null} glideLeft The share of the last glide that is still to go, or `null` to jump.
   */
  #glide(slot, index, glideLeft) {
    const { perColumn } = this;
    const { element } = slot.row;
    const wasGliding = slot.x !== 0 || slot.y !== 0;
    const columns = Math.trunc(slot.index / perColumn) - Math.trunc(index / perColumn);
    const rows = (slot.index % perColumn) - (index % perColumn);
    const [x, y] = glideLeft === null ? [0, 0] : [columns + slot.x * glideLeft, rows + slot.y * glideLeft];
    if (Math.abs(x) + Math.abs(y) < 0.01) {
      Object.assign(slot, { index, x: 0, y: 0 });
      if (wasGliding) element.removeAttribute("data-glide");
      return;
    }
    Object.assign(slot, { index, x, y });
    element.style.setProperty("--from", `${Math.round(x * 100)}%,${Math.round(y * 100)}%`);
    element.setAttribute("data-glide", TURNS[this.#shows % 2]);
  }

  /** @param {Element | null | undefined} focusedRow */
  #arrange(focusedRow) {
    let occupant = this.#list.firstElementChild;
    for (const { row } of this.#slots.values()) {
      // Inserting an element anew takes the focus from it, so the others make way instead.
      while (row.element === focusedRow && occupant && occupant !== focusedRow) {
        const next = occupant.nextElementSibling;
        this.#list.append(occupant);
        occupant = next;
      }
      if (occupant === row.element) occupant = occupant.nextElementSibling;
      else this.#list[row.element.isConnected ? MOVE : "insertBefore"](row.element, occupant);
    }
  }
}
