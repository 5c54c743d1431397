// The figures of endpoints and statements. They follow src/analysis/labels.c and src/analysis/requests, and
// test/viewer/numbers.js holds them equal.

import { select, selectMetric } from "#filter";
import { labelId } from "#profile";
import { sumBy } from "#stacks";

/** @typedef {import("#filter").Filter} Filter */
/** @typedef {import("#profile").Profile} Profile */
/** @typedef {{ count: number, least: number, most: number }} Bucket */

/**
 * The shortest request of a class of latency; see src/profile/latency.h.
 * @param {number} latency
 */
export const latencyStart = (latency) => 2 ** (10 + ((latency - 1) >> 2)) * (1 + ((latency - 1) & 3) / 4);

/**
 * The labels that name requests, the one with the most time first, each with the label sets that have it.
 * @param {Profile} profile
 */
export function endpointsOf(profile) {
  const { requests, labels } = profile.tables;
  const { strings } = profile.header;
  /** @type {Map<string, { label: string, name: string, time: number, sets: number[] }>} */
  const endpoints = new Map();
  sumBy(requests.duration, requests.labels, labels.key.length).forEach((time, set) => {
    const label = time ? profile.endpointLabel(set) : "";
    const row = endpoints.get(label) ?? { label, name: strings[labels.endpoint[set]], time: 0, sets: [] };
    if (label) endpoints.set(label, { ...row, time: row.time + time });
  });
  for (let set = 1; endpoints.size && set < labels.key.length; set++)
    for (const pair of profile.labels(set)) endpoints.get(labelId(...pair))?.sets.push(set);
  return [...endpoints.values()].sort((a, b) => b.time - a.time);
}

/**
 * By nearest rank. The durations within a bucket are taken to be evenly spread.
 * @param {Bucket[]} buckets in order
 * @param {number} rank from 1
 */
function durationAt(buckets, rank) {
  for (const { count, least, most } of buckets) {
    if (rank <= count) return least + (count > 1 ? (rank - 1) / (count - 1) : 0) * (most - least);
    rank -= count;
  }
  return 0;
}

/**
 * @param {Profile} profile
 * @param {number[]} rows of requests
 * @param {Float64Array} counts by row
 */
function percentiles(profile, rows, counts) {
  const { duration, count, value: longest, group } = profile.tables.requests;
  /** @type {Map<number, Bucket>} */
  const buckets = new Map();
  let [requests, max] = [0, 0];
  for (const row of rows) {
    const each = count[row] > 1 ? duration[row] / count[row] : longest[row];
    const bucket = buckets.get(group[row]) ?? { count: 0, least: each, most: each };
    bucket.count += counts[row];
    bucket.least = Math.min(bucket.least, each);
    bucket.most = Math.max(bucket.most, each);
    buckets.set(group[row], bucket);
    requests += counts[row];
    max = Math.max(max, longest[row]);
  }
  const ordered = [...buckets.values()].sort((a, b) => a.least - b.least);
  const [p50, p95, p99] = [50, 95, 99].map((rank) => durationAt(ordered, Math.ceil((requests * rank) / 100)));
  return { requests, p50, p95, p99, max };
}

/**
 * Every endpoint of the page. CPU time, query time and queries are those of a mean request.
 * @param {Filter} filter
 */
export function measureEndpoints(filter) {
  const { profile } = filter;
  const { requests, runs, time, labels } = profile.tables;
  const counts = select(filter, requests, "count");
  /** @type {number[][]} */
  const rowsOfSet = [];
  const sets = requests.labels;
  counts.forEach((count, row) => count && (rowsOfSet[sets[row]] ??= []).push(row));
  const queries = Uint8Array.from([0, ...profile.header.statements.map(({ kind }) => +(kind === "query"))]);
  const { group } = runs;
  const [queryTime, queryCount] = ["duration", "count"].map((column) =>
    sumBy(
      select(filter, runs, column).map((value, row) => value * queries[group[row]]),
      runs.labels,
      labels.key.length,
    ),
  );
  const cpu =
    profile.hasMetric("cpu") &&
    sumBy(selectMetric({ ...filter, metric: "cpu" }), time.labels, labels.key.length);
  return profile.once(endpointsOf).map((endpoint) => {
    const ranks = percentiles(
      profile,
      endpoint.sets.flatMap((set) => rowsOfSet[set] ?? []),
      counts,
    );
    /** @param {Float64Array | false} sums */
    const mean = (sums) =>
      sums && ranks.requests ? endpoint.sets.reduce((sum, set) => sum + sums[set], 0) / ranks.requests : 0;
    return { ...endpoint, ...ranks, cpu: mean(cpu), queryTime: mean(queryTime), queries: mean(queryCount) };
  });
}

/**
 * The statements that ran, the one with the most time first. `longest` is 0 where it was not recorded.
 * @param {Filter} filter
 */
export function measureStatements(filter) {
  const { statements } = filter.profile.header;
  const { runs } = filter.profile.tables;
  const { group, value } = runs;
  const [durations, counts] = ["duration", "count"].map((column) => select(filter, runs, column));
  const [total, count] = [durations, counts].map((values) => sumBy(values, group, statements.length + 1));
  const longest = new Float64Array(total.length);
  for (let row = 0; row < group.length; row++)
    if (durations[row] || counts[row])
      longest[group[row]] = Math.max(longest[group[row]], value[row] || Infinity);
  return statements
    .map((statement, index) => ({
      statement,
      id: index + 1,
      total: total[index + 1],
      count: count[index + 1],
      longest: longest[index + 1] === Infinity ? 0 : longest[index + 1],
    }))
    .filter((row) => row.total || row.count)
    .sort((a, b) => b.total - a.total);
}
