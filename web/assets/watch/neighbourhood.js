// Shows a followed player among the neighbours, or several among themselves, or says why it cannot.

import { find, setText } from "../dom.js";
import { RowList } from "../row-list.js";

/** @import { Board } from "../../client.js" */
/** @import { Pace } from "../dom.js" */
/** @import { Whereabouts } from "./tracker.js" */

/** @param {Whereabouts} whereabouts */
function explanation(whereabouts) {
  switch (whereabouts.kind) {
    case "found":
      return "";
    case "absent":
      return "Nobody with this id has a score in this season.";
    case "beyond":
      return "Not in the top 100, which is all that this global board has.";
    case "frozen":
      return "Ranks below the top 100 are off until the reveal.";
    case "shed":
      return "So many are watching that ranks below the top 100 are taking a break. They will be back by themselves.";
    case "held":
      return `To keep in step with your delay, this rank shows in ${whereabouts.seconds} s.`;
    case "waiting":
      return "This rank will show with the board.";
    case "paused":
      return "Resume to see this rank.";
    case "asking":
      return "Looking further down the board…";
    case "failing":
      return "This rank cannot be read just now. We will keep trying.";
  }
}

export class Neighbourhood {
  #rows;
  #note;

  /**
   * @param {HTMLElement} section
   * @param {(element: HTMLElement) => void} [onNewRow]
   */
  constructor(section, onNewRow) {
    this.#rows = new RowList(find(".gs-rows", section), { onNewRow });
    this.#note = find(".note", section);
  }

  /**
   * @param {Whereabouts} whereabouts
   * @param {Board} board
   * @param {Pace} pace
   */
  show(whereabouts, board, pace) {
    setText(this.#note, explanation(whereabouts));
    if (whereabouts.kind !== "found") return this.#rows.clear();
    this.#rows.show(whereabouts.standings, board, { ...pace, highlight: whereabouts.me?.entry.player_id });
  }

  /** @param {string} note */
  clear(note) {
    setText(this.#note, note);
    this.#rows.clear();
  }
}
