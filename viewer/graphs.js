// The timeline's graphs: each process's CPU time and memory, and the heat map of endpoints.

import { element, styleValue, swatch } from "#dom";
import { groupBy, spread, sumOf } from "#events";
import { RSS_PARTS } from "#memory";
import { endpointsOf } from "#traffic";
import { SECOND, bytes, count, duration, percent } from "#units";

/** @typedef {import("#events").Events} Events */
/** @typedef {import("#events").Scale} Scale */
/** @typedef {import("#filter").Range} Range */
/** @typedef {import("#profile").Profile} Profile */
/** @typedef {import("#tracks").Track} Track */

const GRAPH = 30;
const NARROWEST_AREA = 8;
const HEAT_ROW = 14;
const HEAT_ENDPOINTS = 12;
const HEAT_SHORTEST = 300 * SECOND;
// A cell is widened until it has about this many requests, and this many pixels.
const [CELL_REQUESTS, CELL_PIXELS] = [20, 4];
// The colour starts at the first of these multiples of the usual cost, and is full at the second.
const [WARM, HOT] = [1.1, 1.8];

/** @type {(stretches: Range[], from: number, to: number) => number} */
const recordedIn = (stretches, from, to) =>
  stretches.reduce((sum, [start, end]) => sum + Math.max(Math.min(end, to) - Math.max(start, from), 0), 0);

const unrecorded = () => [element("b", "", "Not recorded")];

/**
 * Draws an area for each stretch of time that was recorded, and nothing between them.
 * @param {CanvasRenderingContext2D} context
 * @param {Scale} scale
 * @param {Range[]} stretches
 * @param {[number, number][]} points a time and a height from 0 to 1, in order
 * @param {string} color
 * @param {number} opacity
 */
function paintAreas(context, { from, to, width }, stretches, points, color, opacity = 0.18) {
  /** @param {number} ns */
  const x = (ns) => ((ns - from) * width) / (to - from);
  context.strokeStyle = context.fillStyle = styleValue(color);
  context.lineWidth = 1.5;
  context.lineJoin = "round";
  let next = 0;
  for (const [start, end] of stretches) {
    const first = next;
    while (next < points.length && points[next][0] <= end + 1000) next++;
    if (first === next) continue;
    const line = [...points.slice(first, next), [end, points[next - 1][1]]];
    // A process may have been measured only as it ended.
    const left = Math.min(x(Math.max(line[0][0], start)), Math.max(x(end) - NARROWEST_AREA, x(start)));
    context.beginPath();
    line.forEach(([ns, height], i) =>
      context.lineTo(i ? x(Math.max(ns, start)) : left, GRAPH - 0.75 - height * (GRAPH - 2)),
    );
    context.globalAlpha = 1;
    if (opacity < 1) context.stroke();
    context.lineTo(x(end), GRAPH);
    context.lineTo(left, GRAPH);
    context.globalAlpha = opacity;
    context.fill();
  }
}

/**
 * @param {Profile} profile
 * @param {Events[]} threads the time of each
 * @param {Range[]} stretches
 * @returns {Track[]}
 */
