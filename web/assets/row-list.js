// A list of rows that glide to their new ranks.
//
// Rows are in rank order in the normal flow, and a glide only ever ends there. So however often it is interrupted,
// no row can come to rest on another.

import { MARK_MS, Row } from "./row.js";

/** @import { Board } from "../client.js" */
/** @import { Pace } from "./dom.js" */
/** @import { Standing } from "./row.js" */
/** @typedef {{row: Row, index: number, glide?: Animation, glideFrom: number}} Slot */

const GLIDE = { duration: 520, easing: "cubic-bezier(0.3, 0.1, 0.1, 1)" };
const FLASH = { duration: 1400, easing: "ease-out", pseudoElement: "::before" };
const FLASH_FRAMES = [{ opacity: 1 }, { opacity: 0 }];

export class RowList {
  /** @type {Map<string, Slot>} */
  #slots = new Map();
  /** What the rows' texts depend on, besides their entries. */
  #kind = "";
  #markTimer = 0;
  #list;
  #axis;
  #onNewRow;

  /**
   * @param {HTMLElement} list
   * @param {object} [options]
   * @param {"X" | "Y"} [options.axis]
   * @param {(element: HTMLElement) => void} [options.onNewRow]
   */
  constructor(list, { axis = "Y", onNewRow } = {}) {
    this.#list = list;
    this.#axis = axis;
    this.#onNewRow = onNewRow;
  }

  /**
   * @param {Standing[]} standings
   * @param {Board} board
   * @param {Pace & {highlight?: string | null}} manner `highlight` is a player's id.
   */
  show(standings, board, { isNews, mayAnimate, highlight }) {
    const kind = `${board.board} ${board.format} ${board.decimals}`;
    if (kind !== this.#kind) this.clear();
    this.#kind = kind;
    // Measured before anything is changed, so that it forces no layout.
    const [first, last] = mayAnimate && isNews ? this.#inSight() : [Infinity, -Infinity];
    const now = isNews ? performance.now() : null;

    const before = this.#slots;
    this.#slots = new Map();
    standings.forEach((standing, index) => {
      const id = standing.entry.player_id;
      const slot = before.get(id) ?? this.#newSlot(id, standings.length);
      before.delete(id);
      this.#slots.set(id, slot);
      const hasScored = slot.row.show(standing, board, now);
      slot.row.element.classList.toggle("gs-highlight", id === highlight);
      if (index !== slot.index || (slot.glide && !mayAnimate)) this.#move(slot, index, first, last);
      if (hasScored && index >= first && index <= last) slot.row.element.animate(FLASH_FRAMES, FLASH);
    });
    for (const { row } of before.values()) row.element.remove();
    this.#arrange();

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
    this.#onNewRow?.(row.element);
    return { row, index, glideFrom: 0 };
  }

  /** The first and last index on screen. Only rows that start or end there are worth an animation. */
  #inSight() {
    const { top, height } = this.#list.getBoundingClientRect();
    if (height === 0) return [Infinity, -Infinity];
    if (this.#axis === "X") return [0, Infinity];
    const step = height / this.#slots.size;
    return [Math.floor(-top / step), Math.floor((innerHeight - top) / step)];
  }

  /** @type {(slot: Slot, index: number, first: number, last: number) => void} */
  #move(slot, index, first, last) {
    const progress = slot.glide?.effect?.getComputedTiming().progress ?? 1;
    const seenAt = slot.index + slot.glideFrom * (1 - progress);
    slot.glide?.cancel();
    slot.glide = undefined;
    slot.index = index;
    if (Math.max(seenAt, index) < first || Math.min(seenAt, index) > last) return;
    // From far away it would cross the screen too fast to be seen.
    slot.glideFrom = Math.max(first - 1, Math.min(last + 1, seenAt)) - index;
    const transform = [`translate${this.#axis}(${slot.glideFrom * 100}%)`, "none"];
    slot.glide = slot.row.element.animate({ transform }, GLIDE);
  }

  #arrange() {
    const focused = /** @type {Document | ShadowRoot} */ (this.#list.getRootNode()).activeElement;
    let occupant = this.#list.firstElementChild;
    for (const { row } of this.#slots.values()) {
      // Moving an element takes the focus from it, so the others make way instead.
      while (occupant && occupant !== row.element && row.element.contains(focused)) {
        const next = occupant.nextElementSibling;
        this.#list.append(occupant);
        occupant = next;
      }
      if (occupant === row.element) occupant = occupant.nextElementSibling;
      else this.#list.insertBefore(row.element, occupant);
    }
  }
}
