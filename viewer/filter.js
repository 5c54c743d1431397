// Which events the reader has picked, and how much of each.

/**
 * @typedef {object} Filter
 * @property {import("#profile").Profile} profile
 * @property {string} metric
 * @property {number} process 0 for all
 * @property {number} thread 0 for all
 * @property {string} family of threads, such as "web-*"; empty for all
 * @property {string} label a key and a value as a JSON array; empty for all
 * @property {number} hiddenStates a bit for each
 * @property {[number, number] | null} range
 */

/**
 * For each label set, whether it has the chosen label.
 * @param {Filter} filter
 */
export function labelSetsOf({ profile, label }) {
  const { parent, key, value } = profile.tables.labels;
  const { strings } = profile.header;
  const chosen = new Uint8Array(parent.length);
  if (!label) return chosen.fill(1);
  const [wantedKey, wantedValue] = JSON.parse(label);
  for (let set = 1; set < chosen.length; set++)
    chosen[set] =
      strings[key[set]] === wantedKey ? +(strings[value[set]] === wantedValue) : chosen[parent[set]];
  return chosen;
}

/**
 * For each thread, whether it is picked.
 * @param {Filter} filter
 */
export function threadsOf({ profile: { header }, thread, family }) {
  const chosen = new Uint8Array((header.threads.at(-1)?.id ?? 0) + 1).fill(+(!thread && !family));
  for (const { id, family: own } of header.threads) chosen[id] ||= +(thread ? id === thread : own === family);
  return chosen;
}

/** @param {Filter} filter */
export function metricOf({ profile, metric }) {
  return profile.header.metrics.find(({ name }) => name === metric) ?? profile.header.metrics[0];
}

/**
 * What each row of the metric's table adds. An event that reaches out of the range is cut in proportion.
 * @param {Filter} filter
 */
export function selectValues(filter) {
  const { profile, hiddenStates } = filter;
  const metric = metricOf(filter);
  const { start, duration, process, thread, labels, state, value } = profile.tables[metric.name];
  const [from, to] = (!metric.census && filter.range) || [-Infinity, Infinity];
  const [labelSets, threads] = [labelSetsOf(filter), threadsOf(filter)];
  const values = new Float64Array(value.length);
  for (let row = 0; row < values.length; row++) {
    if (!threads[thread[row]] || (filter.process && process[row] !== filter.process)) continue;
    const end = start[row] + duration[row];
    if (!labelSets[labels[row]] || (hiddenStates >> state[row]) & 1 || start[row] >= to || end < from)
      continue;
    const inside = Math.min(end, to) - Math.max(start[row], from);
    values[row] = inside < duration[row] ? (value[row] * inside) / duration[row] : value[row];
  }
  return values;
}

/**
 * @param {Float64Array} values
 * @param {ArrayLike<number>} keys beside each value
 * @param {number} size above every key
 */
export function sumBy(values, keys, size) {
  const sums = new Float64Array(size);
  for (let row = 0; row < values.length; row++) sums[keys[row]] += values[row];
  return sums;
}