export function cpuTracks(profile, threads, stretches) {
  const total = threads.reduce((sum, events) => sum + sumOf(events, "cpu"), 0);
  const rows = threads.reduce((sum, events) => sum + events.rows.length, 0);
  // Finer steps than the samples' own would draw the sampling, not the load.
  const finest = Math.max(Math.min((16 * total) / rows, (profile.header.to - profile.header.from) / 40), 2e7);
  let [origin, step] = [0, 1];
  let loads = new Float64Array();
  /** @type {Track} */
  const track = {
    name: "CPU",
    height: GRAPH,
    summary: [duration(total)],
    paint(context, scale) {
      const { from, to } = scale;
      const width = Math.ceil(Math.min(scale.width / 4, (to - from) / finest));
      if (origin !== from || step !== (to - from) / width) {
        [origin, step] = [from, (to - from) / width];
        const used = threads.map((events) => spread(events, "cpu", { from, to, width }));
        loads = used[0].map((_, i) => {
          const recorded = recordedIn(stretches, from + i * step, from + (i + 1) * step);
          return used.reduce((sum, ns) => sum + ns[i], 0) / Math.max(recorded, step / 4);
        });
      }
      const top = Math.max(1, ...loads);
      /** @type {[number, number][]} */
      const points = stretches.flatMap(([start, end]) => {
        const [first, last] = [Math.floor((start - from) / step), Math.ceil((end - from) / step)].map((i) =>
          Math.max(i, 0),
        );
        return Array.from(
          loads.subarray(first, last),
          (load, i) =>
            /** @type {[number, number]} */ ([
              i ? Math.min(from + (first + i + 0.5) * step, end) : Math.max(start, from),
              load / top,
            ]),
        );
      });
      paintAreas(context, scale, stretches, points, "ruby");
    },
    describe: (from, to) =>
      recordedIn(stretches, from, to)
        ? [element("b", "", `${percent(loads[Math.floor((from - origin) / step)] ?? 0, 1, 0)} of a core`)]
        : unrecorded(),
  };
  return total ? [track] : [];
}

/**
 * @param {Profile} profile
 * @param {string} name
 * @param {{ title: string, color: string, values: Map<number, number> }[]} layers by time; stacked if several
 * @param {Range[]} stretches
 * @returns {Track}
 */
function levelTrack(profile, name, layers, stretches) {
  const times = [...new Set(layers.flatMap(({ values }) => [...values.keys()]))].sort((a, b) => a - b);
  /** @type {(ns: number, depth: number) => number} */
  const level = (ns, depth) =>
    layers.slice(0, depth).reduce((sum, { values }) => sum + (values.get(ns) ?? 0), 0);
  const peak = times.reduce((most, ns) => Math.max(most, level(ns, layers.length)), 0);
  return {
    name,
    height: GRAPH,
    summary: [`max ${bytes(peak)}`],
    paint(context, scale) {
      for (let depth = layers.length; depth; depth--) {
        /** @type {[number, number][]} */
        const points = times.map((ns) => [ns, level(ns, depth) / (peak || 1)]);
        paintAreas(
          context,
          scale,
          stretches,
          points,
          layers[depth - 1].color,
          layers.length > 1 ? 1 : undefined,
        );
      }
    },
    describe(from, to) {
      if (!recordedIn(stretches, from, to)) return unrecorded();
      const nearest = times.reduce((a, b) => (Math.abs(b - from) < Math.abs(a - from) ? b : a));
      const parts = layers.map(({ title, color, values }) =>
        element("span", "", swatch(color), `${title} ${bytes(values.get(nearest) ?? 0)}`),
      );
      return [
        element("b", "", bytes(level(nearest, layers.length))),
        ...(parts.length > 1 ? parts.reverse() : []),
        element(
          "span",
          "faint",
          `measured at ${profile.clock.describe([nearest], profile.clock.ofDay ? SECOND : 1e7)}`,
        ),
      ];
    },
  };
}

/**
 * @param {Profile} profile
 * @param {Events | undefined} counters of one process
 * @param {Range[]} stretches
 */
export function memoryTracks(profile, counters, stretches) {
  const named = [...(counters ? groupBy(counters.table, "name", counters.rows) : [])];
  const { start, value } = profile.tables.counters;
  /** @param {string[][]} parts each a key, a title and a colour */
  const layersOf = (parts) =>
    parts.flatMap(([key, title, color]) => {
      const rows = named.find(([name]) => profile.header.strings[name] === `${key}_bytes`)?.[1].rows;
      return rows
        ? [{ title, color, values: new Map(Array.from(rows, (row) => [start[row], value[row]])) }]
        : [];
    });
  const graphs = {
    RSS: [["rss", "RSS", "io"]],
    "Parts of the RSS": RSS_PARTS,
    Heap: [["heap", "Heap", "gc"]],
  };
  return Object.entries(graphs).flatMap(([name, parts]) => {
    const layers = layersOf(parts);
    return layers.length ? [levelTrack(profile, name, layers, stretches)] : [];
  });
}

