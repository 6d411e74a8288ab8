// Reads a page's options from its query, and makes the gateway's addresses for one board.

export const MAX_DELAY = 300;
export const TOP = 100;
const IGNORED = /^(_.*|utm_.*|mc_.*|.*clid|.braid|igsh|igshid|ref|si)$/;

/**
 * Turns an option's text, or `null` if it is not given, into its value. Throws what the text should have been.
 * @template Value
 * @typedef {(text: string | null) => Value} Option
 */

/** @type {(low: number, high: number) => Option<number | undefined>} */
export const whole = (low, high) => (given) => {
  if (given === null) return undefined;
  if (/^\d+$/.test(given) && Number(given) >= low && Number(given) <= high) return Number(given);
  throw new Error(`a whole number from ${low} to ${high}`);
};

/** @type {<const Choice extends string>(...choices: Choice[]) => Option<Choice | undefined>} */
export const oneOf =
  (...choices) =>
  (given) => {
    const choice = choices.find((known) => known === given);
    if (choice || given === null) return choice;
    throw new Error(choices.join(" or "));
  };

/** @type {Option<string | undefined>} */
export const anyText = (given) => given ?? undefined;

/** What the page, the overlay and the element all take. */
export const COMMON_OPTIONS = {
  delay: whole(0, MAX_DELAY),
  season: anyText,
  token: anyText,
  theme: oneOf("dark", "light"),
  transport: oneOf("websocket", "sse"),
  compress: oneOf("on", "off"),
};

/**
 * Throws on an unknown name too: a mistyped `delay` that was ignored would spoil a match.
 * @template {Record<string, Option<unknown>>} Known
 * @param {URLSearchParams} query
 * @param {Known} known
 * @returns {{[Name in keyof Known]: ReturnType<Known[Name]>}}
 */
export function readOptions(query, known) {
  const names = Object.keys(known);
  const unknown = [...query.keys()].find((name) => !names.includes(name) && !IGNORED.test(name));
  if (unknown !== undefined) throw new Error(`unknown query parameter "${unknown}"; known are ${names.join(", ")}`);
  const values = names.map((name) => {
    if (query.getAll(name).length > 1) throw new Error(`${name} is given twice`);
    try {
      return [name, known[name](query.get(name))];
    } catch (expected) {
      throw new Error(`${name} must be ${/** @type {Error} */ (expected).message}, not "${query.get(name)}"`);
    }
  });
  return Object.fromEntries(values);
}

/** @typedef {Record<string, string | number | undefined>} Parameters Those that are undefined are left out. */

export class BoardAddress {
  #root;

  /**
   * @param {string | URL} root Where the gateway serves `/`, which a proxy may have moved.
   * @param {string} id `GAME/MODE`
   */
  constructor(root, id) {
    this.#root = root;
    this.id = id;
  }

  /** @param {string} link A page of one board, such as `…/watch/GAME/MODE`. */
  static ofPage(link) {
    return new BoardAddress(new URL("../../", link), new URL(link).pathname.split("/").slice(-2).join("/"));
  }

  /**
   * @param {string} section Such as `watch` or `v2/boards`.
   * @param {Parameters} [parameters]
   */
  under(section, parameters = {}) {
    return this.#url(`${section}/${this.id}`, parameters);
  }

  /**
   * @param {string | undefined} season
   * @param {Parameters} parameters
   */
  stream(season, parameters) {
    return this.#url(`v2/boards/${this.id}/${encodeURIComponent(season || "current")}`, parameters);
  }

  /**
   * @param {string} season
   * @param {string} path Such as `top`.
   * @param {Parameters} parameters
   */
  read(season, path, parameters) {
    return this.#url(`v2/games/${this.id.replace("/", "/modes/")}/seasons/${season}/${path}`, parameters);
  }

  /**
   * @param {string} path
   * @param {Parameters} parameters
   */
  #url(path, parameters) {
    const url = new URL(path, this.#root);
    for (const [name, value] of Object.entries(parameters)) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    return url.href;
  }
}
