// The live page of one board. Its query may carry `limit`, `delay`, `season`, `compress` and `transport`.

import { BoardStream } from "../client.js";
import { Standings } from "./standings.js";

const LABELS = {
  connecting: "Connecting",
  reconnecting: "Reconnecting",
  closed: "Offline",
  live: "Live",
  stale: "Not updating",
  frozen: "Frozen",
  final: "Final",
};

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const query = new URLSearchParams(location.search);
const [game, mode] = location.pathname.split("/").slice(-2);
const season = encodeURIComponent(query.get("season") ?? "current");
const url = new URL(`../../v2/boards/${game}/${mode}/${season}`, location.href);
// The server refuses a name that it does not know, so a mistyped delay is explained instead of showing the live board.
const NOT_FOR_THE_STREAM = /^(season|transport|utm_.*|.*clid|igshid|ref|si)$/;
query.forEach((value, name) => NOT_FOR_THE_STREAM.test(name) || url.searchParams.append(name, value));
const delay = Number(query.get("delay"));
const transport = /** @type {const} */ (["websocket", "sse"]).find((name) => name === query.get("transport"));

const stream = new BoardStream(url, { transport });
const standings = new Standings(byId("standings"), /** @type {HTMLTemplateElement} */ (byId("row")));

/** @param {string} text */
function showNotice(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

function paint() {
  const { board, connection } = stream;
  const state = connection === "open" ? (board?.state ?? "live") : connection;
  const isWaiting = state === "stale" && board?.version === 0;
  const label = (state === "live" || isWaiting) && delay > 0 ? `${delay} s behind` : LABELS[state];
  if (byId("state").textContent !== label) byId("state").textContent = label;
  byId("state").dataset.state = state;
  if (!board) return;

  document.title = byId("title").textContent = board.title || `${game}/${mode}`;
  Object.assign(document.body.dataset, { version: board.version, transport: stream.transport });
  if (board.version === 0) showNotice("The board began less long ago than your delay. It will appear here shortly.");
  else showNotice(board.entries.length === 0 ? "No scores yet." : "");
  standings.show(board);
}

// A hidden page gets no animation frames, so it paints once, with the newest board, when it is shown again.
let paintRequest = 0;
function schedulePaint() {
  cancelAnimationFrame(paintRequest);
  paintRequest = requestAnimationFrame(paint);
}
stream.addEventListener("board", schedulePaint);
stream.addEventListener("connection", schedulePaint);

/** A socket does not tell a page why it was refused, so a stream that is slow to start is asked over plain HTTP. */
async function explainRefusal() {
  if (stream.board) return;
  const request = new AbortController();
  const response = await fetch(url, { signal: request.signal });
  if (response.status === 400 || response.status === 404) showNotice((await response.json()).detail);
  request.abort();
}
setTimeout(() => explainRefusal().catch(() => {}), 2000);
