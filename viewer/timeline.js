// The timeline: a row for each track, and the time range that is selected across them.

import { button, byId, element, fill, onWidthChange, prepareCanvas, pressed, titled } from "#dom";
import { threadsOf } from "#filter";
import { hideTooltip, showTooltip } from "#tooltip";
import { buildTracks } from "#tracks";
import { clamp, count, instant } from "#units";

/** @typedef {import("#tracks").Track} Track */

const FIRST_TRACKS = 60;
const MORE_TRACKS = 200;
const DRAG_PIXELS = 4;
const TICK_PIXELS = 70;
const KEY_STEPS = 20;
const SHORTEST_NS = 1000;

export class Timeline {
  root = byId("timeline");
  ruler = byId("ruler");
  /** @type {Map<Element, Track>} by canvas */
  tracks = new Map();
  /** @type {[number, number] | null} the part that is zoomed in on */
  window = null;
  /** @type {number | null} where the pointer went down */
  anchorX = null;
  limit = FIRST_TRACKS;

  /** @param {import("#store").Store} store */
  constructor(store) {
    this.store = store;
    store.on(["profile", "process", "label", "hiddenStates"], () => this.#build());
    store.on(["dark"], () => this.#paint());
    store.on(["thread", "family"], () => this.#markThread());
    store.on(["range"], () => this.#markRange(store.state.range));
    onWidthChange(this.ruler, () => this.#paint());
    this.root.addEventListener("pointerdown", (event) => this.#grab(event));
    this.root.addEventListener("pointermove", (event) => this.#move(event));
    this.root.addEventListener("pointerup", (event) => this.#release(event));
    this.root.addEventListener("pointerleave", hideTooltip);
    this.root.addEventListener("pointercancel", () => {
      this.anchorX = null;
      this.#markRange(store.state.range);
    });
    this.root.addEventListener("keydown", (event) => this.#press(event));
    byId("zoom-in").addEventListener("click", () => this.#zoom(store.state.range));
    byId("zoom-out").addEventListener("click", () => this.#zoom(null));
  }

  /** @returns {import("#tracks").Scale} */
  get scale() {
    const { header } = this.store.state.profile;
    const [from, to] = this.window ?? [header.from, header.to];
    return { from, to, width: this.ruler.clientWidth };
  }

  #build() {
    const { profile } = this.store.state;
    const groups = profile.header.to > profile.header.from ? buildTracks(this.store.state) : [];
    const all = groups.reduce((sum, { tracks }) => sum + tracks.length, 0);
    /** @type {HTMLElement[]} */
    const rows = [];
    this.tracks.clear();
    for (const { process, tracks } of groups) {
      if (this.tracks.size >= this.limit) break;
      if (profile.processes.size > 1) rows.push(element("h4", "", profile.processName(process)));
      for (const track of tracks.slice(0, this.limit - this.tracks.size)) rows.push(this.#row(track));
    }
    const more = () => {
      this.limit += MORE_TRACKS;
      this.#build();
    };
    const rest = all - this.tracks.size;
    fill(
      byId("tracks"),
      ...rows,
      rest > 0 && button("quiet", "more", more, `Show more (${count(rest)} rows left)`),
    );
    byId("timeline-section").hidden = !all;
    this.#markThread();
    this.#paint();
  }

  /** @param {Track} track */
  #row(track) {
    const { store } = this;
    const { thread, name } = track;
    const canvas = element("canvas", "");
    canvas.style.height = `${track.height}px`;
    this.tracks.set(canvas, track);
    const pick = () => store.set({ thread: store.state.thread === thread ? 0 : thread, family: "" });
    const label = thread ? button("label", String(thread), pick, name) : element("span", "label faint", name);
    return element(
      "div",
      "track",
      titled(label, name),
      canvas,
      element("span", "summary faint", ...track.summary),
    );
  }

  #paint() {
    const { scale } = this;
    if (!scale.width) return;
    for (const [canvas, track] of this.tracks)
      if (canvas instanceof HTMLCanvasElement)
        track.paint(prepareCanvas(canvas, scale.width, track.height), scale);

    const span = scale.to - scale.from;
    const least = (span * TICK_PIXELS) / scale.width;
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
    const ticks = [];
    for (let ns = Math.ceil(scale.from / step) * step; ns < scale.to - least / 2; ns += step) {
      const tick = element("span", "", instant(ns, step));
      tick.style.left = `${(100 * (ns - scale.from)) / span}%`;
      ticks.push(tick);
    }
    fill(this.ruler, ...ticks);
    this.#markRange(this.store.state.range);
  }

  #markThread() {
    const chosen = threadsOf(this.store.state);
    for (const [canvas, { thread }] of this.tracks) {
      const label = canvas.previousElementSibling;
      if (!thread || !(label instanceof HTMLElement)) continue;
      pressed(label, thread === this.store.state.thread);
      canvas.classList.toggle("dimmed", !chosen[thread]);
    }
  }

  /** @param {[number, number] | null} range */
  #markRange(range) {
    const { from, to } = this.scale;
    const selection = byId("selection");
    selection.hidden = !range;
    byId("zoom-in").hidden = !range || range === this.window;
    byId("zoom-out").hidden = !this.window;
    if (!range) return;
    const [left, right] = range.map((ns) => clamp((100 * (ns - from)) / (to - from), 0, 100));
    selection.style.left = `${left}%`;
    selection.style.width = `${right - left}%`;
  }

  /** @param {[number, number] | null} range */
  #zoom(range) {
    this.window = range;
    this.#paint();
    this.root.focus({ preventScroll: true });
  }

  /**
   * The time between two places on the screen.
   * @param {number} a
   * @param {number} b
   * @returns {[number, number]}
   */
  #between(a, b) {
    const { from, to } = this.scale;
    const box = this.ruler.getBoundingClientRect();
    /** @param {number} x */
    const time = (x) => from + clamp((x - box.left) / box.width, 0, 1) * (to - from);
    return [time(Math.min(a, b)), Math.max(time(Math.max(a, b)), time(Math.min(a, b)) + SHORTEST_NS)];
  }

  /** @param {PointerEvent} event */
  #trackAt({ clientX, clientY }) {
    const canvas = document.elementFromPoint(clientX, clientY);
    return canvas ? this.tracks.get(canvas) : undefined;
  }

  /** @param {PointerEvent} event */
  #grab(event) {
    const { left, right } = this.ruler.getBoundingClientRect();
    const onButton = event.target instanceof HTMLButtonElement;
    if (event.button || onButton || event.clientX < left - DRAG_PIXELS || event.clientX > right + DRAG_PIXELS)
      return;
    this.anchorX = event.clientX;
    this.root.setPointerCapture(event.pointerId);
    hideTooltip();
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const x = event.clientX;
    if (this.anchorX !== null) return this.#markRange(this.#between(this.anchorX, x));
    const track = this.#trackAt(event);
    const [from, to] = this.#between(x - 1, x + 1);
    const lines = track?.describe(from, to) ?? [];
    const heading =
      lines.length > 0 && element("span", "faint", `${track?.name} at ${instant(from, to - from)}`);
    showTooltip(event, [heading, ...lines]);
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const { anchorX } = this;
    const x = event.clientX;
    if (anchorX === null) return;
    this.anchorX = null;
    const dragged = Math.abs(x - anchorX) >= DRAG_PIXELS;
    const range = dragged
      ? this.#between(anchorX, x)
      : (this.#trackAt(event)?.rangeAt?.(...this.#between(x - 1, x + 1)) ?? null);
    this.store.set({ range });
    this.#markRange(range);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.target !== this.root || event.altKey || event.ctrlKey || event.metaKey) return;
    const { store } = this;
    const { range } = store.state;
    const { from, to } = this.scale;
    const step = (to - from) / KEY_STEPS;
    if (event.key === "Enter") this.#zoom(range);
    else if (event.key === "Escape" && range) store.set({ range: null });
    else if (event.key === "Escape") this.#zoom(null);
    else if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    else if (!range) store.set({ range: [from, from + step] });
    else {
      const shift = event.key === "ArrowLeft" ? -step : step;
      const [left, right] = range;
      const start = event.shiftKey ? left : clamp(left + shift, from, to - (right - left));
      const end = event.shiftKey ? clamp(right + shift, left + step, to) : start + right - left;
      store.set({ range: [start, end] });
    }
    event.preventDefault();
  }
}
