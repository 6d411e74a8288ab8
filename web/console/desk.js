// The chosen board, and the way to rule on it.

import { formatScore } from "../client.js";
import { ask } from "./api.js";
import { confirmed, say } from "./widgets.js";

/** It stays with its own board, whichever is chosen while a question is open. */
export class Desk {
  /** @param {string} id @param {import("./api.js").Overview} overview @param {() => void} refresh */
  constructor(id, overview, refresh) {
    this.id = id;
    this.overview = overview;
    this.refresh = refresh;
  }

  /** @param {string} path @param {string} [method] @param {object} [body] */
  request(path, method, body) {
    return ask(`boards/${this.id}/${path}`, method, body);
  }

  /**
   * @param {import("./api.js").Ruling} ruling
   * @param {string} done What to say afterwards.
   * @returns {Promise<import("./api.js").Ruled>}
   */
  async rule(ruling, done) {
    const ruled = await this.request("rulings", "POST", ruling);
    say(ruled.took_effect ? done : "That was so already.", ruled.took_effect ? "good" : "plain");
    this.refresh();
    return ruled;
  }

  /**
   * Asks first, and takes a note for the log.
   * @param {import("./api.js").Ruling} ruling
   * @param {{title: string, body: string[], yes: string}} question
   * @param {string} done
   */
  async ruleIfSure(ruling, question, done) {
    const answer = await confirmed({
      ...question,
      fields: ruling.action === "erase" ? {} : { note: ["Note for the log"] },
    });
    return answer && this.rule({ ...ruling, note: answer.note || undefined }, done);
  }

  /** @param {{score: number | null, subscores?: number[]}} scored */
  scoreOf({ score, subscores = [] }) {
    return [formatScore(score, this.overview), ...subscores].join(" / ");
  }

  /**
   * Has the server read a typed score as it reads a sheet's, so that `1:23.456` and `1,200` mean the same in both.
   * @param {string} score
   * @param {string} subscores With spaces between.
   * @returns {Promise<{score: number, subscores?: number[]}>}
   */
  async readScore(score, subscores) {
    const numbers = subscores.split(/\s+/).filter(Boolean);
    const names = numbers.map((_, at) => `subscore${at + 1}`);
    const cells = ["p", score, ...numbers].map((cell) => `"${cell.replace(/"/g, '""')}"`);
    const sheet = new Blob([`${["player_id", "score", ...names]}\n${cells}`]);
    const [read] = (
      await this.request("sheet", "POST", sheet).catch((error) =>
        Promise.reject(new Error(error.message.replace("line 2: ", ""))),
      )
    ).results;
    return { score: read.score, subscores: read.subscores };
  }
}

/** @param {{player_id: string, name?: string}} player */
export function nameOf({ player_id, name }) {
  // Isolated, since it goes into sentences.
  return `\u2068${name?.trim() || player_id}\u2069`;
}
