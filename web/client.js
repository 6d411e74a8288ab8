// Follows a Grandstand board from a browser or Node.js: applies frames, notices a dead or lagging connection,
// reconnects, and polls while it has no stream.

import { Backoff } from "./client/backoff.js";
import { expandCompact } from "./client/compact.js";
import { FollowedPlayers, namePlayers, radiusIn } from "./client/followed.js";
import { locatePlayers } from "./client/locate.js";
import { NewestBoard } from "./client/newest.js";
import { Poller } from "./client/poller.js";
import { readSse, readWebSocket } from "./client/transports.js";

/**
 * @typedef {object} Entry
 * @property {number} rank The position, from 1. No two entries have the same.
 * @property {string} player_id
 * @property {string} [name]
 * @property {number | null} score `null` if infinite.
 * @property {number[]} [subscores]
 * @property {Record<string, string>} [meta]
 * @property {boolean} [tied] Shares the place of the entry above.
 */

/** @typedef {"live" | "stale" | "frozen" | "final"} State */

/**
 * A board has the shape of a full frame, and is never changed in place.
 * @typedef {object} Board
 * @property {"full"} type
 * @property {string} board
 * @property {number} version
 * @property {number} limit
 * @property {State} state
 * @property {boolean} around_me
 * @property {number} heartbeat_ms
 * @property {string} title
 * @property {"number" | "duration"} format
 * @property {number} decimals
 * @property {string[]} [regions] Those of a merged board.
 * @property {string[]} [stale_regions] Those of them whose rows may be out of date.
 * @property {Entry[]} entries
 */

/**
 * A followed player, or one nearby. Below an exact tier `rank` is `null`, and the last four stand in.
 * @typedef {Omit<Entry, "rank"> & {rank: number | null, place?: number, rank_estimate?: number, error_bound?: number,
 *   percentile?: number, label?: string}} Neighbour
 */

/** @typedef {"not_found" | "waiting" | "shed" | "frozen" | "unavailable" | "no_stream"} Reason */

/**
 * Where a followed player stands. It is never changed in place.
 * @typedef {object} Surroundings
 * @property {Neighbour | null} me
 * @property {Neighbour[]} entries The player and the neighbours. Empty below an exact tier, and without `me`.
 * @property {Reason} [reason] Why there is no `me`.
 */

/**
 * @typedef {[step: number, placesGained: number, scoreGained: number, patch?: object]} RowUpdate
 * @typedef {{type: "compact", version: number, base: number, changes: (Entry | RowUpdate)[], removed?: number[]}} Compact
 * @typedef {{type: "around", player: number, player_id: string, as_of?: number} & Surroundings} Around
 * @typedef {{type: "around_compact", player: number, first_rank: number, entries?: (number | Omit<Entry, "rank">)[],
 *   places?: number[]}} AroundCompact
 * @typedef {{type: "around_top", player: number, player_id: string, radius: number}} AroundTop
 * @typedef {{type: "diff", version: number, base: number, changes: Entry[], removed?: string[]}} Diff
 * @typedef {{type: "status", version: number, as_of: number, state: State, around_me: boolean}} Status
 * @typedef {{type: "bye", reason: string, retry_ms: number}} Bye
 * @typedef {"websocket" | "sse"} Transport
 * @typedef {"connecting" | "open" | "polling" | "reconnecting" | "closed"} Connection
 */

/**
 * The `detail` of each of a stream's events.
 * @typedef {object} Details
 * @property {{board: Board, previous: Board | null}} board
 * @property {{around: Map<string, Surroundings>, previous: Map<string, Surroundings>}} around
 * @property {{leader: Entry, previous: Entry | null}} leader Somebody else is now alone in first place.
 * @property {{season: string, previous: string}} season
 * @property {{state: State, previous: State}} state
 * @property {{connection: Connection}} connection
 * @property {{status: number, message: string}} refusal The server says that the request is wrong.
 */

/**
 * One try at a connection.
 * @typedef {object} Attempt
 * @property {Transport} transport
 * @property {string} address The stream's when this began, which names the players that it follows.
 * @property {string[]} players In the order in which its frames count them.
 * @property {AbortController} request
 * @property {boolean} isAccepted The server answered the request.
 * @property {Board | null} board What this connection has said so far.
 * @property {number} asOf When a publisher last saw that board, if its last frame said so, or 0.
 * @property {boolean} isBoardDeferred That board is not shown yet, because a frame about a player must come with it.
 * @property {number} frames Those about the board. The others are not compressed, so they say nothing about decoding.
 * @property {number} firstFrameAt
 * @property {number} leastLag The smallest arrival time minus version yet seen.
 */

