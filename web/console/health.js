// The fleet at a glance, and the shed switch.

import { find, make, setText } from "../assets/dom.js";
import { ask } from "./api.js";
import { aside, chip, confirmed, guarded, line, setChip, showList } from "./widgets.js";

/** @typedef {import("./api.js").Process} Process */

const SILENT_AFTER_MS = 4000;
const SHED_STORIES = [
  "Viewers have everything.",
  "Ranks and “around me” are off for viewers. Players and overlays keep them.",
  "Ranks are off, and newcomers are turned away. Nobody who is watching is dropped.",
];
const switches = [...find("#shed").querySelectorAll("button")];

/** @param {number} ms */
export function ago(ms) {
  return ms < 90_000 ? `${Math.round(ms / 1000)} s` : `${Math.round(ms / 60_000)} min`;
}

/** @param {() => void} refresh */
export function wireShedSwitch(refresh) {
  for (const choice of switches) {
    choice.onclick = guarded(async () => {
      const level = JSON.parse(choice.value);
      const warning = { 0: "No gateway will protect itself or the ranking.", 2: "Nobody new can start watching." }[
        /** @type {0 | 2} */ (level)
      ];
      const title = level === 0 ? "Turn shedding off?" : "Turn newcomers away?";
      if (warning && !(await confirmed({ title, body: [warning], yes: "Yes, for the whole fleet" }))) return;
      await ask("shed", "PUT", { level });
      refresh();
    });
  }
}

/** @param {import("./api.js").Fleet} fleet @param {string} chosenBoard */
export function showHealth({ processes, boards, admin_level }, chosenBoard) {
  const isHeard = (/** @type {Process} */ { age_ms }) => age_ms < SILENT_AFTER_MS;
  const listed = processes.filter((process) => isHeard(process) || !process.is_stopping);
  const gateways = listed.filter((process) => process.viewers !== null);
  const publishers = listed.filter(isHeard).reduce((sum, process) => sum + process.publishers, 0);
  const level = Math.max(0, ...gateways.filter(isHeard).map((gateway) => gateway.shed_level));
  const summary = (/** @type {Process} */ process) => ({
    ...process,
    age_ms: 0,
    trouble: isHeard(process) ? (process.is_stopping ? "Stopping" : "") : `Silent for ${ago(process.age_ms)}`,
  });

  setText(
    find("#viewers"),
    gateways
      .filter(isHeard)
      .reduce((sum, { viewers }) => sum + (viewers ?? 0), 0)
      .toLocaleString("en"),
  );
  showList(
    find("#gateways"),
    gateways.map(summary),
    ({ name, viewers, viewer_limit, trouble, is_stopping }) => {
      const meter = make("meter", {
        max: viewer_limit,
        high: viewer_limit * 0.8,
        value: viewers ?? 0,
        title: `Room for ${viewer_limit.toLocaleString("en")}`,
      });
      return trouble
        ? line([name], chip(trouble, is_stopping ? "warn" : "bad"))
        : line([name], meter, make("b", {}, (viewers ?? 0).toLocaleString("en")));
    },
    "No gateway is heard.",
  );
  const workers = listed.filter((process) => process.publishes > 0 || process.takes_results).map(summary);
  showList(
    find("#workers"),
    workers,
    ({ name, publishes, takes_results, trouble }) => {
      const work = [
        publishes > 0 && `publishes ${publishes} board${publishes === 1 ? "" : "s"}`,
        takes_results && "takes results",
      ];
      return line([name, aside(work.filter(Boolean).join(", "))], chip(trouble || "Running", trouble ? "bad" : "good"));
    },
    "No publisher is heard.",
  );

  setChip(find("#shed-level"), `Level ${level}`, level > 0 ? "warn" : "good");
  setText(find("#shed-story"), SHED_STORIES[level]);
  switches.forEach((choice) => choice.setAttribute("aria-pressed", String(choice.value === String(admin_level))));

  const tabs = boards.map(({ id, title, state, age_ms }) => ({
    id,
    title,
    state,
    isChosen: id === chosenBoard,
    age: age_ms === null ? "" : ago(age_ms),
  }));
  showList(
    find("#boards"),
    tabs.map((tab) => ({ ...tab, age: "" })),
    ({ id, title, state, isChosen }) => {
      const link = make(
        "a",
        { href: `#${id}` },
        make("b", {}, title),
        aside(id, make("span", { className: "age" })),
        state ? chip(state, stateTone(state)) : "",
      );
      if (isChosen) link.setAttribute("aria-current", "page");
      return make("li", {}, link);
    },
  );
  find("#boards")
    .querySelectorAll(".age")
    .forEach((element, at) => setText(element, tabs[at]?.age ? ` · published ${tabs[at].age} ago` : ""));

  const lost = boards.flatMap(({ stale_regions }) => stale_regions);
  const stale = boards.filter(({ state }) => state === "stale").length;
  /** @type {[boolean, string, import("./widgets.js").Tone][]} */
  const findings = [
    [stale > 0, `${stale} board${stale === 1 ? " is" : "s are"} not updating`, "bad"],
    [!gateways.some(isHeard), "No gateway is heard", "bad"],
    [lost.length > 0, `Region ${lost[0]} is stale`, "bad"],
    [level > 0, `Shedding at level ${level}`, "warn"],
    [!listed.every(isHeard), "A process is silent", "warn"],
    [publishers < 2, "Only one publisher", "warn"],
    [true, "All is well", "good"],
  ];
  const [, text, tone] = findings.filter(([holds]) => holds)[0];
  setChip(find("#verdict"), text, tone);
}

/** @param {string} state @returns {import("./widgets.js").Tone} */
export function stateTone(state) {
  return state === "live" ? "good" : state === "stale" ? "bad" : state === "frozen" ? "warn" : "plain";
}
