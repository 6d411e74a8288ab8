// The small parts that the console is made of.

import { find, make, setText } from "../assets/dom.js";

/** @type {WeakMap<Element, {text: string}>} */
const drawn = new WeakMap();
let isPressed = false;
addEventListener("pointerdown", () => (isPressed = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(() => (isPressed = false)));

/**
 * Draws only what differs, so that focus and selections stay. Nothing moves while a button is held down, or the click
 * could land on another player.
 * @template Item
 * @param {Element} list
 * @param {Item[]} items
 * @param {(item: Item, at: number) => HTMLElement} draw
 * @param {string} [whenEmpty]
 */
export function showList(list, items, draw, whenEmpty) {
  if (isPressed) return;
  const texts = items.length > 0 || !whenEmpty ? items.map((item) => JSON.stringify(item)) : [whenEmpty];
  texts.forEach((text, at) => {
    const old = list.children[at];
    if (old && drawn.get(old)?.text === text) return;
    const element = at < items.length ? draw(items[at], at) : make("li", { className: "hint" }, text);
    drawn.set(element, { text });
    if (old) old.replaceWith(element);
    else list.append(element);
  });
  while (list.children.length > texts.length) list.lastElementChild?.remove();
}

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** @param {HTMLElement} element @param {string} text @param {Tone} tone */
export function setChip(element, text, tone) {
  setText(element, text);
  element.dataset.tone = tone;
  return element;
}

/** @param {string} text @param {Tone} tone */
export function chip(text, tone) {
  return setChip(make("span", { className: "chip" }), text, tone);
}

/** A line whose first part takes the room. @param {(Node | string)[]} what @param {...Node} rest */
export function line(what, ...rest) {
  return make("li", {}, make("span", { className: "what" }, ...what), ...rest);
}

/** Users' text, which must not reorder what is beside it. @param {string} text */
export function isolated(text) {
  return make("bdi", {}, text);
}

/** @param {...(Node | string)} parts */
export function aside(...parts) {
  return make("small", {}, ...parts);
}

/** @type {number | undefined} */
let messageTimer;

/** @param {string} text @param {Tone} tone */
export function say(text, tone) {
  const message = find("#message");
  // An open dialog covers the page.
  (document.querySelector("dialog[open]") ?? find("main")).append(setChip(message, text, tone));
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => setText(message, ""), tone === "good" ? 4000 : 15_000);
}

/**
 * Wraps what a control does, so that a failure is shown and a second click meanwhile does nothing.
 * @template {Event} Happening
 * @param {(event: Happening) => Promise<unknown>} act
 */
export function guarded(act) {
  let isBusy = false;
  return async (/** @type {Happening} */ event) => {
    event.preventDefault();
    // The second half of a double click would land on whatever has taken this control's place.
    if (isBusy || (event instanceof MouseEvent && event.detail > 1)) return;
    isBusy = true;
    await act(event).catch((error) => say(error.message, "bad"));
    isBusy = false;
  };
}

/** @param {string} label @param {string} subject Whom it is about, for a screen reader. @param {() => Promise<unknown>} act */
export function button(label, subject, act) {
  const element = make("button", { type: "button", onclick: guarded(act) }, label);
  element.setAttribute("aria-label", `${label} ${subject}`);
  return element;
}

/** For a button that does not ask first: a click that was meant for the line that stood here finds it disabled. @param {HTMLButtonElement} element */
export function afterAMoment(element) {
  element.disabled = true;
  setTimeout(() => (element.disabled = false), 500);
  return element;
}

/** @param {HTMLFormElement} form @returns {Record<string, any>} */
function valuesOf(form) {
  return Object.fromEntries(new FormData(form));
}

/** @param {string} selector @param {(fields: Record<string, any>, form: HTMLFormElement, pressed?: string) => Promise<unknown>} act */
export function onSubmit(selector, act) {
  const form = /** @type {HTMLFormElement} */ (find(selector));
  form.onsubmit = guarded((/** @type {SubmitEvent} */ event) =>
    act(valuesOf(form), form, event.submitter?.getAttribute("value") ?? undefined),
  );
}

/**
 * Asks before an action. Resolves to the fields' values, or to null if the answer is no.
 * @param {{title: string, body?: (Node | string)[], yes: string, isDangerous?: boolean,
 *   fields?: Record<string, [label: string, value?: string]>}} question
 * @returns {Promise<Record<string, string> | null>}
 */
export function confirmed({ title, body = [], yes, isDangerous = true, fields = {} }) {
  const dialog = /** @type {HTMLDialogElement} */ (find("#question"));
  const inputs = Object.entries(fields).map(([name, [label, value = ""]]) =>
    make("label", {}, label, Object.assign(document.createElement("input"), { name, value })),
  );
  const parts = body.map((part) => (part instanceof Node ? part : make("p", {}, part)));
  setText(find("#question-title"), title);
  find("#question-body").replaceChildren(...parts, ...inputs);
  Object.assign(find("#yes"), { textContent: yes, className: isDangerous ? "danger" : "primary" });
  find("#no").onclick = () => dialog.close("");
  dialog.returnValue = "";
  dialog.showModal();
  // So that a stray Enter destroys nothing.
  ((!isDangerous && dialog.querySelector("input")) || find("#no")).focus();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? valuesOf(find("form", dialog)) : null);
  });
}
