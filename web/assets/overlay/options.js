// The overlay's options, as its address gives them and its builder sets them.

import { COMMON_OPTIONS, TOP, anyText, oneOf, readOptions, whole } from "../address.js";

const OVERLAY_OPTIONS = {
  ...COMMON_OPTIONS,
  layout: oneOf("tower", "ticker", "full"),
  rows: whole(1, TOP),
  first: whole(1, TOP),
  pages: whole(1, TOP),
  page_seconds: whole(2, 600),
  highlight: anyText,
  title: anyText,
  values: oneOf("score", "gap"),
};

/** @typedef {ReturnType<typeof readOverlayOptions>} OverlayOptions */

export const LAYOUT_DEFAULTS = {
  tower: { rows: 10, pages: 1 },
  ticker: { rows: 4, pages: 5 },
  full: { rows: 20, pages: 1 },
};

/** @param {URLSearchParams} query */
export function readOverlayOptions(query) {
  const given = readOptions(query, OVERLAY_OPTIONS);
  const { layout = "tower", first = 1, page_seconds = 8, theme = "dark", values = "score", delay = 0 } = given;
  const { rows = LAYOUT_DEFAULTS[layout].rows, pages = LAYOUT_DEFAULTS[layout].pages } = given;
  return { ...given, layout, first, page_seconds, theme, values, delay, rows, pages };
}