const FIRST_FRAME_WAIT_MS = 8000;
/** A stream that hangs must not leave the screen blank until it is given up. */
const BLANK_WAIT_MS = 3000;
/** The first poll comes within this long when somebody is waiting for it. */
const URGENT_POLL_MS = 1000;
/** A client that is turned away and has polls to show asks for the stream after one to two times this. */
const POLLING_RETRY_MS = 10000;
/** A `bye` with one of these reasons means that ranks and "around me" are shed too. */
const OVERLOAD_REASONS = ["overloaded", "full"];
const USUAL_HEARTBEAT_MS = 5000;
const MAX_LAG_MS = 10000;
/** A browser that cannot decode compressed frames loses the connection within this many. */
const EARLY_FRAMES = 3;
const FAILURES_BEFORE_PLAIN = 2;
const FAILURES_BEFORE_FALLBACK = 3;
const WAKING_EVENTS = ["online", "pageshow", "visibilitychange", "resume", "focus"];

/**
 * The board after a frame. Throws if the frame does not follow from `board`.
 * @param {Board | null} board
 * @param {Board | Diff | Compact | Status | Around | AroundCompact | AroundTop} frame
 * @returns {Board}
 */
export function applyFrame(board, frame) {
  if (frame.type === "full") return frame;
  if (!board) throw new Error("the stream did not start with a full frame");
  if (frame.type !== "diff" && frame.type !== "compact" && frame.type !== "status") return board;
  const base = frame.type === "status" ? frame.version : frame.base;
  if (base !== board.version) throw new Error(`a frame builds on version ${base}, not ${board.version}`);
  if (frame.type === "status") return { ...board, state: frame.state, around_me: frame.around_me };

  const { changes, removed = [] } = frame.type === "compact" ? expandCompact(board, frame) : frame;
  const dropped = new Set([...changes.map((change) => change.player_id), ...removed]);
  const rows = board.entries.filter((entry) => !dropped.has(entry.player_id));
  for (const change of changes) rows.splice(change.rank - 1, 0, change);
  const entries = rows.slice(0, board.limit).map((row, at) => (row.rank === at + 1 ? row : { ...row, rank: at + 1 }));
  return { ...board, version: frame.version, entries };
}

/**
 * Each entry's place, which tied entries share: 1, 2, 2, 4.
 * @param {Pick<Board, "entries">} board
 * @returns {number[]}
 */
export function placesOf({ entries }) {
  let place = 0;
  return entries.map((entry) => (entry.tied ? place : (place = entry.rank)));
}

/**
 * @param {Pick<Board, "board">} board
 * @returns {string} Such as `all` or `2026-w39`.
 */
export function seasonOf({ board }) {
  return board.slice(board.lastIndexOf(":") + 1);
}

/** @type {Intl.NumberFormat[]} By decimals. Making one takes as long as using it a hundred times. */
const numberFormats = [];

/**
 * A score as people read it. It has at least the board's decimals, and is never rounded to them.
 * @param {number | null} score
 * @param {Pick<Board, "format" | "decimals">} board
 * @returns {string}
 */
export function formatScore(score, { format, decimals }) {
  if (score === null) return "∞";
  if (format !== "duration") {
    const digits = { minimumFractionDigits: decimals, maximumFractionDigits: 20 };
    return (numberFormats[decimals] ??= new Intl.NumberFormat("en-US", digits)).format(score);
  }
  const ms = Math.round(Math.abs(score));
  const padded = (/** @type {number} */ value, digits = 2) => String(Math.floor(value)).padStart(digits, "0");
  const minutes = ms >= 3600000 ? `${padded(ms / 3600000, 1)}:${padded((ms / 60000) % 60)}` : padded(ms / 60000, 1);
  return `${score < 0 ? "-" : ""}${minutes}:${padded((ms / 1000) % 60)}.${padded(ms % 1000, 3)}`;
}

