// What the reader has chosen, and what follows from it. Each part of the page redraws for the keys it names.

import { UNFILTERED, mayRest, metricOf, selectMetric } from "#filter";
import { firstMetric, hasDeepLibraries } from "#opening";
import { amount, percent } from "#units";

/** @typedef {import("#profile").Profile} Profile */

/**
 * @typedef {object} Display
 * @property {import("#payload").Column} values by row of the metric's table
 * @property {import("#stacks").Weights} weights
 * @property {string} search
 * @property {{ methods: Uint8Array, frames: Uint8Array } | null} matches null without a search
 * @property {number} method 0 for none
 * @property {number} reveals rises when the method or the search should come into sight
 * @property {boolean} inverted
 * @property {boolean} folded
 * @property {boolean} byChange whether a comparison's flame graph is coloured by it
 * @property {boolean} dark
 */

/** @typedef {import("#filter").Filter & Display} State */

/** The keys that pick events, whatever the metric. */
export const FILTERS = /** @type {(keyof State)[]} */ (["profile", ...Object.keys(UNFILTERED)]);

/** @param {import("#filter").Filter} filter */
function weigh(filter) {
  const values = selectMetric(filter);
  return { values, weights: filter.profile.weigh(metricOf(filter).table, values) };
}

/** @param {Profile} profile */
const searchTexts = (profile) =>
  profile.functions.map((code) => `${code.name}\n${profile.where(code)}`.toLowerCase());

/** @param {State} state */
function match({ profile, search }) {
  const text = search.trim().toLowerCase();
  if (!text) return null;
  const functions = profile.once(searchTexts).map((candidate) => +candidate.includes(text));
  const methods = new Uint8Array(profile.methods.length);
  functions.forEach((found, id) => (methods[profile.methodOf[id]] ||= found));
  return { methods, frames: Uint8Array.from(profile.frames.function, (id) => functions[id]) };
}

export class Store {
  /** @type {{ keys: (keyof State)[], action: () => void }[]} */
  #listeners = [];

  /** @param {Profile} profile */
  constructor(profile) {
    const { header } = profile;
    // The only thread of a request on demand waits for no work.
    const busy = !header.title || header.threads.length > 1;
    const filter = { ...UNFILTERED, profile, busy, metric: firstMetric(profile, busy) };
    const { values, weights } = weigh(filter);
    const method = profile.methodNamed.get(header.method ?? "") ?? 0;
    const folded =
      (!method || profile.methods[method].owner === "application") && hasDeepLibraries(profile, weights);
    const display = { search: "", matches: null, reveals: 0, inverted: false, byChange: true, dark: false };
    /** @type {State} */
    this.state = { ...filter, ...display, method, folded, values, weights };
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

  /**
   * @param {Partial<State>} changes
   * @param {boolean} mayWait whether to turn to wall time, and to waits for work, if the metric has nothing there
   */
  set(changes, mayWait = false) {
    const before = this.state;
    const state = (this.state = { ...before, ...changes });
    /** @param {(keyof State)[]} keys */
    const changed = (keys) => keys.some((key) => state[key] !== before[key]);
    if (changed([...FILTERS, "metric", "busy"])) Object.assign(state, weigh(state));
    if (mayWait && !this.total && state.metric === "cpu" && state.profile.hasMetric("wall"))
      Object.assign(state, { metric: "wall" }, weigh({ ...state, metric: "wall" }));
    if (mayWait && !this.total && state.busy && mayRest(this.metric)) {
      const all = weigh({ ...state, busy: false });
      if (all.weights.total(0)) Object.assign(state, { busy: false }, all);
    }
    if (changed(["profile", "search"])) state.matches = match(state);
    for (const { keys, action } of this.#listeners) if (changed(keys)) action();
  }

  /**
   * Chooses a method or a search, and brings it into sight in the flame graph.
   * @param {Partial<State>} changes
   */
  reveal(changes) {
    this.set({ ...changes, reveals: this.state.reveals + 1 });
  }

  /**
   * Shows another profile of the same program. Its ids and its start may differ, so the choices are carried over.
   * @param {Profile} next
   * @param {Partial<State>} changes
   */
  load(next, changes = {}) {
    const { profile, method, process, thread, range } = this.state;
    /** @type {(of: Profile, id: number) => number | undefined} */
    const pid = (of, id) => of.processes.get(id)?.pid;
    const picked = profile.threads.get(thread);
    const same = next.header.threads.find(
      (other) => other.serial === picked?.serial && pid(next, other.process) === pid(profile, picked.process),
    );
    const shift = (profile.header.epoch - next.header.epoch) * 1e6;
    this.set({
      profile: next,
      method: next.methodNamed.get(profile.methods[method].name) ?? 0,
      process: next.header.processes.find((other) => other.pid === pid(profile, process))?.id ?? 0,
      thread: same?.id ?? 0,
      range: range && shift ? [range[0] + shift, range[1] + shift] : range,
      ...changes,
    });
  }

  get metric() {
    return metricOf(this.state);
  }

  get total() {
    return this.state.weights.total(0);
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
