// Numbers as people read them.

/** @typedef {"nanoseconds" | "bytes" | "count" | "mean"} Unit a mean is that of counts */

export const SECOND = 1e9;

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** @param {number} value */
const threeDigits = (value) => value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);

/** @param {number} ns */
export function duration(ns) {
  if (ns >= 7200 * SECOND) return `${threeDigits(ns / (3600 * SECOND))} h`;
  if (ns >= 600 * SECOND) return `${threeDigits(ns / (60 * SECOND))} min`;
  if (ns >= 999.5e6) return `${threeDigits(ns / SECOND)} s`;
  if (ns >= 999.5e3) return `${threeDigits(ns / 1e6)} ms`;
  return ns ? `${threeDigits(ns / 1e3)} µs` : "0 s";
}

/**
 * A place on the timeline, with enough digits to tell it from one that is `step` away.
 * @param {number} ns
 * @param {number} step
 */
export const instant = (ns, step) =>
  `${(ns / SECOND).toFixed(clamp(Math.ceil(-Math.log10(step / SECOND) - 1e-9), 0, 6))} s`;

/** @param {number} size */
export function bytes(size) {
  const power = clamp(Math.floor(Math.log10(size) / 3), 0, 4);
  return power ? `${threeDigits(size / 1000 ** power)} ${"kMGT"[power - 1]}B` : `${Math.round(size)} B`;
}

/** @param {number} value */
export const count = (value) => String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");

/** @param {number} value */
const mean = (value) => (value < 9.95 ? value.toFixed(1) : count(value));

/**
 * @param {number} value
 * @param {Unit} unit
 */
export const amount = (value, unit) =>
  (value < 0 ? "−" : "") + { nanoseconds: duration, bytes, count, mean }[unit](Math.abs(value));

/**
 * @param {number} part
 * @param {number} whole
 * @param {number} digits
 */
export const percent = (part, whole, digits = 1) => `${(whole ? (100 * part) / whole : 0).toFixed(digits)}%`;
