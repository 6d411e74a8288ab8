// The true standings, the review queue, bans, and one player's results.

import { find, make, setText } from "../assets/dom.js";
import { nameOf } from "./desk.js";
import {
  afterAMoment,
  aside,
  button,
  chip,
  confirmed,
  guarded,
  isolated,
  line,
  say,
  setChip,
  showList,
} from "./widgets.js";

/**
 * @typedef {import("./desk.js").Desk} Desk
 * @typedef {import("./api.js").Listed} Listed
 * @typedef {{player_id: string, name?: string}} Player
 */

/** @type {Record<string, string>} */
const HOLDS = {
  score: "Over the limit",
  pace: "Too fast",
  lead: "Far ahead",
  late: "Late",
  freeze: "Frozen",
  delay: "Delayed",
};

/** @param {Desk} desk @param {Player} player */
export async function ban(desk, player) {
  const { player_id } = player;
  const ruling = { action: "ban", player_id };
  const { changed } = await desk.request("rulings", "POST", { ...ruling, dry_run: true });
  const body = [
    changed > 0
      ? "They come off the board at once, and the ranks close up. You can undo it."
      : "Nobody with this id has a score. Is it typed right?",
  ];
  await desk.ruleIfSure(ruling, { title: `Ban ${nameOf(player)}?`, body, yes: "Ban" }, `${nameOf(player)} is banned.`);
}

/** @param {Desk} desk @param {Listed[]} held */
export function showPlayers(desk, held) {
  const { entries, banned, is_attached, held: count } = desk.overview;
  const rows = (entries ?? []).map((entry) => ({ ...entry, board: desk.id }));
  showList(find("#truth"), rows, (row, at) => {
    const actions = [button("Ban", nameOf(row), () => ban(desk, row))];
    if (!is_attached) actions.unshift(button("Results", `of ${nameOf(row)}`, () => openPlayer(desk, row)));
    const inPublic = row.public_rank === at + 1 ? "" : row.public_rank === null ? "not shown" : `#${row.public_rank}`;
    return make(
      "tr",
      {},
      make("td", { className: "place" }, String(at + 1)),
      make(
        "td",
        { className: "player" },
        isolated(row.name ?? row.player_id),
        row.name ? aside(isolated(row.player_id)) : "",
      ),
      make("td", { className: "number" }, desk.scoreOf(row)),
      make("td", { className: "public" }, inPublic, row.withheld > 0 ? chip(`+${row.withheld}`, "warn") : ""),
      make("td", { className: "actions" }, ...actions),
    );
  });
  setText(
    find("#no-truth"),
    !entries ? "Too many results are kept back to show the truth here." : entries.length === 0 ? "No scores yet." : "",
  );

  setChip(
    find("#held"),
    count > held.length ? `${held.length} of ${count}` : String(count),
    count > 0 ? "warn" : "plain",
  );
  showList(
    find("#review"),
    held.map((listed) => ({ ...listed, board: desk.id })),
    (listed) => resultLine(desk, listed, [isolated(listed.result.name ?? listed.result.player_id), " "], () => {}),
    "Nothing waits for you.",
  );

  const unban = (/** @type {string} */ player_id) =>
    desk.rule({ action: "unban", player_id }, `${nameOf({ player_id })} is back.`);
  showList(
    find("#banned"),
    banned.map((id) => [id, desk.id]),
    ([id]) => line([isolated(id)], afterAMoment(button("Unban", id, () => unban(id)))),
    "Nobody.",
  );
}

/** @param {Desk} desk @param {Listed} listed @param {(Node | string)[]} lead @param {() => unknown} after */
function resultLine(desk, { result, holds = [], void: isVoid, original }, lead, after) {
  const ids = { player_id: result.player_id, match_id: result.match_id };
  const subject = `${nameOf(result)}'s ${desk.scoreOf(result)}`;
  const needsReview = !isVoid && holds.some((hold) => hold !== "freeze" && hold !== "delay");
  const act = (/** @type {string} */ label, /** @type {() => Promise<unknown>} */ rule) =>
    button(label, subject, () => rule().then(after));
  const takeOff = (/** @type {string} */ label) => {
    const question = {
      title: `${label} ${subject}?`,
      body: ["It will not count. You can restore it from the player's results."],
      yes: label,
    };
    return act(label, () =>
      desk.ruleIfSure({ action: label.toLowerCase(), ...ids }, question, `${subject} does not count.`),
    );
  };
  const approve = (/** @type {string} */ label) =>
    afterAMoment(act(label, () => desk.rule({ action: "approve", ...ids }, `${subject} counts.`)));
  const correct = async () => {
    /** @type {Record<string, [string, string?]>} */
    const fields = { score: ["Score", desk.scoreOf({ score: result.score })], note: ["Note for the log"] };
    if (result.subscores) fields.subscores = ["Subscores", result.subscores.join(" ")];
    const answer = await confirmed({ title: `Correct ${subject}`, yes: "Correct", isDangerous: false, fields });
    if (answer)
      await desk.rule(
        {
          action: "correct",
          ...ids,
          ...(await desk.readScore(answer.score, answer.subscores ?? "")),
          note: answer.note || undefined,
        },
        "It is corrected.",
      );
  };

  const marks = isVoid ? [chip("Void", "bad")] : holds.map((hold) => chip(HOLDS[hold] ?? hold, "warn"));
  const actions = isVoid
    ? [approve("Restore")]
    : needsReview
      ? [approve("Approve"), takeOff("Reject")]
      : [takeOff("Void")];
  const when = new Date(result.ended_at).toLocaleString();
  const about = aside("match ", isolated(result.match_id), ` · ${when}${original ? " · corrected" : ""}`);
  return line(
    [...lead, make("b", {}, desk.scoreOf(result)), about],
    ...marks,
    make("span", { className: "actions" }, ...actions, act("Correct", correct)),
  );
}

/** @param {Desk} desk @param {Player} player */
export async function openPlayer(desk, player) {
  const { player_id } = player;
  const dialog = /** @type {HTMLDialogElement} */ (find("#player"));
  const load = async () => {
    /** @type {{items: Listed[], next: string | null}} */
    const { items, next } = await desk.request(`players/${encodeURIComponent(player_id)}?limit=1000`);
    items.sort((a, b) => Date.parse(b.result.ended_at) - Date.parse(a.result.ended_at));
    const lines = items.map((listed) => resultLine(desk, listed, [], load));
    const more = next ? "Only 1,000 are shown. The admin API has the rest." : items.length === 0 ? "No results." : "";
    find("#results").replaceChildren(...lines, ...(more ? [make("li", { className: "hint" }, more)] : []));
  };
  await load();
  setText(find("#player-title"), `Results of ${nameOf(player)}`);
  find("#rename").onclick = guarded(async () => {
    const answer = await confirmed({
      title: `Rename ${nameOf(player)}`,
      body: ["An empty name brings their own back."],
      yes: "Rename",
      isDangerous: false,
      fields: { name: ["Name", player.name] },
    });
    if (answer) await desk.rule({ action: "rename", player_id, name: answer.name }, "The name is changed.");
  });
  find("#erase").onclick = guarded(async () => {
    const question = {
      title: `Erase ${nameOf(player)}?`,
      body: ["All their results on this board are deleted. This cannot be undone."],
      yes: "Erase for good",
    };
    if (!(await desk.ruleIfSure({ action: "erase", player_id }, question, ""))) return;
    dialog.close();
    say("The player is erased.", "good");
  });
  dialog.showModal();
}
