// The table of endpoints, and the histogram of their requests' durations, which selects requests.

import { Lists, numberCell, table } from "#cells";
import { button, byId, element, fill, titled } from "#dom";
import { select } from "#filter";
import { sumBy } from "#stacks";
import { FILTERS } from "#store";
import { endpointsOf, latencyStart, measureEndpoints } from "#traffic";
import { count, duration } from "#units";

/** @typedef {import("#store").Store} Store */

const FIRST_ROWS = 50;
const FEWEST_BARS = 12;
const MOST_TICKS = 5;
const HEADINGS = ["Requests", "p50", "p95", "p99", "Max", "CPU", "DB", "Queries"];

/**
 * Every endpoint keeps its row under any filter, so that nothing below it moves.
 * @param {Store} store
 * @param {Lists} lists
 */
function drawEndpoints(store, lists) {
  const { profile, label } = store.state;
  const picksOne = profile.once(endpointsOf).some((endpoint) => endpoint.label === label);
  const endpoints = measureEndpoints({ ...store.state, label: picksOne ? "" : label });
  const [shown, more] = lists.cut("endpoints", endpoints, FIRST_ROWS);
  const rows = shown.map((endpoint) => {
    const { requests, p50, p95, p99, max, cpu, queryTime, queries } = endpoint;
    const chosen = endpoint.label === label;
    const name = element("button", "name", element("span", "", endpoint.name));
    name.dataset.key = endpoint.label;
    const row = element(
      "tr",
      chosen ? "chosen" : "",
      numberCell(requests, "count"),
      ...[p50, p95, p99, max, cpu, queryTime].map((ns) => numberCell(ns, "nanoseconds")),
      numberCell(queries, "mean"),
      element("td", "", titled(name, endpoint.name)),
    );
    row.addEventListener("click", () =>
      store.set({ label: chosen ? "" : endpoint.label, latency: null }, true),
    );
    return row;
  });
  fill(byId("endpoints"), table(HEADINGS, "Endpoint", rows), more);
}

/**
 * The first and last class of all the page's requests.
 * @param {import("#profile").Profile} profile
 */
function classesOf({ tables: { requests } }) {
  const latencies = new Uint32Array(requests.latency);
  const first = latencies.reduce((a, b) => Math.min(a, b), 255);
  const last = latencies.reduce((a, b) => Math.max(a, b), 0);
  const spare = Math.max(FEWEST_BARS - (last - first + 1), 0) >> 1;
  return [Math.max(first - spare, 1), last + spare];
}

/** @param {import("#filter").Range} classes */
export const describeLatency = ([first, last]) =>
  `${duration(latencyStart(first))} – ${duration(latencyStart(last + 1))}`;

class Histogram {
  root = byId("histogram");
  counts = new Float64Array();
  /** @type {number | null} the class where the pointer went down */
  anchor = null;

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    this.root.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.anchor = this.#classAt(event);
      this.root.setPointerCapture(event.pointerId);
    });
    this.root.addEventListener("pointermove", (event) => this.anchor && this.#mark(this.#swept(event)));
    this.root.addEventListener("pointerup", (event) => this.anchor && this.#choose(this.#swept(event)));
    this.root.addEventListener("lostpointercapture", () => {
      this.anchor = null;
      this.#mark(store.state.latency);
    });
    byId("slowest").addEventListener("click", () => this.#chooseSlowest());
  }

  /** @param {PointerEvent} event */
  #classAt({ clientX }) {
    const [first, last] = this.store.state.profile.once(classesOf);
    const { left, width } = this.root.getBoundingClientRect();
    return Math.max(
      first,
      Math.min(last, first + Math.floor(((clientX - left) / width) * (last - first + 1))),
    );
  }

  /**
   * @param {PointerEvent} event
   * @returns {import("#filter").Range}
   */
  #swept(event) {
    const ends = [this.anchor ?? 0, this.#classAt(event)];
    return [Math.min(...ends), Math.max(...ends)];
  }

  /** @param {import("#filter").Range} latency which is cleared if it was chosen already */
  #choose(latency) {
    this.store.set({ latency: String(latency) === String(this.store.state.latency) ? null : latency }, true);
  }

  #chooseSlowest() {
    const last = this.counts.findLastIndex(Boolean);
    let left = this.counts.reduce((a, b) => a + b) / 20;
    if (last > 0) this.#choose([this.counts.findLastIndex((requests) => (left -= requests) <= 0), last]);
  }

  /** @param {import("#filter").Range | null} latency */
  #mark(latency) {
    const [first] = this.store.state.profile.once(classesOf);
    [...this.root.children].forEach((bar, index) => {
      const inside = latency && first + index >= latency[0] && first + index <= latency[1];
      bar.classList.toggle("outside", !!latency && !inside);
      bar.setAttribute("aria-pressed", String(!!inside));
    });
  }

  draw() {
    const { state } = this.store;
    const { requests } = state.profile.tables;
    const [first, last] = state.profile.once(classesOf);
    this.counts = sumBy(select({ ...state, latency: null }, requests, "count"), requests.latency, last + 1);
    const most = Math.max(...this.counts, 1);
    const spacing = Math.ceil((last - first + 1) / MOST_TICKS);
    const bars = Array.from(this.counts.subarray(first), (number, index) => {
      const latency = first + index;
      const tick =
        index % spacing === 0 && latency + 1.5 * spacing <= last + 1 && duration(latencyStart(latency));
      const bar = button(
        "",
        `bar ${latency}`,
        () => {},
        element("i", ""),
        tick && element("span", "faint", tick),
      );
      // Pointers are the root's. A click without a count of presses comes from the keyboard.
      bar.addEventListener("click", ({ detail }) => detail || this.#choose([latency, latency]));
      bar.style.setProperty("--height", number ? `max(${(100 * number) / most}%, 2px)` : "0");
      bar.dataset.value = String(number);
      bar.disabled = !number;
      return titled(bar, `${describeLatency([latency, latency])}: ${count(number)}`);
    });
    fill(this.root, ...bars);
    this.root.dataset.most = `${count(most)} at most`;
    this.root.dataset.end = duration(latencyStart(last + 1));
    this.#mark(state.latency);
  }
}

/** @param {Store} store */
export function mountRequests(store) {
  const lists = new Lists(() => drawEndpoints(store, lists));
  const histogram = new Histogram(store);
  store.on(FILTERS, () => {
    const { profile } = store.state;
    // A request on demand has the page to itself, with its body, which its span leaves out.
    const alone = profile.header.title && profile.tables.requests.count.length === 1;
    const any = !alone && profile.once(endpointsOf).length > 0;
    byId("requests-section").hidden = !any;
    if (!any) return;
    drawEndpoints(store, lists);
    histogram.draw();
  });
}
