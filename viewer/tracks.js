// The rows of the timeline: how each paints itself, and what it says about an instant.

import { drawLabel, element, styleValue, swatch } from "#dom";
import { labelSetsOf } from "#filter";
import { bytes, count, duration, instant, percent } from "#units";

/** @typedef {import("#payload").Table} Table */
/** @typedef {import("#store").State} State */
/** @typedef {{ table: Table, rows: number[] }} Events */
/** @typedef {{ from: number, to: number, width: number }} Scale */

/**
 * @typedef {object} Track
 * @property {string} name
 * @property {number} thread 0 unless it shows one
 * @property {number} height
 * @property {import("#dom").Child[]} summary
 * @property {(context: CanvasRenderingContext2D, scale: Scale) => void} paint
 * @property {(from: number, to: number) => import("#dom").Child[]} describe
 * @property {(from: number, to: number) => [number, number] | null} [rangeAt] what a click selects
 */

const BAND = 18;
const GRAPH = 30;
const STRIP = 14;
/** @type {Record<string, string>} */
const COUNTERS = { rss_bytes: "RSS", peak_rss_bytes: "Peak RSS", heap_bytes: "Heap" };
/** @type {Record<string, string>} */
const SPANS = { gc: "GC pauses", request: "requests", query: "queries", view: "views" };

/**
 * @param {Table | undefined} table
 * @param {string} column
 * @param {number[]} [rows] all of them by default
 */
function groupBy(table, column, rows) {
  /** @type {Map<number, Events>} */
  const groups = new Map();
  for (let i = 0; table && i < (rows ?? table.start).length; i++) {
    const row = rows ? rows[i] : i;
    const group = groups.get(table[column][row]);
    if (group) group.rows.push(row);
    else groups.set(table[column][row], { table, rows: [row] });
  }
  return groups;
}

/**
 * Spreads each event's `amounts` over the pixels that it covers.
 * @param {Events} events
 * @param {Float64Array} amounts
 * @param {Scale} scale
 * @param {number} layers
 * @param {(row: number) => number} layerOf
 */
function spread({ table, rows }, amounts, { from, to, width }, layers, layerOf) {
  const sums = new Float64Array((width + 1) * layers);
  const perNs = width / (to - from);
  for (const row of rows) {
    const left = (table.start[row] - from) * perNs;
    const right = left + Math.max(table.duration[row] * perNs, 1e-6);
    const density = amounts[row] / (right - left);
    const layer = layerOf(row);
    for (let x = Math.max(Math.floor(left), 0); x < Math.min(right, width); x++)
      sums[x * layers + layer] += density * (Math.min(right, x + 1) - Math.max(left, x));
  }
  return sums;
}

/**
 * How long an event lasts within a range.
 * @param {Table} table
 * @param {number} row
 * @param {number} from
 * @param {number} to
 */
const overlap = ({ start, duration: length }, row, from, to) =>
  Math.min(start[row] + Math.max(length[row], 1), to) - Math.max(start[row], from);

/**
 * The event that fills most of a range, or -1.
 * @param {Events} events
 * @param {number} from
 * @param {number} to
 */
function eventAt({ table, rows }, from, to) {
  let [best, most] = [-1, 0];
  for (const row of rows) {
    const inside = overlap(table, row, from, to);
    if (inside > most) [best, most] = [row, inside];
  }
  return best;
}

/**
 * @param {import("#profile").Profile} profile
 * @param {number} set
 */
const labelLines = (profile, set) =>
  profile.labels(set).map(([key, value]) => element("span", "", element("span", "faint", `${key} `), value));

/**
 * @param {import("#profile").Profile} profile
 * @param {Table} table
 * @param {number} row
 */
function describeMoment(profile, table, row) {
  const { states, reasons } = profile.header;
  const [state, reason] = [states[table.state[row]], reasons[table.reason[row]]];
  const stack = table.stack[row];
  const places = [...new Set([stack, profile.stacks.site[stack]])].map((place) => profile.top(place));
  const exact = table === profile.tables.spells ? ` for ${duration(table.duration[row])}` : "";
  return [
    element("b", "", swatch(state), state, reason && reason !== state && ` (${reason})`, exact),
    table.cause[row] > 0 && element("span", "", `held by ${profile.threadName(table.cause[row])}`),
    ...places.map((code) =>
      element("span", "", `${code.name} `, element("span", "faint", profile.where(code))),
    ),
    ...labelLines(profile, table.labels[row]),
  ];
}

/**
 * A thread's states. Where a pixel holds several, they share its height.
 * @param {State} state
 * @param {number} thread
 * @param {Events} time
 * @param {Events | undefined} spells
 * @returns {Track & { busy: number }}
 */
