// What the page shows first, so that it opens on the answer.

import { UNFILTERED, selectMetric } from "#filter";

/** @typedef {import("#profile").Profile} Profile */

// Wall time is shown first where it is this many times the CPU time.
const WAITING = 1.5;
// Libraries are folded away where the mean stack has this many of their frames above the application's innermost.
const DEEP_FRAMES = 12;

/**
 * The one that shows the worst finding, or else wall time for work that waits.
 * @param {Profile} profile
 * @param {boolean} busy
 */
export function firstMetric(profile, busy) {
  const { metric, chosen, method, report } = profile.header;
  if (chosen) return metric;
  const recorded = profile.header.metrics.filter(({ table, name }) => profile.has(table, name));
  if (!recorded.some(({ name }) => name === metric || name === "wall"))
    return (recorded.find(({ unit }) => unit === "bytes") ?? recorded[0])?.name ?? metric;
  if (!method && profile.hasMetric(report.findings[0]?.metric)) return report.findings[0].metric;
  if (!profile.hasMetric("wall")) return metric;
  const wall = selectMetric({ ...UNFILTERED, profile, busy, metric: "wall" });
  const { cpu, state } = profile.tables.time;
  // Neither of these waits is for anything that the code asked for.
  const [starved, unknown] = ["starved", "unknown"].map((name) => profile.header.states.indexOf(name));
  let excess = 0;
  for (let row = 0; row < wall.length; row++)
    if (state[row] !== starved && state[row] !== unknown) excess += wall[row] - WAITING * cpu[row];
  return excess > 0 ? "wall" : metric;
}

/**
 * Whether a server's and a framework's frames would fill the screen.
 * @param {Profile} profile
 * @param {import("#stacks").Weights} weights
 */
export function hasDeepLibraries(profile, weights) {
  const { parent, frame, count } = profile.stacks;
  const { application } = profile.frames;
  // By stack, how many library frames it has since its last application frame.
  const run = new Uint16Array(count);
  let hidden = 0;
  for (let stack = 1; stack < count; stack++) {
    if (application[frame[stack]]) hidden += run[parent[stack]] * weights.total(stack);
    else run[stack] = run[parent[stack]] + 1;
  }
  return hidden > DEEP_FRAMES * weights.total(0);
}
