// The chart of how far each of the present leaders was from first place over the last two minutes.

import { formatGap, seasonOf } from "../../client.js";
import { MAX_DELAY } from "../address.js";
import { find, setText } from "../dom.js";
import { nameOf } from "../row.js";

/** @import { Board, Entry } from "../../client.js" */
/** @import { BoardAddress } from "../address.js" */
/** @import { Playback } from "./playback.js" */
/** @typedef {{version: number, entries: Pick<Entry, "player_id" | "score">[]}} Sample */

const LINES = 5;
const ROWS_KEPT = 20;
const SAMPLE_MS = 3000;
const SHORTEST_MS = 15000;
const LONGEST_MS = 120000;
/** The chart's own units, as in its viewBox. */
const SIZE = 100;

export class Race {
  #section = find("#race");
  #paths = [...this.#section.querySelectorAll("path")];
  #legend = [...this.#section.querySelectorAll("li")];
  /** @type {Sample[]} Oldest first. */
  #samples = [];
  /** @type {(string | undefined)[]} Who has each line, and so each colour. */
  #owners = Array(LINES).fill(undefined);

  /**
   * Starts again from the gateway's history.
   * @param {BoardAddress} address
   * @param {Board} board
   * @param {Playback} playback
   */
  async restart(address, board, playback) {
    const samples = (this.#samples = /** @type {Sample[]} */ ([]));
    if (!playback.hasHistory) return;
    const delay = Math.min(MAX_DELAY, playback.behind());
    const response = await fetch(address.read(seasonOf(board), "history", { delay }));
    /** @type {Sample[]} */
    const history = response.ok ? (await response.json()).samples : [];
    samples.unshift(...history.filter(({ version }) => version < board.version));
  }

  /** @param {Board | null} board */
  show(board) {
    const leaders = board?.entries.slice(0, LINES) ?? [];
    // A season that is over has one board and no history.
    this.#section.hidden = board?.state === "final" && this.#samples.length <= 1;
    if (board) this.#record(board);
    const staying = this.#owners.map((id) => leaders.find((entry) => entry.player_id === id));
    const arriving = leaders.filter((entry) => !staying.includes(entry));
    const owners = staying.map((entry) => entry ?? arriving.shift());
    this.#owners = owners.map((entry) => entry?.player_id);

    const gaps = this.#owners.map((id) => this.#samples.map((sample) => gapIn(sample, id)));
    const widest = Math.max(0, ...gaps.flat().map((gap) => Math.abs(gap ?? 0)));
    const end = board?.version ?? 0;
    const spanMs = Math.max(SHORTEST_MS, Math.min(LONGEST_MS, end - (this.#samples[0]?.version ?? end)));
    const xs = this.#samples.map(({ version }, at) =>
      at === 0 ? 0 : SIZE * Math.max(0, 1 - (end - version) / spanMs),
    );
    owners.forEach((entry, line) => {
      const ys = gaps[line].map((gap) => (gap === null ? null : (SIZE * Math.abs(gap)) / (widest || 1)));
      this.#paths[line].setAttribute("d", curve(xs, ys));
      const { style, firstElementChild: name, lastElementChild: gap } = this.#legend[line];
      Object.assign(style, { order: entry?.rank ?? LINES, visibility: entry ? "" : "hidden" });
      if (!entry || !board || !name || !gap) return;
      setText(name, nameOf(entry));
      setText(gap, entry.rank === 1 ? "Lead" : formatGap(entry.score, leaders[0].score, board));
    });
    setText(find("#race-span"), spanMs < 90000 ? `${Math.round(spanMs / 5000) * 5} s` : "2 min");
  }

  /** @param {Board} board */
  #record({ version, entries }) {
    const samples = this.#samples;
    const slot = (/** @type {number} */ ms) => Math.floor(ms / SAMPLE_MS);
    if (samples.length > 0 && slot(samples[samples.length - 1].version) === slot(version)) samples.pop();
    samples.push({ version, entries: entries.slice(0, ROWS_KEPT) });
    // The last one from before the chart begins says where its lines start.
    while (samples.length > 1 && samples[1].version <= version - LONGEST_MS) samples.shift();
  }
}

/** @type {(sample: Sample, id: string | undefined) => number | null} */
function gapIn({ entries }, id) {
  const [best, score] = [entries[0]?.score ?? null, entries.find((entry) => entry.player_id === id)?.score ?? null];
  return best === null || score === null ? null : score - best;
}

/**
 * A score holds until the next, so each point is reached by a short bend, not by a slope from the one before.
 * @param {number[]} xs
 * @param {(number | null)[]} ys
 */
function curve(xs, ys) {
  const bend = (SIZE * SAMPLE_MS) / SHORTEST_MS;
  const pieces = ys.map((y, at) => {
    const before = ys[at - 1] ?? null;
    if (y === null) return "";
    const [x, to] = [xs[at].toFixed(1), y.toFixed(1)];
    if (before === null) return `M${x} ${to}h0`;
    const start = Math.max(xs[at - 1], xs[at] - bend);
    const middle = ((start + xs[at]) / 2).toFixed(1);
    return `H${start.toFixed(1)}C${middle} ${before.toFixed(1)} ${middle} ${to} ${x} ${to}`;
  });
  return pieces.join("") + (pieces[pieces.length - 1] ? `H${SIZE}` : "");
}
