// What is on air: the freeze, the reveal and the delay. And the end of a season.

import { find, setText } from "../assets/dom.js";
import { stateTone } from "./health.js";
import { confirmed, guarded, onSubmit, setChip } from "./widgets.js";

/** @typedef {import("./desk.js").Desk} Desk */

/** @param {() => Desk} chosen */
export function wireAir(chosen) {
  find("#freeze").onclick = guarded(() => chosen().rule({ action: "freeze" }, "The board is frozen."));
  find("#step").onclick = guarded(() => chosen().rule({ action: "step" }, "One more is on air."));
  find("#reveal").onclick = guarded(async () => {
    const desk = chosen();
    const question = {
      title: "Reveal everything?",
      body: ["Viewers see the true standings at once. That cannot be taken back."],
      yes: "Reveal",
    };
    await (desk.overview.is_frozen
      ? desk.ruleIfSure({ action: "reveal" }, question, "The board is live.")
      : desk.rule({ action: "unschedule" }, "The freeze is called off."));
  });
  onSubmit("#schedule", ({ at }) =>
    chosen().rule({ action: "freeze", at: new Date(at).toISOString() }, "The freeze is scheduled."),
  );
  onSubmit("#delay", async ({ seconds }, form) => {
    const desk = chosen();
    const question = {
      title: "Shorten the delay?",
      body: ["Results may be seen before the broadcast shows them."],
      yes: "Shorten",
    };
    if (Number(seconds) < desk.overview.delay_s && !(await confirmed(question))) return;
    await desk.rule({ action: "delay", seconds: Number(seconds) }, "The delay is set.");
    form.reset();
  });

  find("#finish").onclick = guarded(() => {
    const { season } = chosen().overview;
    const body = ["Matches that end from now on do not count in it. It is final once nothing is held or frozen."];
    return chosen().ruleIfSure(
      { action: "finish", season },
      { title: `Finish the season ${season}?`, body, yes: "Finish" },
      "The season is finished.",
    );
  });
  find("#reopen").onclick = guarded(() => {
    const { season } = chosen().overview;
    const body = [
      "It takes results again, and counts those that were stored while it was closed. Standings that were signed stay available, and the next ones replace them.",
    ];
    return chosen().ruleIfSure(
      { action: "reopen", season },
      { title: `Reopen the season ${season}?`, body, yes: "Reopen" },
      "The season is open again.",
    );
  });
  find("#certify").onclick = guarded(() => {
    const { season } = chosen().overview;
    const body = [
      "This ends the settling period. The standings are signed once nothing in the season is held, if the publishers have a certificate_key.",
    ];
    return chosen().ruleIfSure(
      { action: "certify", season },
      { title: `Certify the season ${season}?`, body, yes: "Certify" },
      "The settling period is over.",
    );
  });
  find("#clear").onclick = guarded(async () => {
    const desk = chosen();
    const body = ["Every result and ban of every season is deleted. This cannot be undone."];
    const answer = await confirmed({
      title: `Clear ${desk.overview.title}?`,
      body,
      yes: "Clear for good",
      fields: { id: [`Type ${desk.id} to go on`] },
    });
    if (answer && answer.id.trim() !== desk.id) throw new Error("That is not the board's id, so nothing was cleared.");
    if (answer) await desk.rule({ action: "clear" }, "The board is empty.");
  });
}

/** @param {import("./api.js").Overview} overview */
export function showAir(overview) {
  const { state, is_frozen: isFrozen, frozen_at, delay_s, withheld, is_attached, certificate } = overview;
  const time = frozen_at && new Date(frozen_at).toLocaleString();
  const keptBack = `${withheld.toLocaleString("en")} result${withheld === 1 ? " is" : "s are"} kept back.`;
  const whileFrozen = is_attached
    ? "Ranks and “around me” are off."
    : `${keptBack} The reveal goes from the bottom up.`;
  const whileLive =
    delay_s + withheld > 0
      ? `Viewers get each result after ${delay_s} s. ${keptBack}`
      : "Viewers see the true standings.";
  setChip(find("#state"), state, stateTone(state));
  setText(
    find("#freeze-story"),
    isFrozen ? `Frozen since ${time}. ${whileFrozen}` : `${whileLive}${time ? ` It freezes at ${time}.` : ""}`,
  );
  find("#freeze").hidden = isFrozen;
  Object.assign(find("#step"), { hidden: !isFrozen || is_attached, disabled: withheld === 0 });
  find("#schedule").hidden = isFrozen || is_attached;
  Object.assign(find("#reveal"), { hidden: !frozen_at });
  setText(find("#reveal"), isFrozen ? "Reveal all" : "Call the freeze off");
  setText(find("#delay-label"), `Delay in seconds, now ${delay_s}`);

  const standings = certificate?.status === "final" ? `certified, in revision ${certificate.revision}` : "provisional";
  const differences = certificate?.differences.length ? " The live board differed from them." : "";
  setText(find("#certificate"), certificate ? `The standings are ${standings}.${differences}` : "");
  find("#finish").hidden = Boolean(certificate) || overview.can_be_reopened;
  find("#reopen").hidden = !overview.can_be_reopened;
  find("#certify").hidden = certificate?.status !== "provisional";
}
