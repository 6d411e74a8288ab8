// The demo's control room: each switch breaks a part of the running system, beside a page that shows the effect.

import { find, setText } from "../assets/dom.js";

/** @typedef {{publishers: boolean[], shedding: boolean, viewers: number, restarts: number}} Report */

const POLL_MS = 1000;
const PUBLISHER_STORIES = [
  "With both gone, the last board stays and says that it is not updating. Start either one and it goes on.",
  "One publisher is down, and the board has not missed a tick. Now stop the other.",
  "Both try to publish every tick, and the frame log takes the first. Stop either one.",
];

/** @type {Report | null} */
let latest = null;
/** How many restarts there will have been when the one under way is over. */
let awaitedRestarts = 0;

/** @param {object} [order] */
async function send(order) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(order) };
  show(await (await fetch("controls", order ? post : { cache: "no-store" })).json());
}

/** @param {Report} report */
function show(report) {
  const { publishers, shedding, viewers, restarts } = (latest = report);
  [...publishers, shedding].forEach((isOn, at) => switches[at].setAttribute("aria-checked", String(isOn)));
  setText(find("#publisher-story"), PUBLISHER_STORIES[publishers.filter(Boolean).length]);
  const isRestarting = restarts < awaitedRestarts;
  find("#restart").setAttribute("aria-disabled", String(isRestarting));
  setText(find("#gateway-state"), isRestarting ? "Restarting…" : `${viewers} watching`);
}

async function poll() {
  await send().catch(() => {});
  setTimeout(poll, POLL_MS);
}

/** @param {(report: Report) => object | null} orderFor */
const ordering = (orderFor) => () => {
  const order = latest && orderFor(latest);
  if (order) send(order).catch(() => setText(find("#gateway-state"), "The demo does not answer"));
};

const switches = ["#publisher-a", "#publisher-b", "#shedding"].map((id) => find(id));
switches[0].onclick = ordering(({ publishers: [a, b] }) => ({ publishers: [!a, b] }));
switches[1].onclick = ordering(({ publishers: [a, b] }) => ({ publishers: [a, !b] }));
switches[2].onclick = ordering(({ shedding }) => ({ shedding: !shedding }));
find("#restart").onclick = ordering(({ restarts }) => {
  if (restarts < awaitedRestarts) return null;
  awaitedRestarts = restarts + 1;
  return { restart: true };
});
poll();
