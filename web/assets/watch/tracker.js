// Follows one player, and asks the gateway only while the stream does not have that player.
//
// The gateway has no history below the top 100, so each answer is kept back here until the delay has passed.

import { seasonOf } from "../../client.js";
import { MAX_DELAY } from "../address.js";
import { standingsOf } from "../row.js";

/** @import { Board, Entry } from "../../client.js" */
/** @import { BoardAddress } from "../address.js" */
/** @import { Standing } from "../row.js" */
/** @import { Playback } from "./playback.js" */
/** @import { Saved } from "../saved.js" */

/**
 * @typedef {object} Reading
 * @property {number} arrival
 * @property {string} id
 * @property {string} season
 * @property {(Entry & {place?: number})[]} entries Empty if there is no such player.
 */

/**
 * @typedef {{kind: "found", standings: Standing[], me: Standing}} Found
 * @typedef {Found | {kind: "absent" | "shed" | "asking" | "failing" | "waiting" | "paused"} | {kind: "held", seconds: number}} Whereabouts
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
  /** @type {string | null} */
  id = null;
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

  /** @param {string | null} id */
  follow(id) {
    this.id = id;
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
    const at = board.entries.findIndex((entry) => entry.player_id === this.id);
    // Version 0 stands in for a board that the delay has not reached yet.
    const isStreamEnough = at >= 0 || (board.entries.length < board.limit && board.version > 0);
    const isUnwatched = this.id === null || document.hidden || playback.behind() > MAX_DELAY;
    this.#poll(isUnwatched || isStreamEnough || isShed ? "" : seasonOf(board));
    if (board.version === 0) return { kind: "waiting" };
    if (at >= 0) {
      const standings = standingsOf(board);
      const start = Math.max(0, Math.min(at - RADIUS, standings.length - 2 * RADIUS - 1));
      return { kind: "found", standings: standings.slice(start, start + 2 * RADIUS + 1), me: standings[at] };
    }
    if (isStreamEnough) return { kind: "absent" };
    return isShed ? { kind: "shed" } : this.#fromReadings(board);
  }

  /**
   * @param {Board} board
   * @returns {Whereabouts}
   */
  #fromReadings(board) {
    const { playback, onChange } = this.#context;
    const isFinal = board.state === "final";
    const time = isFinal ? Date.now() : playback.shownTime();
    const readings = this.#readings.filter(({ id, season }) => id === this.id && season === seasonOf(board));
    const last = readings.filter(({ arrival }) => arrival <= time).pop();
    const due = last && (isFinal || this.#isLastWord(last) || last.arrival > time - READING_LIFE_MS) ? last : null;
    const next = readings.find(({ arrival }) => arrival > time);
    clearTimeout(this.#releaseTimer);
    if (next && playback.pausedAt === null)
      this.#releaseTimer = setTimeout(onChange, Math.min(next.arrival - time, 1000));

    if (!due && playback.pausedAt !== null && !isFinal) return { kind: "paused" };
    if (!due && next) return { kind: "held", seconds: Math.ceil((next.arrival - time) / 1000) };
    if (!due) return { kind: this.#isFailing ? "failing" : "asking" };
    const standings = due.entries.map((entry) => ({ entry, place: entry.place ?? entry.rank }));
    const me = standings.find(({ entry }) => entry.player_id === this.id);
    return me ? { kind: "found", standings, me } : { kind: "absent" };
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
    const [id, season] = [this.id ?? "", this.#polled];
    const url = address.read(season, `players/${encodeURIComponent(id)}/around`, { radius: RADIUS, token });
    const timeout = new Promise((_, reject) => setTimeout(reject, ANSWER_WAIT_MS));
    const response = /** @type {Response} */ (await Promise.race([fetch(url, { signal }), timeout]));
    // A player's token that has run out leaves a viewer.
    if (response.status === 401) this.#context.token = undefined;
    if (!response.ok && response.status !== 404) return 1000 * (Number(response.headers.get("retry-after")) || 5);
    const entries = response.ok ? (await response.json()).entries : [];
    const [arrival, shown] = [Date.now(), this.#context.playback.shownTime()];
    const isNeeded = (/** @type {Reading} */ old) =>
      old.arrival > arrival - MAX_DELAY * 1000 - READING_LIFE_MS || Math.abs(old.arrival - shown) < READING_LIFE_MS;
    this.#readings = [...this.#readings.filter(isNeeded), { arrival, id, season, entries }];
    return 0;
  }
}
