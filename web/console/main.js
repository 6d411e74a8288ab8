// The organiser's console: signs in, asks for the fleet and the chosen board each second, and draws them.

import { find, make, setText } from "../assets/dom.js";
import { showAir, wireAir } from "./air.js";
import { Refused, ask, isSignedIn, signIn } from "./api.js";
import { Desk } from "./desk.js";
import { wireEntry } from "./entry.js";
import { showHealth, wireShedSwitch } from "./health.js";
import { ban, openPlayer, showPlayers } from "./players.js";
import { aside, isolated, line, onSubmit, setChip, showList } from "./widgets.js";

const POLL_MS = 1000;
const seasonPicker = /** @type {HTMLSelectElement} */ (find("#season"));
const siteField = /** @type {HTMLInputElement} */ (find("#overlay [name=site]"));

/** @type {Desk} */
let desk;
let chosenSeason = "current";
let round = 0;
/** @type {number | undefined} */
let timer;

async function refresh() {
  const own = ++round;
  clearTimeout(timer);
  /** @type {Error[]} */
  const failures = [];
  const attempt = (/** @type {string} */ path) => ask(path).catch((error) => void failures.push(error));
  /** @type {import("./api.js").Fleet | undefined} */
  const fleet = await attempt("fleet");
  // Rulings need only the ledger, so they go on while the fleet cannot be seen.
  const id = /^#([\w.-]+\/[\w.-]+)$/.exec(location.hash)?.[1] ?? fleet?.boards[0]?.id ?? desk?.id;
  const [overview, log] = id
    ? await Promise.all(
        [`overview?season=${chosenSeason}`, "rulings?limit=30"].map((path) => attempt(`boards/${id}/${path}`)),
      )
    : [];
  const review = overview?.held > 0 ? await attempt(`boards/${id}/review?limit=50`) : undefined;
  if (own !== round) return;

  const refusal = failures.find((error) => error instanceof Refused);
  find("#sign-in").hidden = !refusal;
  find("#console").hidden = Boolean(refusal);
  if (refusal) {
    setChip(find("#verdict"), "", "plain");
    return setText(
      find("#refusal"),
      refusal.message.startsWith("set ")
        ? "This server has no admin_token."
        : isSignedIn()
          ? "That is not this server's admin_token."
          : "",
    );
  }
  timer = setTimeout(refresh, POLL_MS);
  find(".health").classList.toggle("old", !fleet);
  if (fleet) showHealth(fleet, id);
  else setChip(find("#verdict"), "The fleet cannot be seen", "bad");
  setText(find("#trouble"), failures[0]?.message ?? (id ? "" : "No board is known here yet."));
  if (siteField.value === "" && document.activeElement !== siteField) siteField.value = fleet?.site ?? "";

  find("#board").classList.toggle("old", !overview);
  if (overview) {
    if (desk?.id === id) desk.overview = overview;
    else desk = new Desk(id, overview, refresh);
    showBoard(log?.items ?? [], review?.items ?? []);
  }
  find("#board").hidden = !id || desk?.id !== id;
}

/** @param {import("./api.js").Recorded[]} log @param {import("./api.js").Listed[]} held */
function showBoard(log, held) {
  const { overview } = desk;
  setText(find("#title"), overview.title);
  document.title = `${overview.held > 0 ? `(${overview.held}) ` : ""}${overview.title} · Console`;
  Object.assign(find("#watch"), { href: `${site()}/watch/${desk.id}`, hidden: !site() });
  document
    .querySelectorAll("[data-needs-ledger]")
    .forEach((element) => element.toggleAttribute("hidden", overview.is_attached));
  find("#subscores").hidden = overview.subscores === 0;
  showList(seasonPicker, overview.seasons, (season) => make("option", { value: season }, season));
  seasonPicker.hidden = overview.seasons.length < 2;
  if (document.activeElement !== seasonPicker) seasonPicker.value = overview.season;
  showAir(overview);
  showPlayers(desk, held);
  showList(find("#log"), log, logLine, "None yet.");
}

/** @param {import("./api.js").Recorded} recorded */
function logLine({ at, ruling: { action, note, ...fields }, verdict }) {
  const counts = ["enter", "replace", "import"].includes(action)
    ? `${verdict.added} added, ${verdict.changed} corrected, ${verdict.voided} voided`
    : "";
  const details = Object.entries(fields).flatMap(([name, value]) => [
    name === "player_id" ? " " : ` · ${name.replace("_id", "")} `,
    isolated(String(value)),
  ]);
  return line([
    make("b", {}, action),
    ...details,
    counts && ` · ${counts}`,
    aside(new Date(at).toLocaleString(), note ? " · " : "", isolated(String(note ?? ""))),
  ]);
}

/** Only a web address may become a link. */
function site() {
  return /^https?:\/\//.test(siteField.value) ? siteField.value.replace(/\/+$/, "") : "";
}

function follow() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.has("token")) {
    signIn(given.get("token") ?? "");
    // Out of the address bar, which may be on air.
    history.replaceState(null, "", `#${given.get("board") ?? ""}`);
  }
  chosenSeason = "current";
  find("#links").hidden = true;
  refresh();
}

onSubmit("#sign-in", async ({ token }) => {
  signIn(token.trim());
  await refresh();
});
onSubmit("#look-up", ({ player }, _, pressed) =>
  (pressed === "ban" || desk.overview.is_attached ? ban : openPlayer)(desk, { player_id: player.trim() }),
);
onSubmit("#overlay", async () => {
  const { token } = await ask("tokens", "POST", { days: 30 });
  const link = /** @type {HTMLInputElement} */ (find("#link"));
  link.value = `${site()}/overlay/${desk.id}?token=${token}`;
  Object.assign(find("#builder"), { href: `${site()}/overlay-builder/${desk.id}?token=${token}` });
  find("#links").hidden = false;
  link.select();
});
seasonPicker.onchange = () => {
  chosenSeason = seasonPicker.selectedIndex === 0 ? "current" : seasonPicker.value;
  refresh();
};
wireShedSwitch(refresh);
wireAir(() => desk);
wireEntry(() => desk);
addEventListener("hashchange", follow);
follow();
