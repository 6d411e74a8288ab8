// What every page does with elements.

/**
 * @template {Element} [Kind=HTMLElement]
 * @param {string} selector Of an element that the page is sure to have.
 * @param {ParentNode} [within]
 * @returns {Kind}
 */
export function find(selector, within = document) {
  return /** @type {Kind} */ (within.querySelector(selector));
}

/**
 * Leaves equal text alone, which spares a layout, a selection and a screen reader.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @typedef {object} Pace
 * @property {boolean} isNews What differs from the last paint has only just happened, and is worth a mark.
 * @property {boolean} mayAnimate
 */

const LONGEST_SMOOTH_WAIT_MS = 500;

/**
 * Gives a function that asks for `paint` before the next frame. A hidden page or scene has no frames, so it paints
 * once when it is shown again, and is told that what it missed is no news.
 * @param {(pace: Pace) => void} paint
 * @returns {() => void}
 */
export function painter(paint) {
  const stillness = matchMedia("(prefers-reduced-motion: reduce)");
  /** @type {number | null} */
  let askedAt = null;
  return () => {
    if (askedAt !== null) return;
    const since = (askedAt = Date.now());
    requestAnimationFrame(() => {
      askedAt = null;
      const isNews = Date.now() - since < LONGEST_SMOOTH_WAIT_MS;
      paint({ isNews, mayAnimate: isNews && !stillness.matches });
    });
  };
}