/**
 * How a score differs from another, with its sign: `+1,200` or `−0.310`. Empty if either is infinite.
 * @param {number | null} score
 * @param {number | null} from
 * @param {Pick<Board, "format" | "decimals">} board
 * @returns {string}
 */
export function formatGap(score, from, board) {
  if (score === null || from === null) return "";
  // Subtracting decimals leaves binary noise after the fifteenth digit.
  const exactDecimals = 15 - Math.ceil(Math.log10(Math.max(Math.abs(score), Math.abs(from))));
  const gap = Number(Math.abs(score - from).toFixed(Math.max(0, Math.min(20, exactDecimals))));
  return (gap === 0 ? "" : score > from ? "+" : "−") + formatScore(gap, board).replace(/^0:0?/, "");
}

/** Keeps `board` current until `close()`. */
export class BoardStream extends EventTarget {
  /**
   * The newest board received. It is kept while reconnecting, and marked `stale` while the gateway has only an older one.
   * @type {Board | null}
   */
  board = null;
  /**
   * It is `polling` while there is no stream and `board` is read every few seconds instead.
   * @type {Connection}
   */
  connection = "connecting";
  /**
   * What the last board arrived over.
   * @type {Transport | "polling" | null}
   */
  transport = null;
  /**
   * Where each followed player stands, by the id that was given. A change makes a new Map.
   * @type {Map<string, Surroundings>}
   */
  around = new Map();

  /** @type {URL} */
  #url;
  /** @type {Transport[]} */
  #transports;
  /** @type {string[]} */
  #players;
  #radius;
  /** @type {Attempt | null} */
  #attempt = null;
  /** What the attempt has said about its players. */
  #followed = new FollowedPlayers();
  /** The watchdog during an attempt, and the backoff between two. */
  #timer = 0;
  /** By the wall clock, because the monotonic one stops while a device sleeps. */
  #silentAfter = 0;
  #backoff;
  #decodeFailures = 0;
  /** @type {Entry | null} The last one who was alone in first place this season. */
  #leader = null;
  #newest = new NewestBoard();
  /** @type {Poller} */
  #poller;
  /** How many polls in a row have brought a board older than the one shown. */
  #outdatedPolls = 0;
  /** What the gateway last said or implied about `around_me`, which a poll does not say. */
  #hasAroundMe = true;
  #lacksSlot = false;

  /**
   * @param {string | URL} url The stream, with any of its parameters; http or ws, as you like.
   * @param {object} [options]
   * @param {Transport} [options.transport] Use only this one, instead of WebSocket and then SSE.
   * @param {number} [options.longestWaitMs] Between attempts. Leave it alone on a page that a crowd opens.
   * @param {string[]} [options.players] The ids of up to 10 players to follow, in place of the address's `player`.
   * @param {number} [options.radius] How many neighbours each has on each side, from 0 to 10.
   */
  constructor(url, { transport, longestWaitMs, players, radius } = {}) {
    super();
    this.#url = new URL(url, globalThis.location?.href);
    if (!this.#url.searchParams.has("frames")) this.#url.searchParams.set("frames", "compact");
    this.#players = [...new Set(players ?? this.#url.searchParams.getAll("player"))];
    this.#radius = radius ?? radiusIn(this.#url);
    if (players || radius !== undefined) namePlayers(this.#url, this.#players, this.#radius);
    this.#locatePlayers();
    this.#transports = transport ? [transport] : "WebSocket" in globalThis ? ["websocket", "sse"] : ["sse"];
    this.#backoff = new Backoff(longestWaitMs);
    this.#poller = new Poller(this.#url, {
      onBoard: (board, asOf) => this.#receivePoll(board, asOf),
      onFailure: (refusal) => {
        this.#setConnection(this.board ? "reconnecting" : "connecting");
        if (refusal) this.#emit("refusal", refusal);
      },
    });
    this.#poller.pollWithin(BLANK_WAIT_MS + Math.random() * URGENT_POLL_MS);
    this.#listen("addEventListener");
    this.#connect();
  }

  /**
   * Like `addEventListener`, but the listener gets the event's `detail`.
   * @template {keyof Details} Type
   * @param {Type} type
   * @param {(detail: Details[Type]) => void} listener
   * @returns {() => void} Stops listening.
   */
  on(type, listener) {
    const relay = (/** @type {Event} */ event) => listener(/** @type {CustomEvent} */ (event).detail);
    this.addEventListener(type, relay);
    return () => this.removeEventListener(type, relay);
  }