/**
 * @param {{ name: string, label: string }} endpoint
 * @param {Events} pulses
 * @returns {Track}
 */
function heatTrack({ name, label }, pulses) {
  const { start, duration: length } = pulses.table;
  const all = sumOf(pulses, "requests");
  const from = pulses.rows.reduce((least, row) => Math.min(least, start[row]), Infinity);
  const to = pulses.rows.reduce((most, row) => Math.max(most, start[row] + length[row]), 0);
  const shortest = Math.max(
    (sumOf(pulses, "duration") / all) * CELL_REQUESTS,
    sumOf(pulses, "duration") / pulses.rows.length,
  );
  /** @param {Scale} scale */
  const cellsOf = (scale) => {
    const width = Math.ceil(Math.min(scale.width / CELL_PIXELS, (scale.to - scale.from) / shortest));
    const [requests, costs] = ["requests", "cost"].map((column) =>
      spread(pulses, column, { ...scale, width }),
    );
    const step = (scale.to - scale.from) / width;
    return Array.from(requests, (number, i) => ({
      from: scale.from + i * step,
      step,
      requests: number,
      cost: costs[i] / number,
    }));
  };
  let cells = cellsOf({ from, to, width: 1000 });
  // The lower quartile, so that a slowdown that lasts for most of the day still stands out.
  const costs = cells
    .filter((cell) => cell.requests >= 0.5)
    .map((cell) => cell.cost)
    .sort((a, b) => a - b);
  const usual = costs[costs.length >> 2] ?? 0;
  return {
    name,
    label,
    height: HEAT_ROW,
    summary: [`usually ${duration(usual)}`],
    paint(context, scale, state) {
      cells = cellsOf(scale);
      // A cell may be wider than what was recorded of it.
      const { start: begins, duration: lengths } = state.profile.tables.coverage;
      const perNs = scale.width / (scale.to - scale.from);
      begins.forEach((ns, row) =>
        context.rect(
          Math.floor((ns - scale.from) * perNs) - 1,
          0,
          Math.ceil(lengths[row] * perNs) + 3,
          HEAT_ROW,
        ),
      );
      context.clip();
      const [cool, hot] = ["idle", "gvl"].map(styleValue);
      const strength = state.label && state.label !== label ? 0.3 : 1;
      cells.forEach(({ requests, cost }, i) => {
        const [left, right] = [i, i + 1].map((edge) => Math.round((edge * scale.width) / cells.length));
        const heat = Math.log(cost / usual / WARM) / Math.log(HOT / WARM);
        for (const color of requests < 0.5 ? [] : heat > 0 ? [cool, hot] : [cool]) {
          context.globalAlpha = strength * (color === hot ? Math.min(heat, 1) : 1);
          context.fillStyle = color;
          context.fillRect(left, 0, right - left, HEAT_ROW);
        }
      });
    },
    describe(at) {
      const cell = cells.findLast((candidate) => candidate.from <= at);
      if (!cell || cell.requests < 0.5) return [element("b", "", "No requests")];
      return [
        element(
          "b",
          "",
          `${duration(cell.cost)} of CPU time and I/O per request, ${(cell.cost / usual).toFixed(1)} times the usual`,
        ),
        element("span", "", `${count(cell.requests)} requests in ${duration(cell.step)}`),
      ];
    },
  };
}

/** @param {Profile} profile */
export function heatTracks(profile) {
  const { from, to, strings } = profile.header;
  if (to - from < HEAT_SHORTEST) return [];
  const pulses = new Map(
    Array.from(groupBy(profile.tables.pulses, "endpoint"), ([name, rows]) => [strings[name], rows]),
  );
  return profile
    .once(endpointsOf)
    .slice(0, HEAT_ENDPOINTS)
    .flatMap((endpoint) => {
      const own = pulses.get(endpoint.name);
      return own && sumOf(own, "requests") && sumOf(own, "cost") ? [heatTrack(endpoint, own)] : [];
    });
}
