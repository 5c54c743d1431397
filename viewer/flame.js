// The flame graph. The canvas is only as tall as its window, and draws the rows that are scrolled into it.

import {
  byId,
  drawLabel,
  element,
  fill,
  onWidthChange,
  prepareCanvas,
  styleValue,
  swatch,
  typed,
} from "#dom";
import { isFiltered } from "#filter";
import { framesOf } from "#sums";
import { hideTooltip, showTooltip } from "#tooltip";
import { CallTree, pathTo } from "#tree";
import { clamp } from "#units";

/** @typedef {import("#tree").CallNode} CallNode */

const ROW = 21;
const FEWEST_ROWS = 5;
const ROWS_ABOVE = 3;
const GEM_HUES = 4;
const THINNEST = 0.5;
// A row can cost as much as the whole profile, so rows are laid out as the reader scrolls.
const ROWS_AHEAD = 20;
// A match that is narrower than this many pixels gets a zoom.
const LEGIBLE = 140;
// A change of this share of the whole gets its full colour.
const LARGE_CHANGE = 0.03;

// As many as fit the window, beside the bars above and below.
const mostRows = () => clamp(Math.floor((innerHeight - 240) / ROW), 12, 30);

/**
 * Gems take turns among a few hues, so that a stack shows where one ends and the next begins.
 * @param {import("#profile").Code} code
 */
function colorName({ owner, gem, file }) {
  if (owner === "gem")
    return `of-gem-${[...gem].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % GEM_HUES}`;
  return owner === "ruby" && file ? "of-ruby-library" : `of-${owner}`;
}

/**
 * Drops the namespace, and then the class, from a name that does not fit, since its end says the most.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} room
 */
