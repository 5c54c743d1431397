// The figures of the table of methods and of one method. They follow src/analysis/methods.c and focus.c, and
// test/viewer/numbers.js holds them equal.

import { sumBy } from "#stacks";

/** @typedef {import("#profile").Profile} Profile */
/** @typedef {import("#stacks").Weights} Weights */

/**
 * @typedef {object} MethodRow
 * @property {number} method
 * @property {string} name
 * @property {number} frame where most of its value is
 * @property {number} self the application's methods answer for the gems and C methods that they call
 * @property {number} leaf
 * @property {number} total
 */

/** @typedef {{ frame: number, total: number, self: number }} FocusRow frame 0 stands for none */

/**
 * @param {Profile} profile
 * @param {Weights} weights
 */
export function measureMethods(profile, weights) {
  const { stacks, frames, methods } = profile;
  const size = frames.line.length;
  const [leaf, own] = [stacks.frame, profile.siteFrames].map((keys) => weights.selfBy(keys, size));
  const [leaves, methodOwn] = [leaf, own].map((values) => sumBy(values, frames.method, methods.length));
  const { byFrame, byGroup: totals } = weights.totalsBy(frames.method, methods.length);
  /** @param {number} frame */
  const direct = (frame) => Math.max(leaf[frame], own[frame]);
  /** @type {Map<number, number>} */
  const typical = new Map();
  for (let frame = 1; frame < size; frame++) {
    if (!byFrame[frame]) continue;
    const rival = typical.get(frames.method[frame]);
    if (!rival || (direct(frame) - direct(rival) || byFrame[frame] - byFrame[rival]) > 0)
      typical.set(frames.method[frame], frame);
  }
  return Array.from(typical, ([method, frame]) => ({
    method,
    name: methods[method].name,
    frame,
    self: (frames.application[frame] ? methodOwn : leaves)[method],
    leaf: leaves[method],
    total: totals[method],
  }));
}

/**
 * @param {Profile} profile
 * @param {number} method
 * @returns by frame, whether it is the method's or one of its blocks'
 */
export const framesOf = (profile, method) => profile.frames.method.map((own) => +(own === method));

/**
 * Merges the frames that have the same key.
 * @param {{ total: Float64Array, self: Float64Array }} sums by frame
 * @param {(frame: number) => string | number} keyOf
 */
function merge({ total, self }, keyOf) {
  /** @type {Map<string | number, FocusRow>} */
  const rows = new Map();
  total.forEach((value, frame) => {
    if (!value) return;
    const row = rows.get(keyOf(frame)) ?? { frame, total: 0, self: 0 };
    rows.set(keyOf(frame), { frame: row.frame, total: row.total + value, self: row.self + self[frame] });
  });
  return [...rows.values()].sort((a, b) => b.total - a.total);
}

/**
 * Each list adds up to the total: under recursion, a stack counts for its outermost caller and its innermost line.
 * @param {Profile} profile
 * @param {Weights} weights
 * @param {number} method
 */
export function measureFocus(profile, weights, method) {
  const { frames } = profile;
  const { parent, frame, end, count } = profile.stacks;
  const ours = framesOf(profile, method);
  const [callers, lines, callees] = [0, 1, 2].map(() => ({
    total: new Float64Array(ours.length),
    self: new Float64Array(ours.length),
  }));
  const [inside, callee] = [new Uint32Array(count), new Uint32Array(count)];
  for (const first of weights.outermost(ours)) {
    const caller = frame[parent[first]];
    for (let stack = first; stack < end[first]; stack++) {
      const within = ours[frame[stack]];
      inside[stack] = within ? frame[stack] : inside[parent[stack]];
      callee[stack] = within ? 0 : callee[parent[stack]] || frame[stack];
      const value = weights.self(stack);
      if (!value) continue;
      callers.total[caller] += value;
      lines.total[inside[stack]] += value;
      callees.total[callee[stack]] += value;
      if (within) lines.self[inside[stack]] += value;
    }
  }
  /** @param {number} at */
  const lineOf = (at) => (profile.codeAt(at).file === profile.methods[method].file ? frames.line[at] : 0);
  return {
    total: callers.total.reduce((a, b) => a + b, 0),
    self: callees.total[0],
    callers: merge(callers, (at) => `${frames.name[at]} ${frames.line[at]}`),
    callees: merge(callees, (at) => frames.name[at]),
    lines: new Map(merge(lines, lineOf).map((row) => [lineOf(row.frame), row])),
  };
}

/** @param {Profile} profile */
function libraryOfFrames({ frames, tables }) {
  const { part } = tables.functions;
  return frames.function.map((id) => part[id]);
}

/**
 * The value on top of the stack, by the header's libraries from 1.
 * @param {Profile} profile
 * @param {Weights} weights
 */
export function measureLibraries(profile, weights) {
  const byFrame = weights.selfBy(profile.stacks.frame, profile.frames.line.length);
  return sumBy(byFrame, profile.once(libraryOfFrames), profile.header.libraries.length + 1);
}
