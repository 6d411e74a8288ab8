// Follows one player among the neighbours, or several among themselves. It asks the gateway only for what the stream lacks.
//
// The gateway has no history below the top 100, so each answer is kept back here until the delay has passed.

import { seasonOf } from "../../client.js";
import { MAX_DELAY, TOP } from "../address.js";
import { standingsOf } from "../row.js";

/** @import { Board, Entry } from "../../client.js" */
/** @import { BoardAddress } from "../address.js" */
/** @import { Standing } from "../row.js" */
/** @import { Playback } from "./playback.js" */
/** @import { Saved } from "../saved.js" */

/**
 * @typedef {object} Reading
 * @property {number} arrival
 * @property {string} ids In JSON.
 * @property {string} season
 * @property {(Entry & {place?: number, rank_estimate?: number, label?: string})[]} entries Empty if nobody was found.
 */

/**
 * @typedef {{kind: "found", standings: Standing[], me?: Standing}} Found `me` if only one is followed.
 * @typedef {Found | {kind: "absent" | "beyond" | "frozen" | "shed" | "asking" | "failing" | "waiting" | "paused"} | {kind: "held", seconds: number}} Whereabouts
 */

const RADIUS = 2;
const POLL_MS = 5000;
const FINAL_POLL_MS = 60000;
/** What the stream sets off, such as a rollover or the end of shedding, reaches the whole audience at once. */
const SPREAD_MS = 15000;
const ANSWER_WAIT_MS = 10000;
/** An older reading would pass for the present. */
const READING_LIFE_MS = 30000;

export class Tracker {
  /** @type {string[]} */
  ids = [];
  /** @type {Reading[]} Oldest first. */
  #readings;
  /** The season that is being polled, if any. */
  #polled = "";
  /** The viewer is waiting, so the next request is not spread. */
  #isUrgent = false;
  #isFailing = false;
  #pollTimer = 0;
  #releaseTimer = 0;
  #request = new AbortController();
  #context;

