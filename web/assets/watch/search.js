// Finds players by name in the rows at hand, and by id anywhere on the board.

import { find, setText } from "../dom.js";
import { Neighbourhood } from "./neighbourhood.js";
import { Tracker } from "./tracker.js";

/** @import { Board } from "../../client.js" */
/** @import { Pace } from "../dom.js" */
/** @import { Standing } from "../row.js" */

/** @type {(text: string) => string} */
const folded = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{Mn}/gu, "")
    .toLowerCase();

export class Search {
  /** @type {HTMLInputElement} */
  #field = find("#search");
  #section = find("#found");
  #neighbourhood;
  #tracker;

  /**
   * @param {ConstructorParameters<typeof Tracker>[0]} context
   * @param {(row: HTMLElement) => void} onNewRow
   */
  constructor(context, onNewRow) {
    this.#neighbourhood = new Neighbourhood(this.#section, onNewRow);
    this.#tracker = new Tracker({ ...context, givesUp: true });
    this.#field.oninput = () => this.#tracker.follow([]);
    find("#search-form").onsubmit = (event) => {
      event.preventDefault();
      this.#tracker.follow(this.text ? [this.text] : []);
    };
  }

  get text() {
    return this.#field.value.trim();
  }

  /** @param {Standing[]} standings */
  filter(standings) {
    const wanted = folded(this.text);
    if (!wanted) return standings;
    return standings.filter(
      ({ entry: { player_id, name, meta } }) =>
        folded(player_id) === wanted ||
        [name ?? player_id, meta?.team ?? ""].some((text) => folded(text).includes(wanted)),
    );
  }

  /**
   * @param {Board | null} board
   * @param {Standing[]} matches
   * @param {Pace} pace
   */
  show(board, matches, pace) {
    const whereabouts = board && this.#tracker.locate(board);
    const isListed = matches.some(({ entry }) => entry.player_id === this.text);
    // Enter also ends the typing of a name, and then it is no news that nobody has that id.
    const isShown =
      this.#tracker.ids.length > 0 && !isListed && (matches.length === 0 || whereabouts?.kind === "found");
    this.#section.hidden = !isShown;
    if (whereabouts && isShown) this.#neighbourhood.show(whereabouts, board, pace);
    else this.#neighbourhood.clear("");

    const count = `${matches.length || "No"} ${matches.length === 1 ? "match" : "matches"} in the top ${board?.entries.length}.`;
    const hint = matches.length === 0 && !isShown ? " Press Enter to look for this id further down." : "";
    setText(find("#search-result"), this.text && board ? count + hint : "");
  }
}