function threadTrack(state, thread, time, spells) {
  const { profile, hiddenStates } = state;
  const { states } = profile.header;
  const totals = new Float64Array(states.length);
  for (const row of time.rows) totals[time.table.state[row]] += time.table.value[row];
  const whole = totals.reduce((a, b) => a + b);
  const mostly = totals.indexOf(Math.max(...totals));
  const events = spells ?? time;
  const { table } = events;
  return {
    name: profile.threadName(thread),
    thread,
    height: BAND,
    busy: whole - totals[states.indexOf("idle")],
    summary: [swatch(states[mostly]), `${states[mostly]} ${percent(totals[mostly], whole, 0)}`],
    paint(context, scale) {
      const labelSets = labelSetsOf(state);
      /** @param {number} row */
      const faded = (row) => !labelSets[table.labels[row]] || (hiddenStates >> table.state[row]) & 1;
      const colors = [...states.map(styleValue), styleValue("line")];
      const layerOf = (/** @type {number} */ row) => (faded(row) ? states.length : table.state[row]);
      const sums = spread(events, spells ? table.duration : table.value, scale, colors.length, layerOf);
      for (let x = 0; x < scale.width; x++) {
        const column = sums.subarray(x * colors.length, (x + 1) * colors.length);
        const sum = column.reduce((a, b) => a + b);
        let y = BAND;
        column.forEach((part, layer) => {
          if (!part) return;
          context.fillStyle = colors[layer];
          context.fillRect(x, (y -= (BAND * part) / sum), 1, (BAND * part) / sum);
        });
      }
    },
    describe(from, to) {
      const row = eventAt(events, from, to);
      return row < 0 ? [] : describeMoment(profile, table, row);
    },
  };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {[number, number][]} points x in pixels, and a height from 0 to 1
 * @param {string} color
 */
function paintArea(context, points, color) {
  context.beginPath();
  for (const [x, height] of points) context.lineTo(x, GRAPH - 0.75 - height * (GRAPH - 2));
  context.strokeStyle = context.fillStyle = styleValue(color);
  context.lineWidth = 1.5;
  context.lineJoin = "round";
  context.stroke();
  context.lineTo(points[points.length - 1][0], GRAPH);
  context.lineTo(points[0][0], GRAPH);
  context.globalAlpha = 0.18;
  context.fill();
}

/**
 * @param {import("#profile").Profile} profile
 * @param {Events} events
 * @returns {Track}
 */
function cpuTrack(profile, events) {
  const { table, rows } = events;
  const total = rows.reduce((sum, row) => sum + table.value[row], 0);
  // Finer steps than the samples' own would draw the sampling, not the load.
  const finest = Math.min((8 * total) / rows.length, (profile.header.to - profile.header.from) / 40);
  let [origin, step] = [0, 1];
  let used = new Float64Array();
  return {
    name: "CPU",
    thread: 0,
    height: GRAPH,
    summary: [duration(total)],
    paint(context, { from, to, width }) {
      const steps = Math.ceil(Math.min(width / 4, (to - from) / Math.max(finest, 2e7)));
      [origin, step] = [from, (to - from) / steps];
      used = spread(events, table.value, { from, to, width: steps }, 1, () => 0).subarray(0, steps);
      const top = Math.max(step, ...used);
      /** @type {[number, number][]} */
      const points = Array.from(used, (ns, i) => [((i + 0.5) * width) / steps, ns / top]);
      paintArea(context, [[0, used[0] / top], ...points, [width, used[steps - 1] / top]], "ruby");
    },
    describe: (from) => [
      element("b", "", `${percent(used[Math.floor((from - origin) / step)] ?? 0, step, 0)} of a core`),
    ],
  };
}

/**
 * @param {string} name
 * @param {Events} events
 * @returns {Track}
 */
function counterTrack(name, { table: { start, value }, rows }) {
  rows.sort((a, b) => start[a] - start[b]);
  const peak = rows.reduce((most, row) => Math.max(most, value[row]), 0);
  const format = name.endsWith("_bytes") ? bytes : count;
  return {
    name: COUNTERS[name] ?? name,
    thread: 0,
    height: GRAPH,
    summary: [`max ${format(peak)}`],
    paint(context, { from, to, width }) {
      /** @type {[number, number][]} */
      const points = rows.map((row) => [
        ((start[row] - from) * width) / (to - from),
        value[row] / (peak || 1),
      ]);
      const [x, height] = points[points.length - 1];
      paintArea(context, [...points, [x + 2, height]], name === "rss_bytes" ? "io" : "gc");
    },
    describe(from) {
      const nearest = rows.reduce((a, b) => (Math.abs(start[b] - from) < Math.abs(start[a] - from) ? b : a));
      return [
        element("b", "", format(value[nearest])),
        element("span", "faint", `measured at ${instant(start[nearest], 1e7)}`),
      ];
    },
  };
}

/**
 * @param {import("#profile").Profile} profile
 * @param {string} name
 * @param {Events} events
 * @returns {Track}
 */
function spanTrack(profile, name, events) {
  const { table, rows } = events;
  return {
    name: SPANS[name] ?? name,
    thread: 0,
    height: STRIP,
    summary: [duration(rows.reduce((sum, row) => sum + table.duration[row], 0))],
    paint(context, { from, to, width }) {
      const [color, ink] = [
        name === "gc" ? "gc" : name === "request" ? "of-application" : "of-gem",
        "ink",
      ].map(styleValue);
      context.font = `10px ${styleValue("sans")}`;
      let lastSliver = -1;
      for (const row of rows) {
        const left = Math.max(((table.start[row] - from) * width) / (to - from), 0);
        const size = (overlap(table, row, from, to) * width) / (to - from);
        if (size <= 0 || (size < 1 && Math.floor(left) === lastSliver)) continue;
        if (size < 1) lastSliver = Math.floor(left);
        context.fillStyle = color;
        context.fillRect(left, 1, Math.max(size - 1, 1), STRIP - 2);
        if (size < 40 || name === "gc") continue;
        context.fillStyle = ink;
        const [first] = [...profile.labels(table.attributes[row]), ...profile.labels(table.labels[row])];
        drawLabel(context, first?.[1] ?? "", left + 4, STRIP / 2 + 0.5, size - 8);
      }
    },
    describe(from, to) {
      const row = eventAt(events, from, to);
      if (row < 0) return [];
      const times = table.value[row] > 1 ? ` ×${count(table.value[row])}` : "";
      const title = element("b", "", `${name}${times}, ${duration(table.duration[row])}`);
      return [
        title,
        ...labelLines(profile, table.attributes[row]),
        ...labelLines(profile, table.labels[row]),
      ];
    },
    rangeAt(from, to) {
      const row = eventAt(events, from, to);
      return row < 0 ? null : [table.start[row], table.start[row] + Math.max(table.duration[row], 1000)];
    },
  };
}

/**
 * The tracks of each process that is picked. Busy threads come first, each followed by its spans.
 * @param {State} state
 */
export function buildTracks(state) {
  const { profile } = state;
  const { tables, header } = profile;
  const [cpu, counters] = [tables.cpu, tables.counters].map((table) => groupBy(table, "process"));
  const [wall, onCpu, spells] = [tables.wall, tables.cpu, tables.spells].map((table) =>
    groupBy(table, "thread"),
  );
  const [spansOfProcess, spansOfThread] = ["process", "thread"].map((column) =>
    groupBy(tables.spans, column),
  );
  /** @param {Events | undefined} events */
  const byName = (events) =>
    [...groupBy(events?.table, "name", events?.rows)].map(([name, group]) => ({
      name: header.strings[name],
      group,
    }));
  /** @type {(events: Events | undefined, gc: boolean) => Track[]} */
  const spanTracks = (events, gc) =>
    byName(events)
      .filter(({ name }) => (name === "gc") === gc)
      .sort((a, b) => +(b.name === "request") - +(a.name === "request"))
      .map(({ name, group }) => spanTrack(profile, name, group));

  const processes = header.processes.filter(({ id }) => !state.process || id === state.process);
  return processes.map(({ id: process }) => {
    const load = cpu.get(process);
    const threads = header.threads.flatMap(({ id, process: owner }) => {
      const time = owner === process && (wall.get(id) ?? onCpu.get(id));
      return time ? [threadTrack(state, id, time, spells.get(id))] : [];
    });
    // By order of magnitude, so that a pool's workers stay in their order and a live page stays calm.
    const rank = (/** @type {number} */ busy) =>
      Math.floor(Math.log10(Math.max((3 * busy) / (header.to - header.from), 1e-3)));
    threads.sort((a, b) => rank(b.busy) - rank(a.busy));
    const tracks = [
      ...(load ? [cpuTrack(profile, load)] : []),
      ...byName(counters.get(process))
        .sort((a, b) => b.name.localeCompare(a.name))
        .map(({ name, group }) => counterTrack(name, group)),
      ...spanTracks(spansOfProcess.get(process), true),
      ...threads.flatMap((track) => [track, ...spanTracks(spansOfThread.get(track.thread), false)]),
    ];
    return { process, tracks };
  });
}