  /**
   * Follows these players in place of those before. The board stays while the stream reconnects for them.
   * @param {string[]} players Up to 10 ids. More, or a wrong radius, throw a RangeError.
   * @param {number} [radius] From 0 to 10; by default, as before.
   */
  follow(players, radius = this.#radius) {
    const distinct = [...new Set(players)];
    namePlayers(this.#url, distinct, radius);
    this.#players = distinct;
    this.#radius = radius;
    const previous = this.around;
    this.#locatePlayers();
    this.#reconnectForPlayers();
    this.#announceAround(previous);
  }

  close() {
    this.#listen("removeEventListener");
    this.#disconnect();
    this.#poller.stop();
    this.#setConnection("closed");
  }

  /** @param {"addEventListener" | "removeEventListener"} method */
  #listen(method) {
    for (const type of WAKING_EVENTS) globalThis[method]?.(type, this.#wake, true);
  }

  /**
   * After sleep or a change of network, a socket can look open and be dead.
   * @type {(event: Event) => void}
   */
  #wake = (event) => {
    const wasCutOff = event.type === "online" || ("persisted" in event && event.persisted);
    const isShownAgain = event.type === "visibilitychange" && !document.hidden;
    if (isShownAgain && this.board && this.#poller.isRunning) this.#poller.pollWithin(Math.random() * URGENT_POLL_MS);
    const mayGetSlot = isShownAgain && this.#lacksSlot && !this.#attempt;
    if (wasCutOff || mayGetSlot || (this.#attempt && Date.now() > this.#silentAfter)) {
      this.#connect();
      this.#reportNoStream();
    }
  };

  /** @param {Transport} [transport] */
  #connect(transport = this.#transports[0]) {
    this.#disconnect();
    const url = new URL(this.#url.href.replace(/^(http|ws)/, transport === "sse" ? "http" : "ws"));
    url.hash = "";
    if (this.#decodeFailures >= FAILURES_BEFORE_PLAIN) url.searchParams.set("compress", "off");
    /** @type {Attempt} */
    const attempt = {
      transport,
      address: this.#url.href,
      players: url.searchParams.getAll("player"),
      request: new AbortController(),
      isAccepted: false,
      board: null,
      asOf: 0,
      isBoardDeferred: false,
      frames: 0,
      firstFrameAt: 0,
      leastLag: Infinity,
    };
    this.#attempt = attempt;
    this.#followed = new FollowedPlayers();
    this.#expectFrameWithin(attempt, FIRST_FRAME_WAIT_MS);
    const read = transport === "sse" ? readSse : readWebSocket;
    const reading = read(url, {
      signal: attempt.request.signal,
      onAccepted: () => (attempt.isAccepted = true),
      onFrame: (json) => this.#receive(attempt, json),
    });
    reading.catch(() => ({})).then((ending) => attempt === this.#attempt && this.#onConnectionLost(attempt, ending));
  }

  /**
   * @param {Attempt} attempt
   * @param {string} json
   */
  #receive(attempt, json) {
    if (attempt !== this.#attempt) return;
    /** @type {Parameters<typeof applyFrame>[1] | Bye} */
    let frame;
    let isPersonal;
    try {
      frame = JSON.parse(json);
      if (frame.type === "bye") {
        if (OVERLOAD_REASONS.includes(frame.reason)) this.#hasAroundMe = false;
        return this.#retry(attempt, { hintMs: frame.retry_ms });
      }
      attempt.board = applyFrame(attempt.board, frame);
      isPersonal = this.#followed.take(frame);
    } catch {
      this.#decodeFailures = FAILURES_BEFORE_PLAIN;
      return this.#retry(attempt);
    }

    if (isPersonal) {
      if (!this.#followed.isFrameDue(attempt.board)) this.#show(attempt, attempt.board);
      return;
    }

    const now = performance.now();
    attempt.frames += 1;
    if (attempt.frames === 1) attempt.firstFrameAt = now;
    if (attempt.frames === EARLY_FRAMES) this.#decodeFailures = 0;
    // Only a diff is sure to be fresh: a full frame may carry the version of a board that has long been quiet.
    if (frame.type === "diff" || frame.type === "compact") {
      const lag = now - frame.version;
      attempt.leastLag = Math.min(attempt.leastLag, lag);
      if (lag - attempt.leastLag > MAX_LAG_MS) return this.#retry(attempt);
    }
    this.#expectFrameWithin(attempt, 2 * attempt.board.heartbeat_ms + 1000);
    attempt.asOf = frame.type === "status" ? frame.as_of : 0;
    // A board that has lost a followed player waits for the frame that says where to, but never past the next board.
    attempt.isBoardDeferred = !attempt.isBoardDeferred && this.#followed.isFrameDue(attempt.board);
    if (!attempt.isBoardDeferred) this.#show(attempt, attempt.board);
  }

  /**
   * Makes what the connection has said the stream's own, and tells the listeners.
   * @param {Attempt} attempt
   * @param {Board} received
   */
  #show(attempt, received) {
    attempt.isBoardDeferred = false;
    this.#poller.stop();
    this.#lacksSlot = false;
    this.#hasAroundMe = received.around_me;
    const previous = this.board;
    const previousAround = this.around;
    const board = this.#newest.choose(received, attempt.asOf, performance.now());
    this.board = board;
    this.transport = attempt.transport;
    this.#locatePlayers(board.board === previous?.board ? previousAround : new Map());
    const isSame =
      board.entries === previous?.entries && board.state === previous.state && board.around_me === previous.around_me;
    this.#setConnection("open");
    if (!isSame) this.#announce(board, previous);
    this.#announceAround(previousAround);
    this.#reconnectForPlayers();
  }

  /**
   * An attempt that has no board yet is left to get one, so many changes in a row make few connections. While "around me"
   * is off, a new connection would learn nothing, and an overloaded gateway might turn it away.
   */
  #reconnectForPlayers() {
    const attempt = this.#attempt;
    if (attempt?.board?.around_me && attempt.address !== this.#url.href) this.#connect(attempt.transport);
  }

  /**
   * Brings `around` up to date.
   * @param {Map<string, Surroundings>} [known] What may stay until the stream says otherwise.
   */
  #locatePlayers(known = this.around) {
    const { board } = this;
    const attempt = this.#attempt;
    // A connection whose board is older than the one shown has older ranks too.
    const isStreamCurrent = board !== null && attempt?.board?.entries === board.entries;
    this.around = locatePlayers(this.#players, this.around, {
      board,
      radius: this.#radius,
      known,
      isPolling: this.transport === "polling",
      fromStream: isStreamCurrent ? (id) => this.#followed.get(attempt.players.indexOf(id), board) : null,
    });
  }

  /** @param {Map<string, Surroundings>} previous */
  #announceAround(previous) {
    if (this.around !== previous) this.#emit("around", { around: this.around, previous });
  }

  /**
   * @param {import("./client/poller.js").PolledBoard} polled
   * @param {number} asOf
   */
  #receivePoll(polled, asOf) {
    const previous = this.board;
    /** @type {Board} */
    const board = {
      ...polled,
      around_me: this.#hasAroundMe,
      heartbeat_ms: previous?.heartbeat_ms ?? USUAL_HEARTBEAT_MS,
      ...(previous?.regions && { regions: previous.regions }),
    };
    if (this.#newest.isOlder(board, asOf)) {
      // One older answer is usual, since caches differ. More mean that polling does not keep the board current.
      this.#outdatedPolls += 1;
      if (this.#outdatedPolls > 1) this.#setConnection("reconnecting");
      return;
    }
    this.#outdatedPolls = 0;
    const isSame = JSON.stringify(board) === JSON.stringify(previous);
    if (!isSame) this.board = this.#newest.choose(board, asOf, performance.now());
    this.transport = "polling";
    const previousAround = this.around;
    this.#locatePlayers();
    this.#setConnection("polling");
    if (!isSame) this.#announce(board, previous);
    this.#announceAround(previousAround);
  }

  /**
   * @param {Board} board
   * @param {Board | null} previous
   */
  #announce(board, previous) {
    const isSameSeason = board.board === previous?.board;
    const lastLeader = isSameSeason ? this.#leader : null;
    const leader = (this.#leader = (board.entries[1]?.tied ? lastLeader : board.entries[0]) ?? lastLeader);
    this.#emit("board", { board, previous });
    if (!previous) return;
    if (!isSameSeason) this.#emit("season", { season: seasonOf(board), previous: seasonOf(previous) });
    if (board.state !== previous.state) this.#emit("state", { state: board.state, previous: previous.state });
    if (leader && leader.player_id !== lastLeader?.player_id) this.#emit("leader", { leader, previous: lastLeader });
  }

  /**
   * @template {keyof Details} Type
   * @param {Type} type
   * @param {Details[Type]} detail
   */
  #emit(type, detail) {
    if (this.connection === "closed" && type !== "connection") return;
    this.dispatchEvent(Object.assign(new Event(type), { detail }));
  }

