// The rows of the timeline: how each paints itself, what it says about an instant, and what a click on it picks.

import { drawLabel, element, styleValue, swatch } from "#dom";
import { eventAt, groupBy, spread, sumOf } from "#events";
import { labelSetsOf, latenciesOf } from "#filter";
import { cpuTracks, heatTracks, memoryTracks } from "#graphs";
import { count, duration, percent } from "#units";

/** @typedef {import("#events").Events} Events */
/** @typedef {import("#payload").Table} Table */
/** @typedef {import("#profile").Profile} Profile */
/** @typedef {import("#store").State} State */

/**
 * @typedef {object} Track
 * @property {string} name
 * @property {number} [process]
 * @property {number} [thread] whose states it shows
 * @property {number} [owner] the thread that it belongs to
 * @property {string} [label] that its name picks
 * @property {number} height
 * @property {import("#dom").Child[]} summary
 * @property {(context: CanvasRenderingContext2D, scale: import("#events").Scale, state: State) => void} paint
 * @property {(from: number, to: number) => import("#dom").Child[]} describe
 * @property {(from: number, to: number, state: State) => Partial<State> | null} [pick]
 */

const BAND = 18;
const STRIP = 14;
const RUNNING = ["ruby", "native", "gc"];
/** @type {Record<string, string>} */
const SPANS = { gc: "GC pauses", request: "requests", query: "queries", view: "views" };
// These lie inside each other, and the tree of requires shows them.
const NESTED = ["require", "load", "initializer"];

/**
 * Tells the events that the label and the histogram pick.
 * @param {State} state
 * @param {Table} table
 * @returns {(row: number) => boolean}
 */
function picking(state, table) {
  if (!state.label && !state.latency) return () => true;
  const [labelSets, latencies] = [labelSetsOf(state), latenciesOf(state)];
  const { labels, latency } = table;
  return (row) => (labelSets[labels[row]] & latencies[latency[row]]) === 1;
}

/**
 * @param {Profile} profile
 * @param {number} set
 */
const labelLines = (profile, set) =>
  profile.labels(set).map(([key, value]) => element("span", "", element("span", "faint", `${key} `), value));

/** @type {(table: Table, row: number) => import("#filter").Range} */
const extentOf = ({ start, duration: length }, row) => [start[row], start[row] + Math.max(length[row], 1000)];

/**
 * A spell knows how long it lasted. What ran in it, and who held the lock just then, only a sample knows.
 * @param {Profile} profile
 * @param {Events} time
 * @param {Events | undefined} spells
 * @param {number} from
 * @param {number} to
 */
function describeMoment(profile, time, spells, from, to) {
  const { states, reasons } = profile.header;
  const { table } = spells ?? time;
  const row = eventAt(spells ?? time, from, to);
  if (row < 0) return [];
  const [state, reason] = [states[table.state[row]], reasons[table.reason[row]]];
  const sampled = time.table.state;
  /** @param {number} other */
  const alike = (other) =>
    sampled[other] === table.state[row] || (state === "ruby" && states[sampled[other]] === "gc");
  const near = spells ? eventAt(time, from, to, alike) : row;
  const sample = near < 0 ? eventAt(time, ...extentOf(table, row), alike) : near;
  const [seen, at] = sample >= 0 && RUNNING.includes(state) ? [time.table, sample] : [table, row];
  const stack = seen.stack[at];
  const places = [...new Set([profile.stacks.frame[stack], profile.siteFrames[stack]])].map((frame) =>
    profile.placeOf(frame),
  );
  const cause = time.table.cause[near] || table.cause[row];
  const length = spells
    ? ` for ${duration(table.duration[row])}`
    : table.step[row]
      ? ", the largest part of this step"
      : "";
  const [start, end] = extentOf(table, row);
  const starved =
    spells &&
    RUNNING.includes(state) &&
    spread(
      time,
      "duration",
      { from: start, to: end, width: 1 },
      2,
      (other) => +(states[sampled[other]] === "starved"),
    )[1];
  return [
    element("b", "", swatch(state), state, reason && reason !== state && ` (${reason})`, length),
    !!starved && element("span", "", swatch("starved"), `starved for about ${duration(starved)} of that`),
    cause > 0 && element("span", "", `held by ${profile.threadName(cause)}`),
    ...places.map((code) =>
      element("span", "", `${code.name} `, element("span", "faint", profile.where(code))),
    ),
    ...labelLines(profile, seen.labels[at]),
  ];
}

/**
 * A spell of running code does not say when the kernel took its CPU away. The samples say how much of it that was.
 * @param {Float64Array} spells by pixel and state, and one more layer for what is faded
 * @param {Float64Array} samples by pixel and state
 * @param {string[]} states
 */
