// The pinned player, who is remembered on this device, and the buttons that choose one.

import { find, make, setText } from "../dom.js";
import { nameOf } from "../row.js";
import { Neighbourhood } from "./neighbourhood.js";
import { Saved, keepInAddress } from "../saved.js";
import { Tracker } from "./tracker.js";

/** @import { Board } from "../../client.js" */
/** @import { Pace } from "../dom.js" */

/** @type {Record<string, (row: Element) => Element | null | undefined>} */
const KEYS = {
  ArrowUp: (row) => row.previousElementSibling,
  ArrowDown: (row) => row.nextElementSibling,
  Home: (row) => row.parentElement?.firstElementChild,
  End: (row) => row.parentElement?.lastElementChild,
};

export class Pin {
  #section = find("#pinned");
  #neighbourhood = new Neighbourhood(this.#section);
  /** @type {Saved<{id: string, name: string}>} */
  #saved = new Saved("localStorage", `${location.pathname} pin`);
  #name = "";
  #place = 0;
  #buttons = 0;
  #isFromLink;
  #tracker;

  /**
   * @param {ConstructorParameters<typeof Tracker>[0]} context
   * @param {string} [id] From a link.
   */
  constructor(context, id) {
    this.#tracker = new Tracker({ ...context, saved: new Saved("sessionStorage", `${location.pathname} readings`) });
    // A link's player does not replace the viewer's own.
    this.#isFromLink = Boolean(id);
    this.#follow(id ? { id, name: id } : this.#saved.read());
    find("#unpin").onclick = () => {
      this.#set(null);
      this.#section.focus({ preventScroll: true });
    };
  }

  get id() {
    return this.#tracker.id;
  }

  /** @param {{id: string, name: string} | null} player */
  #set(player) {
    this.#isFromLink = false;
    keepInAddress("pin", null);
    this.#saved.write(player);
    this.#follow(player);
  }

  /** @param {{id: string, name: string} | null} player */
  #follow(player) {
    [this.#name, this.#place] = [player?.name ?? "", 0];
    this.#section.classList.toggle("vacant", !player);
    this.#tracker.follow(player?.id ?? null);
  }

  /**
   * Gives a row its button. A list is one stop for the Tab key, and the arrow keys move within it.
   * @type {(row: HTMLElement) => void}
   */
  equip = (row) => {
    const [id, name] = [row.dataset.player ?? "", find(".gs-name", row)];
    const button = make("button", { type: "button", className: "pin", tabIndex: -1 });
    name.id = `name-${this.#buttons++}`;
    button.setAttribute("aria-labelledby", `pin-word ${name.id}`);
    button.onclick = () => {
      const { top } = row.getBoundingClientRect();
      this.#set(id === this.id ? null : { id, name: name.textContent ?? id });
      // On a phone the card opens above the list.
      scrollBy(0, row.getBoundingClientRect().top - top);
    };
    button.onkeydown = (event) => {
      const next = KEYS[event.key]?.(row);
      if (!next) return;
      event.preventDefault();
      find(".pin", next).focus();
    };
    row.append(button);
  };

  /** @param {HTMLElement} list Whose rows were equipped. */
  updateButtons(list) {
    const stop = list.querySelector(".pin:focus") ?? list.querySelector(".pin");
    for (const button of list.querySelectorAll('.pin[tabindex="0"]'))
      if (button !== stop) button.setAttribute("tabindex", "-1");
    stop?.setAttribute("tabindex", "0");
    for (const button of list.querySelectorAll('.pin:not([aria-pressed="false"]), .gs-highlight .pin')) {
      button.setAttribute("aria-pressed", String(button.parentElement?.dataset.player === this.id));
    }
  }

  /**
   * @param {Board | null} board
   * @param {Pace} pace
   * @returns {string} What a screen reader should hear.
   */
  show(board, pace) {
    const whereabouts = board && this.#tracker.locate(board);
    if (!this.id) this.#neighbourhood.clear("Pin a player to keep them in sight, however far down the board.");
    else if (whereabouts) this.#neighbourhood.show(whereabouts, board, pace);
    else this.#neighbourhood.clear("");

    const [me, before] = [whereabouts?.kind === "found" ? whereabouts.me : null, this.#place];
    if (me && nameOf(me.entry) !== this.#name) {
      this.#name = nameOf(me.entry);
      if (!this.#isFromLink) this.#saved.write({ id: me.entry.player_id, name: this.#name });
    }
    this.#place = me?.place ?? 0;
    setText(find("#pinned-name"), this.#name);
    return me && me.place !== before ? `${this.#name} is in place ${me.place}.` : "";
  }
}