  /**
   * @param {Attempt} attempt
   * @param {number} waitMs
   */
  #expectFrameWithin(attempt, waitMs) {
    clearTimeout(this.#timer);
    this.#silentAfter = Date.now() + waitMs;
    this.#timer = setTimeout(() => this.#onConnectionLost(attempt), waitMs);
  }

  /**
   * @param {Attempt} attempt
   * @param {import("./client/transports.js").Ending} [ending]
   */
  #onConnectionLost(attempt, { refusal, retryAfterMs, lacksSlot = false } = {}) {
    // A connection that ends or goes silent just after it was accepted may have failed on compression.
    if (attempt.isAccepted && attempt.frames < EARLY_FRAMES && !lacksSlot) this.#decodeFailures += 1;
    this.#retry(attempt, { retryAfterMs, lacksSlot, isRefused: Boolean(refusal) });
    if (refusal) this.#emit("refusal", refusal);
  }

  /**
   * @param {Attempt} attempt
   * @param {{hintMs?: number, retryAfterMs?: number, lacksSlot?: boolean, isRefused?: boolean}} [cause]
   */
  #retry(attempt, { hintMs, retryAfterMs = 0, lacksSlot = false, isRefused = false } = {}) {
    // Something in between may be blocking this transport, so the next one is tried at once.
    const fallback = this.#transports[this.#transports.indexOf(attempt.transport) + 1];
    if (fallback && attempt.frames === 0 && hintMs === undefined) {
      this.#connect(fallback);
      return this.#reportNoStream();
    }

    this.#disconnect();
    const lastedMs = attempt.frames > 0 ? performance.now() - attempt.firstFrameAt : 0;
    const waitMs = Math.max(this.#waitMs(lastedMs, hintMs), retryAfterMs && retryAfterMs * (1 + Math.random()));
    // Something in between may also let a transport start and then cut it.
    const keepsFailing = this.#backoff.failures >= FAILURES_BEFORE_FALLBACK;
    this.#timer = setTimeout(() => this.#connect(keepsFailing ? fallback : undefined), waitMs);

    this.#lacksSlot = lacksSlot;
    this.#poller.isBrisk = lacksSlot;
    // A stream that worked is tried once more before any poll, or each deploy would set its whole crowd polling.
    if (isRefused) this.#poller.stop();
    else if (attempt.frames === 0 || lacksSlot) this.#startPolling();
    this.#reportNoStream();
  }

  /**
   * How long to wait before the next attempt.
   * @param {number} lastedMs
   * @param {number} [hintMs] What a `bye` asked for.
   */
  #waitMs(lastedMs, hintMs) {
    const waitMs = this.#backoff.wait(lastedMs, hintMs, Math.random());
    if (hintMs === undefined || this.connection !== "polling") return waitMs;
    // Attempts become rarer by more than the polls add, so polling does not add to an overload.
    return Math.max(waitMs, Math.min(POLLING_RETRY_MS * (1 + Math.random()), this.#backoff.longestWaitMs));
  }

  #startPolling() {
    if (!this.board) this.#poller.pollWithin(Math.random() * URGENT_POLL_MS);
    else if (!this.#poller.isRunning) this.#poller.pollWithin();
  }

  #reportNoStream() {
    if (this.connection === "polling" && this.#poller.isRunning) return;
    this.#setConnection(this.board ? "reconnecting" : "connecting");
  }

  #disconnect() {
    clearTimeout(this.#timer);
    this.#attempt?.request.abort();
    this.#attempt = null;
  }

  /** @param {Connection} connection */
  #setConnection(connection) {
    if (connection === this.connection || this.connection === "closed") return;
    this.connection = connection;
    this.#emit("connection", { connection });
  }
}
