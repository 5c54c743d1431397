// The timeline: a row for each track, and the time range that is selected across them.

import { Lists } from "#cells";
import { button, byId, element, fill, onWidthChange, prepareCanvas, pressed, titled, typed } from "#dom";
import { fitToSteps, threadsOf } from "#filter";
import { hideTooltip, showTooltip } from "#tooltip";
import { buildTracks } from "#tracks";
import { SECOND, clamp } from "#units";

/** @typedef {import("#tracks").Track} Track */
/** @typedef {import("#filter").Range} Range */

const FIRST_TRACKS = 300;
const ROWS_IN_SIGHT = 14;
const DRAG_PIXELS = 4;
const TICK_PIXELS = 70;
const KEY_STEPS = 20;
const SHORTEST_NS = 1000;

export class Timeline {
  root = byId("timeline");
  ruler = byId("ruler");
  scroller = byId("tracks");
  /** @type {Map<Element, Track>} by canvas */
  tracks = new Map();
  /** @type {Set<HTMLCanvasElement>} those to paint once they are scrolled into sight */
  stale = new Set();
  /** @type {Range | null} the part that is zoomed in on */
  window = null;
  /** @type {number | null} where the pointer went down */
  anchorX = null;
  lists = new Lists(() => this.#build());

  /**
   * @param {import("#store").Store} store
   * @param {import("#feed").Feed} feed
   */
  constructor(store, feed) {
    this.store = store;
    this.feed = feed;
    let shown = store.state.profile;
    store.on(["profile", "process"], () => {
      const { profile } = store.state;
      const shift = (shown.header.epoch - profile.header.epoch) * 1e6;
      if (feed.inDetail && profile !== shown) this.window = null;
      if (this.window && shift) this.window = [this.window[0] + shift, this.window[1] + shift];
      shown = profile;
      this.#build();
    });
    store.on(["dark", "label", "latency", "hiddenStates"], () => this.#paint());
    store.on(["thread", "family"], () => this.#showThread());
    store.on(["range"], () => this.#markRange(store.state.range));
    onWidthChange(this.ruler, () => this.#paint());
    this.scroller.addEventListener("scroll", () => this.#paintInSight());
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
    byId("compare").addEventListener("click", () => this.#compare());
  }

  /** @returns {import("#events").Scale} */
  get scale() {
    const { header } = this.store.state.profile;
    const [from, to] = this.window ?? [header.from, header.to];
    return { from, to, width: this.ruler.clientWidth };
  }

  #build() {
    const { profile, process, thread } = this.store.state;
    const all = profile.header.to > profile.header.from ? profile.once(buildTracks) : [];
    const picked = all.filter((track) => !process || !track.process || track.process === process);
    const [first, more] = this.lists.cut("tracks", picked, FIRST_TRACKS);
    const shown = [
      ...first,
      ...picked.slice(first.length).filter((track) => thread && track.owner === thread),
    ];
    this.tracks.clear();
    const rows = shown.flatMap((track, index) => {
      const title = track.process
        ? profile.processName(track.process)
        : "CPU time and I/O of a request, against the endpoint's usual";
      const begins =
        (!index || track.process !== shown[index - 1].process) &&
        (profile.processes.size > 1 || !all[0].process);
      return [begins && element("h4", "", title), this.#row(track)];
    });
    fill(this.scroller, ...rows, more);
    byId("timeline-section").hidden = !all.length;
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
    const pick = () =>
      store.set(
        thread
          ? { thread: store.state.thread === thread ? 0 : thread, family: "" }
          : { label: store.state.label === track.label ? "" : track.label },
        true,
      );
    const label =
      thread || track.label
        ? button("label", track.label ?? String(thread), pick, name)
        : element("span", "label faint", name);
    return element(
      "div",
      "track",
      titled(label, name),
      canvas,
      titled(element("span", "summary faint", ...track.summary), "In the whole page"),
    );
  }

  #paint() {
    const { scale } = this;
    const { clock } = this.store.state.profile;
    if (!scale.width) return;
    this.stale = new Set(this.scroller.querySelectorAll("canvas"));
    this.#paintInSight();
    const span = scale.to - scale.from;
    const ticks = clock
      .ticks(scale.from, scale.to, (span * TICK_PIXELS) / scale.width)
      .map(({ ns, text }) => {
        const tick = element("span", "", text);
        tick.style.left = `${(100 * (ns - scale.from)) / span}%`;
        return tick;
      });
    fill(this.ruler, ...ticks);
    const zones = clock.ofDay ? new Set([scale.from, scale.to].map((ns) => clock.zone(ns).name)) : null;
    fill(
      byId("zone"),
      zones && element("span", "", `${clock.date(scale.from)} `),
      zones && [...zones].join(", "),
    );
    this.#markRange(this.store.state.range);
  }

  #paintInSight() {
    const { scale, scroller } = this;
    const { top, bottom } = scroller.getBoundingClientRect();
    const inSight = [...this.stale].filter((canvas) => {
      const box = canvas.getBoundingClientRect();
      return box.bottom > top && box.top < bottom;
    });
    for (const canvas of inSight) {
      const track = this.tracks.get(canvas);
      this.stale.delete(canvas);
      track?.paint(prepareCanvas(canvas, scale.width, track.height), scale, this.store.state);
    }
  }

  #markThread() {
    const { profile } = this.store.state;
    const chosen = threadsOf(this.store.state);
    for (const [canvas, { thread, owner }] of this.tracks) {
      const label = canvas.previousElementSibling;
      const picked = thread === this.store.state.thread;
      // Its process's heading may have scrolled away.
      if (thread && label instanceof HTMLElement)
        fill(pressed(label, picked), picked ? profile.fullThreadName(thread) : profile.threadName(thread));
      canvas.classList.toggle("dimmed", !!owner && !chosen[owner]);
    }
  }

  #showThread() {
    const { scroller } = this;
    const { thread } = this.store.state;
    const places = () =>
      [...this.tracks].flatMap(([canvas, { owner }]) =>
        thread && owner === thread ? [canvas.getBoundingClientRect()] : [],
      );
    if (thread && !places().length) this.#build();
    this.#markThread();
    const [rows, { top, bottom }] = [places(), scroller.getBoundingClientRect()];
    if (rows.length && !rows.some((row) => row.bottom > top + DRAG_PIXELS && row.top < bottom - DRAG_PIXELS))
      scroller.scrollTop += rows[0].top - (top + bottom) / 2;
    this.#paintInSight();
  }

  #hint() {
    const { profile, range } = this.store.state;
    if (!profile.summed || this.feed.served || !range)
      return [
        `Drag to select a range${this.tracks.size > ROWS_IN_SIGHT ? `. Scroll for all ${this.tracks.size} rows` : ""}`,
      ];
    const [from, to] = range.map((ns) => profile.clock.iso(ns));
    return [element("code", "code", `--from ${from} --to ${to}`), " has more detail"];
  }

  /** @param {Range | null} range */
  #markRange(range) {
    const { from, to } = this.scale;
    const { header } = this.store.state.profile;
    const selection = byId("selection");
    selection.hidden = !range;
    typed("zoom-in", HTMLButtonElement).disabled = !range || range === this.window;
    typed("zoom-out", HTMLButtonElement).disabled = !this.window && !this.feed.inDetail;
    byId("compare").hidden = !this.feed.served || !header.epoch;
    typed("compare", HTMLButtonElement).disabled = !range || range[0] < header.from + SECOND;
    fill(byId("timeline-hint"), ...this.#hint());
    if (!range) return;
    const [left, right] = range.map((ns) => clamp((100 * (ns - from)) / (to - from), 0, 100));
    selection.style.left = `${left}%`;
    selection.style.width = `${right - left}%`;
  }

  /** @param {Range | null} range */
  #zoom(range) {
    const { feed } = this;
    const { profile } = this.store.state;
    const leavesDetail = !range && feed.inDetail && (!this.window || profile.summed);
    this.window = range;
    if (leavesDetail) feed.showWhole();
    if (range && feed.served && profile.summed)
      feed.showDetail(...range.map((ns) => Math.round(profile.clock.epochSeconds(ns))));
    this.#paint();
    this.root.focus({ preventScroll: true });
  }

  #compare() {
    const { profile, range } = this.store.state;
    if (!range) return;
    const [from, at, to] = [profile.header.from, ...range].map(profile.clock.epochSeconds);
    this.feed.showDetail(Math.floor(from), Math.max(Math.round(to), Math.round(at) + 1), Math.round(at));
  }

