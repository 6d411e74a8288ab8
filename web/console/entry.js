// Scores that the organiser enters, one at a time or as a sheet.

import { make } from "../assets/dom.js";
import { nameOf } from "./desk.js";
import { chip, confirmed, isolated, line, onSubmit, say } from "./widgets.js";

/** @param {() => import("./desk.js").Desk} chosen */
export function wireEntry(chosen) {
  // The same until it has been answered, so that trying again after a lost answer counts once.
  const newMatchId = () => `console-${Date.now().toString(36)}-${Math.random().toString(36).slice(2, 8)}`;
  let matchId = newMatchId();
  onSubmit("#enter", async ({ player, name, score, subscores }, form) => {
    const desk = chosen();
    const result = {
      match_id: matchId,
      player_id: player.trim(),
      name: name.trim() || undefined,
      ...(await desk.readScore(score, subscores)),
    };
    await desk.rule(
      { action: "enter", results: [result] },
      `${desk.scoreOf(result)} is entered for ${nameOf(result)}.`,
    );
    matchId = newMatchId();
    form.reset();
  });

  onSubmit("#import", async ({ file, action, mark, round }, form) => {
    const desk = chosen();
    const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const query = new URLSearchParams({
      timezone,
      ...(mark && { decimal_mark: mark }),
      ...(round.trim() && { round: round.trim() }),
    });
    const { results, unused_columns } = await desk.request(`sheet?${query}`, "POST", file);
    const isUndated = results.some((/** @type {{ended_at?: string}} */ result) => !result.ended_at);
    const season = action === "replace" && isUndated ? desk.overview.season : undefined;
    const ruling = {
      action,
      results,
      season,
      round: (action === "replace" && round.trim()) || undefined,
      note: file.name.slice(0, 100),
    };
    /** @type {import("./api.js").Ruled} */
    const {
      took_effect,
      added,
      changed,
      voided,
      changes = [],
    } = await desk.request("rulings", "POST", { ...ruling, dry_run: true });
    if (!took_effect)
      return say(
        `The board has all of this already.${action === "enter" ? " If these are new results, name their round." : ""}`,
        "plain",
      );

    const lines = changes.map(({ player_id, before, after }) => {
      const scores = [before, after].filter((score) => score !== null).map((score) => desk.scoreOf({ score }));
      const kind =
        before === null ? chip("Added", "good") : after === null ? chip("Voided", "bad") : chip("Corrected", "warn");
      return line([isolated(player_id)], make("b", {}, scores.join(" → ")), kind);
    });
    const body = [
      ...(season && desk.overview.seasons.length > 1 ? [`It replaces the season ${season}.`] : []),
      ...(action === "enter" && added < results.length
        ? [`${results.length - added} of its rows are on the board already. If they are new results, name their round.`]
        : []),
      `${added} added, ${changed} corrected, ${voided} voided.${lines.length < added + changed + voided ? ` The first ${lines.length}:` : ""}`,
      Object.assign(make("ul", { className: "lines preview" }, ...lines), { tabIndex: 0 }),
      `${unused_columns.length > 0 ? `Columns that are not used: ${unused_columns.join(", ")}. ` : ""}Times without an offset are read in ${timezone}.`,
    ];
    if (!(await confirmed({ title: `Import ${file.name}?`, body, yes: "Import", isDangerous: changed + voided > 0 })))
      return;
    await desk.rule({ ...ruling, expect: { took_effect, added, changed, voided } }, "The sheet is imported.");
    form.reset();
  });
}
