export type Entry = {
  /**
   * The position, from 1. No two entries have the same.
   */
  rank: number;
  player_id: string;
  name?: string;
  /**
   * `null` if infinite.
   */
  score: number | null;
  subscores?: number[];
  meta?: Record<string, string>;
  /**
   * Shares the place of the entry above.
   */
  tied?: boolean;
};
export type State = "live" | "stale" | "frozen" | "final";
export type Board = {
  type: "full";
  board: string;
  version: number;
  limit: number;
  state: State;
  around_me: boolean;
  heartbeat_ms: number;
  title: string;
  format: "number" | "duration";
  decimals: number;
  /**
   * Those of a merged board.
   */
  regions?: string[];
  /**
   * Those of them whose rows may be out of date.
   */
  stale_regions?: string[];
  entries: Entry[];
};
export type Neighbour = Omit<Entry, "rank"> & {
  rank: number | null;
  place?: number;
  rank_estimate?: number;
  error_bound?: number;
  percentile?: number;
  label?: string;
};
export type Reason = "not_found" | "waiting" | "shed" | "frozen" | "unavailable" | "no_stream";
export type Surroundings = {
  me: Neighbour | null;
  /**
   * The player and the neighbours. Empty below an exact tier, and without `me`.
   */
  entries: Neighbour[];
  /**
   * Why there is no `me`.
   */
  reason?: Reason;
};
export type RowUpdate = [step: number, placesGained: number, scoreGained: number, patch?: object];
export type Compact = {
  type: "compact";
  version: number;
  base: number;
  changes: (Entry | RowUpdate)[];
  removed?: number[];
};
export type Around = {
  type: "around";
  player: number;
  player_id: string;
  as_of?: number;
} & Surroundings;
export type AroundCompact = {
  type: "around_compact";
  player: number;
  first_rank: number;
  entries?: (number | Omit<Entry, "rank">)[];
  places?: number[];
};
export type AroundTop = {
  type: "around_top";
  player: number;
  player_id: string;
  radius: number;
};
export type Diff = {
  type: "diff";
  version: number;
  base: number;
  changes: Entry[];
  removed?: string[];
};
export type Status = {
  type: "status";
  version: number;
  as_of: number;
  state: State;
  around_me: boolean;
};
export type Bye = {
  type: "bye";
  reason: string;
  retry_ms: number;
};
export type Transport = "websocket" | "sse";
export type Connection = "connecting" | "open" | "polling" | "reconnecting" | "closed";
export type Details = {
  board: {
    board: Board;
    previous: Board | null;
  };
  around: {
    around: Map<string, Surroundings>;
    previous: Map<string, Surroundings>;
  };
  /**
   * Somebody else is now alone in first place.
   */
  leader: {
    leader: Entry;
    previous: Entry | null;
  };
  season: {
    season: string;
    previous: string;
  };
  state: {
    state: State;
    previous: State;
  };
  connection: {
    connection: Connection;
  };
  /**
   * The server says that the request is wrong.
   */
  refusal: {
    status: number;
    message: string;
  };
};
export type Attempt = {
  transport: Transport;
  /**
   * The stream's when this began, which names the players that it follows.
   */
  address: string;
  /**
   * In the order in which its frames count them.
   */
  players: string[];
  request: AbortController;
  /**
   * The server answered the request.
   */
  isAccepted: boolean;
  /**
   * What this connection has said so far.
   */
  board: Board | null;
  /**
   * When a publisher last saw that board, if its last frame said so, or 0.
   */
  asOf: number;
  /**
   * That board is not shown yet, because a frame about a player must come with it.
   */
  isBoardDeferred: boolean;
  /**
   * Those about the board. The others are not compressed, so they say nothing about decoding.
   */
  frames: number;
  firstFrameAt: number;
  /**
   * The smallest arrival time minus version yet seen.
   */
  leastLag: number;
};
/**
 * The board after a frame. Throws if the frame does not follow from `board`.
 * @param {Board | null} board
 * @param {Board | Diff | Compact | Status | Around | AroundCompact | AroundTop} frame
 * @returns {Board}
 */
export declare function applyFrame(
  board: Board | null,
  frame: Board | Diff | Compact | Status | Around | AroundCompact | AroundTop,
): Board;
/**
 * Each entry's place, which tied entries share: 1, 2, 2, 4.
 * @param {Pick<Board, "entries">} board
 * @returns {number[]}
 */
export declare function placesOf({ entries }: Pick<Board, "entries">): number[];
/**
 * @param {Pick<Board, "board">} board
 * @returns {string} Such as `all` or `2026-w39`.
 */
export declare function seasonOf({ board }: Pick<Board, "board">): string;
/**
 * A score as people read it. It has at least the board's decimals, and is never rounded to them.
 * @param {number | null} score
 * @param {Pick<Board, "format" | "decimals">} board
 * @returns {string}
 */
export declare function formatScore(
  score: number | null,
  { format, decimals }: Pick<Board, "format" | "decimals">,
): string;
/**
 * How a score differs from another, with its sign: `+1,200` or `−0.310`. Empty if either is infinite.
 * @param {number | null} score
 * @param {number | null} from
 * @param {Pick<Board, "format" | "decimals">} board
 * @returns {string}
 */
export declare function formatGap(
  score: number | null,
  from: number | null,
  board: Pick<Board, "format" | "decimals">,
): string;
/** Keeps `board` current until `close()`. */
export declare class BoardStream extends EventTarget {
  #private;
  /**
   * The newest board received. It is kept while reconnecting, and marked `stale` while the gateway has only an older one.
   * @type {Board | null}
   */
  board: Board | null;
  /**
   * It is `polling` while there is no stream and `board` is read every few seconds instead.
   * @type {Connection}
   */
  connection: Connection;
  /**
   * What the last board arrived over.
   * @type {Transport | "polling" | null}
   */
  transport: Transport | "polling" | null;
  /**
   * Where each followed player stands, by the id that was given. A change makes a new Map.
   * @type {Map<string, Surroundings>}
   */
  around: Map<string, Surroundings>;
  /**
   * @param {string | URL} url The stream, with any of its parameters; http or ws, as you like.
   * @param {object} [options]
   * @param {Transport} [options.transport] Use only this one, instead of WebSocket and then SSE.
   * @param {number} [options.longestWaitMs] Between attempts. Leave it alone on a page that a crowd opens.
   * @param {string[]} [options.players] The ids of up to 10 players to follow, in place of the address's `player`.
   * @param {number} [options.radius] How many neighbours each has on each side, from 0 to 10.
   */
  constructor(
    url: string | URL,
    {
      transport,
      longestWaitMs,
      players,
      radius,
    }?: {
      transport?: Transport;
      longestWaitMs?: number;
      players?: string[];
      radius?: number;
    },
  );
  /**
   * Like `addEventListener`, but the listener gets the event's `detail`.
   * @template {keyof Details} Type
   * @param {Type} type
   * @param {(detail: Details[Type]) => void} listener
   * @returns {() => void} Stops listening.
   */
  on<Type extends keyof Details>(type: Type, listener: (detail: Details[Type]) => void): () => void;
  /**
   * Follows these players in place of those before. The board stays while the stream reconnects for them.
   * @param {string[]} players Up to 10 ids. More, or a wrong radius, throw a RangeError.
   * @param {number} [radius] From 0 to 10; by default, as before.
   */
  follow(players: string[], radius?: number): void;
  close(): void;
}
