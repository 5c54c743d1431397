// The cells and lists that the page's tables share.

import { button, element, swatch } from "#dom";
import { amount, percent } from "#units";

/** @typedef {import("#dom").Child} Child */

const MORE_ROWS = 200;
const MORE_FACTOR = 5;

/**
 * The exact number stays in `data-value`, for scripts.
 * @param {number} value
 * @param {import("#units").Unit} unit
 * @param {number} [whole] of which its share is given, and drawn as a bar
 */
export function numberCell(value, unit, whole) {
  const share = value > 0 && whole !== undefined && percent(value, whole);
  const cell = value
    ? element(
        "td",
        "value",
        element("span", "", amount(value, unit)),
        share && element("span", "faint", share),
      )
    : element("td", "value faint", "–");
  cell.dataset.value = String(value);
  if (share) cell.style.setProperty("--share", share);
  return cell;
}

/**
 * Of the chosen metric.
 * @param {import("#store").Store} store
 * @param {number} value
 */
export const valueCell = (store, value, whole = store.total) => numberCell(value, store.metric.unit, whole);

/**
 * A name or a path, which may wrap between its parts.
 * @param {string} text
 */
const breakable = (text) => text.split(/(?=#)|(?<=::|\/)/).flatMap((part) => [part, element("wbr", "")]);

/**
 * A name, with where it is below it.
 * @param {string} name
 * @param {string} where
 * @param {string} [color]
 * @returns {Child[]}
 */
export const naming = (name, where, color) => [
  color && swatch(color),
  element(
    "span",
    "",
    element("span", "code", ...breakable(name)),
    where && element("span", "where faint", ...breakable(where)),
  ),
];

/**
 * @param {string[]} values the headings of the numbers
 * @param {string} name that of the last column
 * @param {HTMLElement[]} rows
 */
export function table(values, name, rows) {
  const headings = values.map((text) => element("th", "value", text));
  const head = element("thead", "", element("tr", "", ...headings, element("th", "text", name)));
  return element("table", "", head, element("tbody", "", ...rows));
}

// Lists that show their first rows, and remember that the reader asked for more.
export class Lists {
  /** @type {Map<string, number>} */
  #extra = new Map();

  /** @param {() => void} redraw */
  constructor(redraw) {
    this.redraw = redraw;
  }

  /**
   * @template Row
   * @param {string} key
   * @param {Row[]} rows
   * @param {number} first how many are shown at first
   * @returns {[Row[], Child]} those to show, and the button for the rest
   */
  cut(key, rows, first) {
    const extra = this.#extra.get(key) ?? 0;
    const rest = rows.length - first - extra;
    const open = () => {
      this.#extra.set(key, extra * MORE_FACTOR || MORE_ROWS);
      this.redraw();
    };
    const more =
      rest > 0 && button("quiet link more", `more ${key}`, open, `and ${amount(rest, "count")} more`);
    return [rows.slice(0, first + extra), more];
  }
}