  /** @param {Range} range */
  #select(range) {
    this.store.set({ range: fitToSteps(this.store.state.profile, range) }, true);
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
      lines.length > 0 &&
      element(
        "span",
        "faint",
        `${track?.name} at ${this.store.state.profile.clock.describe([from], to - from)}`,
      );
    showTooltip(event, [heading, ...lines]);
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const { anchorX } = this;
    const x = event.clientX;
    if (anchorX === null) return;
    this.anchorX = null;
    if (Math.abs(x - anchorX) >= DRAG_PIXELS) this.#select(this.#between(anchorX, x));
    else
      this.store.set(
        this.#trackAt(event)?.pick?.(...this.#between(x - 1, x + 1), this.store.state) ?? { range: null },
        true,
      );
    this.#markRange(this.store.state.range);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.target !== this.root || event.altKey || event.ctrlKey || event.metaKey) return;
    const { store } = this;
    const { range } = store.state;
    const { from, to } = this.scale;
    const step = Math.max((to - from) / KEY_STEPS, store.state.profile.longestStep);
    if (event.key === "Enter") this.#zoom(range);
    else if (event.key === "Escape" && range) store.set({ range: null });
    else if (event.key === "Escape") this.#zoom(null);
    else if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    else if (!range) this.#select([from, from + step]);
    else {
      const shift = event.key === "ArrowLeft" ? -step : step;
      const [left, right] = range;
      const start = event.shiftKey ? left : clamp(left + shift, from, to - (right - left));
      const end = event.shiftKey ? clamp(right + shift, left + step, to) : start + right - left;
      this.#select([start, end]);
    }
    event.preventDefault();
  }
}