function addStarved(spells, samples, states) {
  const [ruby, native, starved] = ["ruby", "native", "starved"].map((name) => states.indexOf(name));
  for (let x = 0; x * states.length < samples.length; x++) {
    const pixel = spells.subarray(x * (states.length + 1));
    const running = pixel[ruby] + pixel[native];
    const moved = Math.min(samples[x * states.length + starved] - pixel[starved], running);
    if (moved <= 0) continue;
    pixel[starved] += moved;
    for (const state of [ruby, native]) pixel[state] *= 1 - moved / running;
  }
}

/**
 * A thread's states. Where a pixel holds several, they share its height.
 * @param {Profile} profile
 * @param {number} thread
 * @param {Events} time
 * @param {Events | undefined} spells
 * @returns {Track & { busy: number }}
 */
function threadTrack(profile, thread, time, spells) {
  const { states } = profile.header;
  const column = sumOf(time, "duration") ? "duration" : "cpu";
  const { state: sampled, [column]: amounts } = time.table;
  const totals = new Float64Array(states.length);
  for (let i = 0; i < time.rows.length; i++) totals[sampled[time.rows[i]]] += amounts[time.rows[i]];
  const whole = totals.reduce((a, b) => a + b);
  const mostly = totals.indexOf(Math.max(...totals));
  return {
    name: profile.threadName(thread),
    thread,
    owner: thread,
    height: BAND,
    busy: whole - totals[states.indexOf("idle")],
    summary: [swatch(states[mostly]), `${states[mostly]} ${percent(totals[mostly], whole, 0)}`],
    paint(context, scale, state) {
      // Spells of running code have no labels.
      const events = spells && !state.label && !state.latency ? spells : time;
      const [picked, own, { hiddenStates }] = [picking(state, events.table), events.table.state, state];
      const colors = [...states, "hover"];
      /** @param {number} row */
      const layerOf = (row) => (picked(row) && !((hiddenStates >> own[row]) & 1) ? own[row] : states.length);
      const sums = spread(events, column, scale, colors.length, layerOf);
      if (events !== time)
        addStarved(
          sums,
          spread(time, column, scale, states.length, (row) => sampled[row]),
          states,
        );
      const [wholes, filled] = [new Float64Array(scale.width), new Float64Array(scale.width)];
      sums.forEach((part, i) => (wholes[Math.floor(i / colors.length)] += part));
      colors.forEach((color, layer) => {
        context.fillStyle = styleValue(color);
        for (let x = 0; x < scale.width; x++) {
          const height = (BAND * sums[x * colors.length + layer]) / wholes[x];
          if (height) context.fillRect(x, BAND - (filled[x] += height), 1, height);
        }
      });
    },
    describe: (from, to) => describeMoment(profile, time, spells, from, to),
    pick(from, to) {
      const { table } = spells ?? time;
      const row = eventAt(spells ?? time, from, to);
      if (row < 0 || table.step[row] || RUNNING.includes(states[table.state[row]])) return null;
      return { thread, family: "", label: "", latency: null, range: extentOf(table, row), metric: "wall" };
    },
  };
}

/**
 * A request's profile is its thread's time under its label. It is shown by wall time if most of that is waiting.
 * @param {State} state
 * @param {number} row
 * @returns {Partial<State>}
 */
function pickRequest({ profile, metric }, row) {
  const { requests, time } = profile.tables;
  const [thread, range] = [requests.thread[row], extentOf(requests, row)];
  const cpu = spread(
    profile.once(timeByThread).get(thread) ?? { table: time, rows: new Uint32Array() },
    "cpu",
    { from: range[0], to: range[1], width: 1 },
  )[0];
  const waits = metric === "cpu" && cpu < (range[1] - range[0]) / 2 && profile.hasMetric("wall");
  const label = profile.endpointLabel(requests.labels[row]);
  return { thread, family: "", range, label, latency: null, metric: waits ? "wall" : metric };
}

/**
 * @param {Profile} profile
 * @param {string} name
 * @param {Events} events
 * @param {number} owner
 * @returns {Track}
 */
