// Which events the reader has picked, and how much of each. It follows src/analysis/slices.c.

/** @typedef {import("#payload").Table} Table */
/** @typedef {import("#payload").Column} Column */
/** @typedef {import("#profile").Profile} Profile */
/** @typedef {[number, number]} Range */

/**
 * @typedef {object} Filter
 * @property {Profile} profile
 * @property {string} metric
 * @property {number} process 0 for all
 * @property {number} thread 0 for all
 * @property {string} family of threads, such as "web-*"; empty for all
 * @property {string} label a key and a value as a JSON array; empty for all
 * @property {Range | null} latency the first and last class of the requests to keep
 * @property {number} hiddenStates a bit for each
 * @property {boolean} busy whether waits for work are left out, as in the summary
 * @property {Range | null} range
 */

export const UNFILTERED = {
  process: 0,
  thread: 0,
  family: "",
  label: "",
  latency: null,
  hiddenStates: 0,
  range: null,
};

/** @param {Filter} filter */
export const isFiltered = (filter) => Object.keys(UNFILTERED).some((key) => Reflect.get(filter, key));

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
      chosen[parent[set]] || +(strings[key[set]] === wantedKey && strings[value[set]] === wantedValue);
  return chosen;
}

/**
 * For each thread, whether it is picked.
 * @param {Filter} filter
 */
export function threadsOf({ profile, thread, family }) {
  const chosen = new Uint8Array(profile.threadIds).fill(+(!thread && !family));
  for (const { id, family: own } of profile.header.threads)
    chosen[id] ||= +(thread ? id === thread : own === family);
  return chosen;
}

/**
 * For each class of latency, whether it is picked.
 * @param {Filter} filter
 */
export const latenciesOf = ({ latency }) =>
  new Uint8Array(256).fill(1, latency?.[0], latency ? latency[1] + 1 : undefined);

/** @param {Filter} filter */
export function metricOf({ profile, metric }) {
  return profile.header.metrics.find(({ name }) => name === metric) ?? profile.header.metrics[0];
}

/** @param {import("#header").Metric} metric */
export const mayRest = ({ name }) => name === "wall" || name === "fiber-wait";

/**
 * @param {Float64Array} values
 * @param {Column} keys beside each value
 * @param {Uint8Array} kept by key
 */
function keep(values, keys, kept) {
  for (let row = 0; row < values.length; row++) if (!kept[keys[row]]) values[row] = 0;
}

/**
 * Cuts events in proportion, so that adjacent ranges add up to the whole. A sum is in or out as a whole.
 * @param {Float64Array} values
 * @param {Table} table
 * @param {Range} range
 */
function clip(values, { start, duration, step }, [from, to]) {
  for (let row = 0; row < values.length; row++) {
    const begin = start[row];
    const length = step[row] ? 0 : duration[row];
    if (begin >= from && begin + length <= to && begin < to) continue;
    const head = Math.max(from - begin, 0);
    const tail = Math.min(to - begin, length);
    values[row] =
      head < tail ? Math.round((values[row] * tail) / length) - Math.round((values[row] * head) / length) : 0;
  }
  return values;
}

/**
 * An event that stands for many short spells lies only near them, so more of a thread's time can fall into a range
 * than fits. This scales that down.
 * @param {Float64Array} values
 * @param {Column} threads beside each value
 * @param {Profile} profile
 * @param {Range} range
 */
function squeeze(values, threads, profile, range) {
  const { start, duration, step, thread } = profile.tables.time;
  const [from, to] = range;
  const inside = new Float64Array(profile.threadIds);
  for (let row = 0; row < start.length; row++) {
    const ns = Math.min(start[row] + (step[row] || duration[row]), to) - Math.max(start[row], from);
    if (ns > 0) inside[thread[row]] += step[row] ? -Infinity : ns;
  }
  const scales = inside.map((ns, id) => {
    const engine = profile.processes.get(profile.threads.get(id)?.process ?? 0)?.engine;
    return engine && engine !== "import" && ns > to - from ? (to - from) / ns : 1;
  });
  if (scales.every((scale) => scale === 1)) return;
  for (let row = 0; row < values.length; row++) values[row] = Math.floor(values[row] * scales[threads[row]]);
}

/**
 * What each row of a table adds of a column.
 * @param {Filter} filter
 * @param {Table} table
 * @param {string} column
 */
export function select(filter, table, column) {
  const values = new Float64Array(table[column]);
  if (filter.process) keep(values, table.process, new Uint8Array(filter.process + 1).fill(1, filter.process));
  if (filter.thread || filter.family) keep(values, table.thread, threadsOf(filter));
  if (filter.label) keep(values, table.labels, labelSetsOf(filter));
  if (filter.latency) keep(values, table.latency, latenciesOf(filter));
  return filter.range ? clip(values, table, filter.range) : values;
}

/**
 * What each row of the metric's table adds.
 * @param {Filter} filter
 */
export function selectMetric(filter) {
  const { profile, hiddenStates, range } = filter;
  const metric = metricOf(filter);
  const table = profile.tables[metric.table];
  const busy = filter.busy && mayRest(metric) && profile.has(metric.table, "resting");
  if (!busy && !isFiltered(filter)) return table[metric.name];
  const values = select(metric.census ? { ...filter, range: null } : filter, table, metric.name);
  if (busy) keep(values, table.resting, Uint8Array.of(1, 0));
  if (!metric.states) return values;
  if (hiddenStates)
    keep(
      values,
      table.state,
      Uint8Array.from(profile.header.states, (_, state) => ~(hiddenStates >> state) & 1),
    );
  if (range && metric.unit === "nanoseconds" && metric.name !== "cpu")
    squeeze(values, metric.name === "gvl-caused" ? table.cause : table.thread, profile, range);
  return values;
}

/**
 * A sum cannot be cut, so an edge inside its step moves out to the step's, as with --from and --to.
 * @param {Profile} profile
 * @param {Range} range
 * @returns {Range}
 */
export function fitToSteps(profile, range) {
  if (!profile.summed) return range;
  const { start, step } = profile.tables.time;
  let [from, to] = range;
  for (let row = 0; row < start.length; row++) {
    // Starts are rounded down to microseconds, so the next step's may come that much before this one's end.
    const end = start[row] + step[row] - 1000;
    if (start[row] < range[0] && range[0] < end) from = Math.min(from, start[row]);
    if (start[row] < range[1] && range[1] < end) to = Math.max(to, end);
  }
  return [from, to];
}
