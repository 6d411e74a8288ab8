// What a page remembers. A browser may refuse storage, and then it just forgets.

/** @template Value */
export class Saved {
  #storage;
  #key;

  /**
   * @param {"localStorage" | "sessionStorage"} storage
   * @param {string} name
   */
  constructor(storage, name) {
    this.#storage = storage;
    this.#key = `grandstand ${name}`;
  }

  /** @returns {Value | null} */
  read() {
    try {
      return JSON.parse(window[this.#storage].getItem(this.#key) ?? "null");
    } catch {
      return null;
    }
  }

  /** @param {Value | null} value */
  write(value) {
    try {
      if (value === null) window[this.#storage].removeItem(this.#key);
      else window[this.#storage].setItem(this.#key, JSON.stringify(value));
    } catch {
      // Refused, or full.
    }
  }
}

/**
 * Keeps a setting in the page's address, for a reload and for sharing.
 * @param {string} name
 * @param {string | number | null} value Left out if it is empty or 0.
 */
export function keepInAddress(name, value) {
  const url = new URL(location.href);
  if (value) url.searchParams.set(name, String(value));
  else url.searchParams.delete(name);
  history.replaceState(null, "", url.href);
}
