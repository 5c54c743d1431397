// What the reader has chosen, and what follows from it. Each part of the page redraws for the keys it names.

import { metricOf, selectValues, sumBy } from "#filter";
import { amount, percent } from "#units";

/**
 * @typedef {object} Display
 * @property {Float64Array} values by row of the metric's table
 * @property {import("#stacks").Weights} weights
 * @property {string} search
 * @property {{ methods: Uint8Array, frames: Uint8Array } | null} matches null without a search
 * @property {number} method 0 for none
 * @property {boolean} inverted
 * @property {boolean} folded
 * @property {boolean} dark
 */

/** @typedef {import("#filter").Filter & Display} State */

export const UNFILTERED = { process: 0, thread: 0, family: "", label: "", hiddenStates: 0, range: null };

/** @param {import("#filter").Filter} filter */
function weigh(filter) {
  const { stacks, tables } = filter.profile;
  const values = selectValues(filter);
  return { values, weights: stacks.weigh(sumBy(values, tables[metricOf(filter).name].stack, stacks.count)) };
}

/** @param {State} state */
function match({ profile, search }) {
  const text = search.trim().toLowerCase();
  if (!text) return null;
  const functions = profile.functions.map((code) =>
    `${code.name}\n${profile.where(code)}`.toLowerCase().includes(text),
  );
  const methods = new Uint8Array(profile.methods.length);
  functions.forEach((found, id) => (methods[profile.methodOf[id]] ||= +found));
  return { methods, frames: Uint8Array.from(profile.tables.frames.function, (id) => +functions[id]) };
}

/**
 * The one that shows the worst finding, unless the user chose.
 * @param {import("#profile").Header} header
 */
function firstMetric({ metric, chosen, metrics, report }) {
  const suggested = metrics.find(({ name }) => name === report.findings[0]?.metric);
  return suggested && !chosen ? suggested.name : metric;
}

export class Store {
  /** @type {{ keys: (keyof State)[], action: () => void }[]} */
  #listeners = [];

  /** @param {import("#profile").Profile} profile */
  constructor(profile) {
    const filter = { ...UNFILTERED, profile, metric: firstMetric(profile.header) };
    const method = profile.methodNamed.get(profile.header.method ?? "") ?? 0;
    const display = { search: "", matches: null, method, inverted: false, folded: false, dark: false };
    /** @type {State} */
    this.state = { ...filter, ...display, ...weigh(filter) };
  }

  /**
   * Runs `action` now, and whenever one of `keys` changes.
   * @param {(keyof State)[]} keys
   * @param {() => void} action
   */
  on(keys, action) {
    this.#listeners.push({ keys, action });
    action();
  }

  /** @param {Partial<State>} changes */
  set(changes) {
    const before = this.state;
    const state = (this.state = { ...before, ...changes });
    /** @param {(keyof State)[]} keys */
    const changed = (keys) => keys.some((key) => state[key] !== before[key]);
    if (changed(["profile", "metric", "process", "thread", "family", "label", "hiddenStates", "range"]))
      Object.assign(state, weigh(state));
    if (changed(["profile", "search"])) state.matches = match(state);
    for (const { keys, action } of this.#listeners) if (changed(keys)) action();
  }

  get metric() {
    return metricOf(this.state);
  }

  get total() {
    return this.state.weights.total[0];
  }

  /** @param {number} value of the chosen metric */
  amount(value) {
    return amount(value, this.metric.unit);
  }

  /** @param {number} value of the chosen metric */
  share(value) {
    return `${this.amount(value)} (${percent(value, this.total)})`;
  }
}
