// Decides where to show each followed player: as the stream says, or else as the board or earlier frames suggest.

import { absentFor, isPossibleId, surroundingsOn } from "./followed.js";

/** @import { Board, Surroundings } from "../client.js" */

/**
 * @typedef {object} Sources
 * @property {Board | null} board The board that is shown.
 * @property {number} radius
 * @property {Map<string, Surroundings>} known Earlier answers, which may stay until the stream says otherwise.
 * @property {boolean} isPolling The board came from a poll.
 * @property {((id: string) => Surroundings | null) | null} fromStream Returns what the stream has said about a player.
 *   It is `null` unless the stream's board is the one that is shown.
 */

/**
 * Returns where each player stands. What has not changed keeps its identity, and so does `previous` if nothing has.
 * @param {string[]} players
 * @param {Map<string, Surroundings>} previous
 * @param {Sources} sources
 * @returns {Map<string, Surroundings>}
 */
export function locatePlayers(players, previous, sources) {
  const around = new Map();
  for (const id of players) {
    const surroundings = locate(id, sources);
    const isSame = JSON.stringify(surroundings) === JSON.stringify(previous.get(id));
    around.set(id, isSame ? previous.get(id) : surroundings);
  }
  const hasChanged = around.size !== previous.size || [...around].some(([id, now]) => now !== previous.get(id));
  return hasChanged ? around : previous;
}

/**
 * @param {string} id
 * @param {Sources} sources
 * @returns {Surroundings}
 */
function locate(id, { board, radius, known, isPolling, fromStream }) {
  if (!isPossibleId(id)) return absentFor("not_found");
  if (!board) return absentFor("waiting");
  const streamed = fromStream?.(id);
  if (streamed) return streamed;
  if (fromStream && !board.around_me) return absentFor(board.state === "frozen" ? "frozen" : "shed");

  const earlier = known.get(id);
  const onBoard = surroundingsOn(board, earlier?.me?.player_id ?? id, radius);
  if (isPolling) return onBoard ?? absentFor("no_stream");
  if (onBoard && onBoard.me?.rank !== earlier?.me?.rank) return onBoard;
  const hasLeftBoard = !onBoard && (earlier?.me?.rank ?? Infinity) <= board.entries.length;
  return earlier && !hasLeftBoard ? earlier : absentFor("waiting");
}