  /**
   * @param {object} context
   * @param {BoardAddress} context.address
   * @param {Playback} context.playback
   * @param {string} [context.token]
   * @param {Saved<Reading[]>} [context.saved] Lets a delayed page show the player at once after a reload.
   * @param {boolean} [context.givesUp] After one answer that there is no such player.
   * @param {() => void} context.onChange
   */
  constructor(context) {
    this.#context = context;
    this.#readings = context.saved?.read() ?? [];
    addEventListener("pagehide", () => context.saved?.write(this.#readings));
    document.addEventListener("visibilitychange", () => {
      this.#stop();
      this.#isUrgent = true;
      context.onChange();
    });
  }

  /** @param {string[]} ids */
  follow(ids) {
    this.ids = ids;
    this.#stop();
    this.#isUrgent = true;
    this.#isFailing = false;
    this.#context.onChange();
  }

  /**
   * Where the player is at the moment that `board` shows. Starts or stops the polling as needed.
   * @param {Board} board
   * @returns {Whereabouts}
   */
  locate(board) {
    const { playback } = this.#context;
    const isShed = playback.stream?.board?.around_me === false;
    const at = board.entries.findIndex((entry) => entry.player_id === this.ids[0]);
    const streamed = standingsOf(board).filter(({ entry }) => this.ids.includes(entry.player_id));
    const isBeyond = Boolean(board.regions) && board.limit === TOP && board.entries.length === TOP;
    // Version 0 stands in for a board that the delay has not reached yet.
    const isStreamEnough =
      streamed.length === this.ids.length || isBeyond || (board.entries.length < board.limit && board.version > 0);
    const isUnwatched = this.ids.length === 0 || document.hidden || playback.behind() > MAX_DELAY;
    this.#poll(isUnwatched || isStreamEnough || isShed ? "" : seasonOf(board));
    if (board.version === 0) return { kind: "waiting" };
    if (at >= 0 && this.ids.length === 1) {
      const standings = standingsOf(board);
      const start = Math.max(0, Math.min(at - RADIUS, standings.length - 2 * RADIUS - 1));
      return { kind: "found", standings: standings.slice(start, start + 2 * RADIUS + 1), me: standings[at] };
    }
    /** @type {Whereabouts} */
    const further = isStreamEnough
      ? { kind: isBeyond ? "beyond" : "absent" }
      : isShed
        ? { kind: board.state === "frozen" ? "frozen" : "shed" }
        : this.#fromReadings(board);
    if (streamed.length === 0) return further;
    // The stream is newer than any reading, and those whom it has are ahead of all others.
    const isStreamed = (/** @type {Standing} */ { entry }) =>
      streamed.some((other) => other.entry.player_id === entry.player_id);
    return {
      kind: "found",
      standings: [
        ...streamed,
        ...(further.kind === "found" ? further.standings.filter((standing) => !isStreamed(standing)) : []),
      ],
    };
  }

  /**
   * @param {Board} board
   * @returns {Whereabouts}
   */
  #fromReadings(board) {
    const { playback, onChange } = this.#context;
    const isFinal = board.state === "final";
    const time = isFinal ? Date.now() : playback.shownTime();
    const readings = this.#readings.filter(
      ({ ids, season }) => ids === JSON.stringify(this.ids) && season === seasonOf(board),
    );
    const last = readings.filter(({ arrival }) => arrival <= time).pop();
    const due = last && (isFinal || this.#isLastWord(last) || last.arrival > time - READING_LIFE_MS) ? last : null;
    const next = readings.find(({ arrival }) => arrival > time);
    clearTimeout(this.#releaseTimer);
    if (next && playback.pausedAt === null)
      this.#releaseTimer = setTimeout(onChange, Math.min(next.arrival - time, 1000));

    if (!due && playback.pausedAt !== null && !isFinal) return { kind: "paused" };
    if (!due && next) return { kind: "held", seconds: Math.ceil((next.arrival - time) / 1000) };
    if (!due) return { kind: this.#isFailing ? "failing" : "asking" };
    const standings = due.entries.map((entry) => ({
      entry,
      place: entry.place ?? entry.rank_estimate ?? entry.rank,
      approximately: entry.label,
    }));
    const me = standings.find(({ entry }) => this.ids.length === 1 && entry.player_id === this.ids[0]);
    return standings.length > 0 ? { kind: "found", standings, me } : { kind: "absent" };
  }

  /** @param {Reading} reading */
  #isLastWord({ entries }) {
    return entries.length === 0 && this.#context.givesUp;
  }

  /** @param {string} season Empty to stop. */
  #poll(season) {
    if (season !== this.#polled) {
      this.#stop();
      this.#polled = season;
      if (season) this.#askAfter(this.#isUrgent ? 0 : Math.random() * SPREAD_MS);
    }
    this.#isUrgent = false;
  }

  #stop() {
    this.#polled = "";
    clearTimeout(this.#pollTimer);
    this.#request.abort();
    this.#request = new AbortController();
  }

  /** @param {number} waitMs */
  #askAfter(waitMs) {
    const polling = this.#request;
    this.#pollTimer = setTimeout(async () => {
      const hintMs = await this.#ask(polling.signal).catch(() => SPREAD_MS);
      if (polling.signal.aborted) return;
      this.#isFailing = hintMs > 0;
      const usualMs = this.#context.playback.board?.state === "final" ? FINAL_POLL_MS : POLL_MS;
      const isOver = hintMs === 0 && this.#isLastWord(this.#readings[this.#readings.length - 1]);
      if (!isOver) this.#askAfter(Math.max(hintMs, usualMs) * (1 + Math.random() / 2));
      this.#context.onChange();
    }, waitMs);
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<number>} How long to stay away, or 0 after an answer.
   */
  async #ask(signal) {
    const { address, token } = this.#context;
    const [ids, season] = [this.ids, this.#polled];
    const request =
      ids.length === 1
        ? fetch(address.read(season, `players/${encodeURIComponent(ids[0])}/around`, { radius: RADIUS, token }), {
            signal,
          })
        : fetch(address.read(season, "players", { token }), { signal, method: "POST", body: JSON.stringify({ ids }) });
    const timeout = new Promise((_, reject) => setTimeout(reject, ANSWER_WAIT_MS));
    const response = /** @type {Response} */ (await Promise.race([request, timeout]));
    // A player's token that has run out leaves a viewer.
    if (response.status === 401) this.#context.token = undefined;
    if (!response.ok && response.status !== 404) return 1000 * (Number(response.headers.get("retry-after")) || 5);
    const { entries: rows = [], me } = response.ok ? await response.json() : {};
    // Below the exact tier a player has no neighbours.
    const entries = rows.length === 0 && me ? [me] : rows;
    const [arrival, shown] = [Date.now(), this.#context.playback.shownTime()];
    const isNeeded = (/** @type {Reading} */ old) =>
      old.arrival > arrival - MAX_DELAY * 1000 - READING_LIFE_MS || Math.abs(old.arrival - shown) < READING_LIFE_MS;
    this.#readings = [...this.#readings.filter(isNeeded), { arrival, ids: JSON.stringify(ids), season, entries }];
    return 0;
  }
}