function shorten(context, name, room) {
  for (const prefix of [
    /(?<=^block) \(\d+ levels\)/,
    /(?<=^|in )([A-Z]\w*::)+/,
    /(?<=^|in )[A-Z]\w*(?=[#.])/,
  ]) {
    if (room < 20 || context.measureText(name.slice(0, room)).width <= room) break;
    name = name.replace(prefix, "");
  }
  return name;
}

export class FlameGraph {
  scroller = byId("flame");
  canvas = typed("flame-canvas", HTMLCanvasElement);
  /** @type {CallNode[][]} what is wide enough to see, by depth */
  rows = [];
  /** It never shrinks, so that a filter does not move the tables below. */
  rowsInView = FEWEST_ROWS;
  /** @type {ReturnType<CallTree["find"]> | null} of the search, or else of the chosen method; null until needed */
  found = null;
  #stale = false;

  /** @param {import("#store").Store} store */
  constructor(store) {
    this.store = store;
    this.tree = this.#plant();
    this.zoomed = this.cursor = this.tree.root;
    store.on(["weights", "inverted", "folded", "byChange"], () => this.#replant());
    store.on(["matches", "method"], () => (this.found = null));
    store.on(["reveals"], () => this.#reveal());
    store.on(["dark", "matches", "method"], () => this.#draw());
    byId("next-match").addEventListener("click", () => this.#step(1));
    byId("previous-match").addEventListener("click", () => this.#step(-1));
    onWidthChange(this.canvas, () => this.#layOut());
    this.scroller.addEventListener("scroll", () => this.#layOut());
    this.scroller.addEventListener("keydown", (event) => this.#press(event));
    for (const type of ["focus", "blur"]) this.scroller.addEventListener(type, () => this.#draw());
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("pointermove", (event) => this.#hover(event));
    this.canvas.addEventListener("click", (event) => {
      const node = this.#nodeAt(event);
      if (node) this.#zoom(node);
    });
    byId("flame-reset").addEventListener("click", () => this.#zoom(this.tree.root));
  }

  // A comparison knows neither the page's filters nor its other metrics.
  get #comparable() {
    const { state } = this.store;
    return state.profile.header.diff?.metric === state.metric && !state.inverted && !isFiltered(state);
  }

  #plant() {
    return new CallTree(this.store.state, this.#comparable && this.store.state.byChange);
  }

  #replant() {
    const old = this.tree;
    const tree = (this.tree = this.#plant());
    const turned = old.inverted !== tree.inverted || old.folded !== tree.folded;
    [this.zoomed, this.cursor] = [this.zoomed, this.cursor].map((node) =>
      tree.descend(
        turned
          ? []
          : pathTo(node)
              .slice(1)
              .map(({ name }) => name),
      ),
    );
    this.found = null;
    if (turned) this.scroller.scrollTop = 0;
    byId("byChange").hidden = !this.#comparable;
    byId("owner-legend").hidden = !!tree.sides;
    byId("change-legend").hidden = !tree.sides;
    this.#layOut();
  }

  #layOut() {
    const { tree, zoomed } = this;
    const deepest = Math.max(this.scroller.scrollTop / ROW, this.cursor.depth) + mostRows() + ROWS_AHEAD;
    const least = Math.max((THINNEST * zoomed.total) / this.canvas.clientWidth, 1);
    this.rows = pathTo(zoomed).map((node) => [node]);
    for (let row = [zoomed]; this.rows.length < deepest; this.rows.push(row)) {
      row = row.flatMap((node) => tree.children(node, least));
      if (!row.length) break;
    }
    this.rowsInView = Math.min(Math.max(this.rows.length, this.rowsInView), mostRows());
    byId("flame-extent").style.height = `${Math.max(this.rows.length, this.rowsInView) * ROW}px`;
    this.scroller.style.height = `${this.rowsInView * ROW}px`;
    typed("flame-reset", HTMLButtonElement).disabled = zoomed === tree.root;
    this.#draw();
  }

  // A search that is a method's name, as a finding makes it, means that method.
  get #wanted() {
    const { profile, matches, method, search } = this.store.state;
    const byMethod =
      method && (!matches || (matches.methods[method] && search === profile.methods[method].name));
    return byMethod ? framesOf(profile, method) : matches?.frames;
  }

  // Under a framework, what the reader looks for may be a hundred rows down, or be folded away.
  #reveal() {
    const { profile, method, weights, folded } = this.store.state;
    const wanted = method ? framesOf(profile, method) : this.#wanted;
    if (!wanted) return;
    const found = this.tree.find(wanted);
    if (!found.nodes.length && folded && weights.outermost(wanted).length)
      return this.store.reveal({ folded: false });
    if (!method || !this.store.state.matches) this.found = found;
    else this.found = this.tree.find(this.#wanted ?? wanted);
    if (found.nodes.length) this.#show(found.nodes[0]);
  }

  /** @param {number} direction */
  #step(direction) {
    const wanted = this.#wanted;
    if (!wanted) return;
    const { nodes } = (this.found ??= this.tree.find(wanted));
    const at = nodes.indexOf(this.cursor);
    const next = nodes.at((at < 0 ? Math.min(direction, 0) : at + direction) % nodes.length);
    if (next) this.#show(next);
  }

  /**
   * Zooms out, or in no further than it takes to read the node's name.
   * @param {CallNode} node
   */
  #show(node) {
    const { scroller } = this;
    const path = pathTo(node);
    /** @param {CallNode} frame */
    const shows = (frame) =>
      (node.total / frame.total) * this.canvas.clientWidth >= Math.min(LEGIBLE, this.canvas.clientWidth / 4);
    if (path[this.zoomed.depth] !== this.zoomed || !shows(this.zoomed))
      this.zoomed = path.find(shows) ?? node;
    this.cursor = node;
    this.#layOut();
    const row = node.depth - scroller.scrollTop / ROW;
    if (row < 0 || row > this.rowsInView - ROWS_ABOVE) scroller.scrollTop = (node.depth - ROWS_ABOVE) * ROW;
    this.#draw();
  }

  /**
   * @param {CallNode} node
   * @returns {[string, number]} a colour's name and its strength
   */
  #shade(node) {
    const { profile, dark } = this.store.state;
    const { sides } = this.tree;
    const [before, after] = this.tree.change(node) ?? [];
    // Neighbours of one owner differ by a shade.
    if (!sides)
      return [colorName(profile.codeAt(node.frame)), 1 - ((node.method * 7) % 5) * (dark ? 0.05 : 0.07)];
    const size = Math.abs(after - before);
    const weight = Math.min(size / (LARGE_CHANGE * Math.max(sides[0].total(0), sides[1].total(0))), 1);
    const strength = weight * Math.sqrt(size / Math.max(before, after));
    return strength > 0.1 ? [after > before ? "grew" : "shrank", 0.2 + 0.8 * strength] : ["of-ruby", 0.6];
  }

  /**
   * Its left edge and width in pixels.
   * @param {CallNode} node
   * @param {number} width of the canvas
   */
  #place(node, width) {
    const { zoomed } = this;
    if (node.depth <= zoomed.depth) return [0, width];
    return [((node.start - zoomed.start) * width) / zoomed.total, (node.total * width) / zoomed.total];
  }

  // One change of the reader's may ask for this several times.
  #draw() {
    if (!this.#stale) queueMicrotask(() => this.#paint());
    this.#stale = true;
  }

  #paint() {
    this.#stale = false;
    const { matches, method: chosen } = this.store.state;
    const width = this.canvas.clientWidth;
    const visibleRows = this.rowsInView;
    const context = prepareCanvas(this.canvas, width, visibleRows * ROW);
    const { scrollTop } = this.scroller;
    const first = Math.floor(scrollTop / ROW);
    /** @type {Record<string, string>} */
    const colors = {};
    const [ink, plain, match] = ["ink", "line", "match"].map(styleValue);
    const keyboard = this.scroller.matches(":focus-visible");
    context.strokeStyle = ink;

    for (const node of this.rows.slice(first, first + visibleRows + 1).flat()) {
      const [x, size] = this.#place(node, width);
      const y = node.depth * ROW - scrollTop;
      const [color, strength] = this.#shade(node);
      const found = matches?.frames[node.frame];
      const faded = matches ? !found : node.depth < this.zoomed.depth;
      context.fillStyle = found ? match : node.parent ? (colors[color] ??= styleValue(color)) : plain;
      context.globalAlpha = faded ? 0.3 : found ? 1 : strength;
      if (size <= 8) {
        context.fillRect(x, y, size > 2 ? size - 1 : size, ROW - 1);
        if (node !== this.cursor) continue;
      }
      context.beginPath();
      context.roundRect(x, y, size - 1, ROW - 1, 3);
      context.fill();
      context.globalAlpha = faded ? 0.65 : 1;
      context.fillStyle = ink;
      drawLabel(
        context,
        node.parent ? shorten(context, node.name, size - 10) : this.#rootLabel(),
        x + 6,
        y + ROW / 2,
        size - 10,
      );
      const focused = node === this.cursor && (keyboard || !!found || (chosen && node.method === chosen));
      if (focused || (chosen && node.method === chosen)) {
        context.lineWidth = focused ? 2.5 : 1;
        context.beginPath();
        context.roundRect(x + 1, y + 0.5, Math.max(size - 3, 0), ROW - 2, 3);
        context.stroke();
      }
    }
    fill(byId("flame-status"), ...this.#describe(this.cursor));
    const place = this.found?.nodes.indexOf(this.cursor) ?? -1;
    fill(
      byId("match-place"),
      this.found && place >= 0 && `${place + 1} of ${this.found.nodes.length}${this.found.more ? "+" : ""}`,
    );
    for (const id of ["next-match", "previous-match"])
      typed(id, HTMLButtonElement).disabled = !matches && !chosen;
  }

  #rootLabel() {
    return `all · ${this.store.amount(this.tree.root.total)}`;
  }

  /** @param {CallNode} node */
  #describe(node) {
    const { store, tree } = this;
    if (!node.parent) return [element("b", "", "all"), element("span", "", store.share(node.total))];
    const code = store.state.profile.codeAt(node.frame);
    const self = tree.children(node).reduce((rest, child) => rest - child.total, node.total);
    const change = tree.change(node)?.map((value) => store.amount(value));
    return [
      element("b", "", swatch(colorName(code)), code.name),
      element("span", "", store.share(node.total)),
      !tree.inverted && !tree.folded && self >= 0.5 && element("span", "", `leaf ${store.share(self)}`),
      change && element("span", "", `${change[0]} before, ${change[1]} after`),
      element("span", "faint", store.state.profile.where(code)),
    ];
  }

  /** @param {MouseEvent} event */
  #nodeAt({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return this.rows[Math.floor((clientY - box.top + this.scroller.scrollTop) / ROW)]?.find((node) => {
      const [x, size] = this.#place(node, box.width);
      return clientX - box.left >= x && clientX - box.left < x + size;
    });
  }

  /** @param {MouseEvent} event */
  #hover(event) {
    const node = this.#nodeAt(event);
    this.canvas.style.cursor = node ? "pointer" : "";
    showTooltip(event, node ? this.#describe(node) : []);
  }

  /** @param {CallNode} node */
  #zoom(node) {
    this.zoomed = node;
    this.#moveTo(node);
    this.store.set({ method: node.method });
  }

  /** @param {CallNode} node */
  #moveTo(node) {
    this.cursor = node;
    if (pathTo(node)[this.zoomed.depth] !== this.zoomed) this.zoomed = node;
    this.#layOut();
    if (!this.rows[node.depth]?.includes(node)) {
      this.zoomed = node;
      this.#layOut();
    }
    const { scroller } = this;
    const top = node.depth * ROW;
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top), top + ROW - scroller.clientHeight);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { cursor, tree } = this;
    const row = this.rows[cursor.depth] ?? [];
    const peers = row.length > 1 || !cursor.parent ? row : tree.children(cursor.parent);
    /** @type {Record<string, () => CallNode | null | undefined>} */
    const moves = {
      ArrowUp: () => cursor.parent,
      ArrowDown: () => tree.children(cursor)[0],
      ArrowLeft: () => peers[peers.indexOf(cursor) - 1],
      ArrowRight: () => peers[peers.indexOf(cursor) + 1],
      Home: () => tree.root,
      End: () => {
        let node = cursor;
        while (tree.children(node).length) node = tree.children(node)[0];
        return node;
      },
    };
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") this.#zoom(cursor);
    else if (event.key === "Escape") this.#zoom(tree.root);
    else if (event.key in moves) this.#moveTo(moves[event.key]() ?? cursor);
    else return;
    event.preventDefault();
  }
}
