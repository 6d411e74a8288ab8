// Which board the viewer is to see: of which season, how far behind, and whether it stands still.
//
// Everything on the page is drawn from `board`, or is dated no later than `shownTime()`, so nothing spoils the video.

import { BoardStream } from "../../client.js";
import { MAX_DELAY } from "../address.js";
import { Saved } from "../saved.js";

/** @import { Board, Connection, Transport } from "../../client.js" */
/** @import { BoardAddress, Parameters } from "../address.js" */

/** Several presses of a button make one new connection. */
const SETTLE_MS = 250;
/** A paused page asks for a board this much older than it needs, since its moment recedes while it connects. */
const CONNECTING_S = 2;

export class Playback {
  /** @type {Board | null} */
  board = null;
  /** Counts the breaks in the sequence of boards, across which a change is no news. */
  take = 0;
  /** Why the gateway refuses the stream, if it does. */
  refusal = "";
  /** @type {BoardStream | null} */
  stream = null;
  /** @type {Saved<number>} */
  #savedPause = new Saved("sessionStorage", `${location.pathname} paused`);
  pausedAt = this.#savedPause.read();
  #opening = 0;
  #address;
  #parameters;
  #transport;
  #onChange;

  /**
   * @param {BoardAddress} address
   * @param {{season?: string, delay?: number, transport?: Transport, parameters: Parameters}} options
   * @param {() => void} onChange
   */
  constructor(address, { season, delay = 0, transport, parameters }, onChange) {
    this.season = season;
    this.delay = delay;
    this.#address = address;
    this.#parameters = parameters;
    this.#transport = transport;
    this.#onChange = onChange;
    this.#open();
  }

  /** @returns {Connection} */
  get connection() {
    return this.stream?.connection ?? "connecting";
  }

  /** The moment of the contest that is on screen, by this device's clock. */
  shownTime() {
    return (this.pausedAt ?? Date.now()) - this.delay * 1000;
  }

  /** In seconds. During a pause it grows, even past what the gateway can serve. */
  behind() {
    return this.delay + (this.pausedAt === null ? 0 : Math.max(0, Math.ceil((Date.now() - this.pausedAt) / 1000)));
  }

  pause() {
    this.#savedPause.write((this.pausedAt = Date.now()));
    this.#onChange();
  }

  /** Plays on from this many seconds behind live. */
  play(behind = this.behind()) {
    this.#savedPause.write((this.pausedAt = null));
    this.delay = Math.max(0, Math.min(MAX_DELAY, behind));
    this.#reopen(SETTLE_MS);
  }

  /** @param {string | undefined} season */
  showSeason(season) {
    this.season = season;
    this.board = null;
    this.#reopen(0);
  }

  /** @param {number} afterMs */
  #reopen(afterMs) {
    this.stream?.close();
    this.stream = null;
    this.refusal = "";
    clearTimeout(this.#opening);
    this.#opening = setTimeout(() => this.#open(), afterMs);
    this.#onChange();
  }

  #open() {
    const delay = this.behind() + (this.pausedAt === null ? 0 : CONNECTING_S);
    if (delay > MAX_DELAY) return;
    const url = this.#address.stream(this.season, { ...this.#parameters, delay: delay || undefined });
    const stream = (this.stream = new BoardStream(url, { transport: this.#transport }));
    stream.on("connection", this.#onChange);
    stream.on("refusal", ({ message }) => {
      this.refusal = message;
      this.#onChange();
    });
    stream.on("board", ({ board, previous }) => {
      this.refusal = "";
      if (this.pausedAt !== null && this.board) return this.#onChange();
      if (this.pausedAt !== null && this.behind() > delay) return this.#reopen(SETTLE_MS);
      if (board.board !== previous?.board || previous.version === 0) this.take += 1;
      this.board = board;
      this.#onChange();
    });
  }
}
