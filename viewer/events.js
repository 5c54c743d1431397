// Events as the timeline needs them: in groups, by pixel, and at an instant.

/** @typedef {import("#payload").Table} Table */
/** @typedef {{ table: Table, rows: Uint32Array }} Events */
/** @typedef {{ from: number, to: number, width: number }} Scale */

/**
 * @param {Table} table
 * @param {string} column of ids
 * @param {Uint32Array} [rows] all of them by default
 */
export function groupBy(table, column, rows) {
  const keys = table[column];
  const { length } = rows ?? keys;
  let size = 0;
  for (let i = 0; i < length; i++) size = Math.max(size, keys[rows ? rows[i] : i] + 1);
  const next = new Uint32Array(size + 1);
  for (let i = 0; i < length; i++) next[keys[rows ? rows[i] : i] + 1]++;
  const sorted = new Uint32Array(length);
  /** @type {Map<number, Events>} */
  const groups = new Map();
  for (let key = 0; key < size; key++) {
    if (next[key + 1])
      groups.set(key, { table, rows: sorted.subarray(next[key], next[key] + next[key + 1]) });
    next[key + 1] += next[key];
  }
  for (let i = 0; i < length; i++) {
    const row = rows ? rows[i] : i;
    sorted[next[keys[row]]++] = row;
  }
  return groups;
}

/**
 * @param {Events} events
 * @param {string} column
 */
export function sumOf({ table, rows }, column) {
  const values = table[column];
  let sum = 0;
  for (let i = 0; i < rows.length; i++) sum += values[rows[i]];
  return sum;
}

/**
 * Spreads a column over the pixels that each event covers. A sum covers its step.
 * @param {Events} events
 * @param {string} column
 * @param {Scale} scale
 * @param {number} layers
 * @param {(row: number) => number} [layerOf]
 */
export function spread({ table, rows }, column, { from, to, width }, layers = 1, layerOf) {
  const { start, duration, step, [column]: amounts } = table;
  const sums = new Float64Array(width * layers);
  const perNs = width / (to - from);
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i];
    const left = (start[row] - from) * perNs;
    const right = left + Math.max((step?.[row] || duration[row]) * perNs, 1e-6);
    if (right <= 0 || left >= width) continue;
    const density = amounts[row] / (right - left);
    const layer = layerOf ? layerOf(row) : 0;
    for (let x = Math.max(Math.floor(left), 0); x < right && x < width; x++)
      sums[x * layers + layer] += density * (Math.min(right, x + 1) - Math.max(left, x));
  }
  return sums;
}

/**
 * The event that fills most of a range, or -1. Of sums, it is the largest.
 * @param {Events} events
 * @param {number} from
 * @param {number} to
 * @param {(row: number) => boolean} [counts]
 */
export function eventAt({ table: { start, duration, step }, rows }, from, to, counts) {
  let [best, most] = [-1, 0];
  for (const row of rows) {
    const length = Math.max(step[row] || duration[row], 1);
    const inside =
      (Math.min(start[row] + length, to) - Math.max(start[row], from)) *
      (step[row] ? duration[row] / length : 1);
    if (inside > most && (!counts || counts(row))) [best, most] = [row, inside];
  }
  return best;
}