function spanTrack(profile, name, events, owner) {
  const { table, rows } = events;
  const { start, duration: length, step } = table;
  /** @type {(row: number) => [string, string][]} */
  const attributesOf = (row) =>
    table === profile.tables.runs
      ? [["text", profile.header.statements[table.group[row] - 1].brief]]
      : profile.labels(table.attributes[row]);
  /** @type {(from: number, to: number) => number} */
  const spanAt = (from, to) => eventAt(events, from, to, (row) => !step[row]);
  return {
    name: SPANS[name] ?? name,
    owner,
    height: STRIP,
    // Templates lie inside each other, so their times have no sum.
    summary: [
      name === "view"
        ? `${count(sumOf(events, "count"))} renders`
        : `${duration(sumOf(events, "duration"))} ${name === "gc" ? "paused" : "in all"}`,
    ],
    paint(context, { from, to, width }, state) {
      const own = name === "gc" ? "gc" : name === "request" ? "of-application" : "of-gem";
      const [color, faded, ink] = [own, "line", "ink"].map(styleValue);
      const picked = name === "gc" ? () => true : picking(state, table);
      const perNs = width / (to - from);
      context.font = `10px ${styleValue("sans")}`;
      for (const lit of [false, true]) {
        const slivers = new Uint8Array(width);
        for (const row of rows) {
          const left = Math.max((start[row] - from) * perNs, 0);
          const size = Math.min((start[row] + Math.max(length[row], 1) - from) * perNs, width) - left;
          if (size <= 0 || step[row] || picked(row) !== lit || (size < 1 && slivers[Math.floor(left)]))
            continue;
          slivers[Math.floor(left)] = 1;
          context.fillStyle = lit ? color : faded;
          context.fillRect(left, 1, Math.max(size - 1, 1), STRIP - 2);
          if (size < 40 || name === "gc" || !lit) continue;
          context.fillStyle = ink;
          const text =
            attributesOf(row)[0]?.[1] ??
            profile.header.strings[profile.tables.labels.endpoint[table.labels[row]]];
          drawLabel(context, text, left + 4, STRIP / 2 + 0.5, size - 8);
        }
      }
    },
    describe(from, to) {
      const row = spanAt(from, to);
      if (row < 0) return [];
      const times = table.count[row] > 1 ? ` ×${count(table.count[row])}` : "";
      return [
        element("b", "", `${name}${times}, ${duration(length[row])}`),
        ...attributesOf(row).map(([key, value]) =>
          element("span", "", element("span", "faint", `${key} `), value),
        ),
        ...labelLines(profile, table.labels[row]),
      ];
    },
    pick(from, to, state) {
      const row = spanAt(from, to);
      if (row < 0) return null;
      if (name === "request") return pickRequest(state, row);
      return { range: extentOf(table, row), ...(owner ? { thread: owner, family: "" } : {}) };
    },
  };
}

/** @param {Profile} profile */
const timeByThread = (profile) => groupBy(profile.tables.time, "thread");

/**
 * A track for each name. Sums have no place in time, and get none.
 * @param {Profile} profile
 * @param {Events | undefined} events
 * @param {number} owner 0 for a process's pauses
 */
function spanTracks(profile, events, owner) {
  return [...(events ? groupBy(events.table, "name", events.rows) : [])].flatMap(([id, group]) => {
    const name = profile.header.strings[id];
    const { step } = group.table;
    return (name === "gc") === !owner && !NESTED.includes(name) && group.rows.some((row) => !step[row])
      ? [spanTrack(profile, name, group, owner)]
      : [];
  });
}

/**
 * The heat map, and then each process. Busy threads come first, each followed by its spans.
 * @param {Profile} profile
 * @returns {Track[]}
 */
export function buildTracks(profile) {
  const { tables, header } = profile;
  const time = profile.once(timeByThread);
  const [spells, ...spans] = [tables.spells, tables.requests, tables.runs, tables.spans].map((table) =>
    groupBy(table, "thread"),
  );
  const [counters, pauses, coverage] = [tables.counters, tables.spans, tables.coverage].map((table) =>
    groupBy(table, "process"),
  );
  // By order of magnitude, so that a pool's workers stay in their order and a live page stays calm.
  /** @param {number} busy */
  const rank = (busy) => Math.floor(Math.log10(Math.max((3 * busy) / (header.to - header.from), 1e-3)));
  const processes = header.processes.map(({ id: process }) => {
    const stretches = Array.from(coverage.get(process)?.rows ?? [], (row) => extentOf(tables.coverage, row));
    const own = header.threads.flatMap(({ id, process: owner }) => {
      const events = owner === process && time.get(id);
      return events ? [{ id, events, track: threadTrack(profile, id, events, spells.get(id)) }] : [];
    });
    own.sort((a, b) => rank(b.track.busy) - rank(a.track.busy));
    const tracks = [
      ...cpuTracks(
        profile,
        own.map(({ events }) => events),
        stretches,
      ),
      ...memoryTracks(profile, counters.get(process), stretches),
      ...spanTracks(profile, pauses.get(process), 0),
      ...own.flatMap(({ id, track }) => [
        track,
        ...spans.flatMap((byThread) => spanTracks(profile, byThread.get(id), id)),
      ]),
    ];
    return {
      serves: own.some(({ id }) => spans[0].has(id)),
      tracks: tracks.map((track) => ({ ...track, process })),
    };
  });
  processes.sort((a, b) => +b.serves - +a.serves);
  return [...heatTracks(profile), ...processes.flatMap(({ tracks }) => tracks)];
}
