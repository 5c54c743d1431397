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
import { hideTooltip, showTooltip } from "#tooltip";
import { CallTree, pathTo } from "#tree";

/** @typedef {import("#tree").CallNode} CallNode */

const ROW = 21;
const FEWEST_ROWS = 5;
const ROWS_ABOVE = 3;
const GEM_HUES = 4;
const THINNEST = 0.5;
// An inverted row can cost as much as the whole profile, so those are laid out as the reader scrolls.
const ROWS_AHEAD = 40;

// As many as fit the window, beside the bars above and below.
const mostRows = () => Math.max(Math.floor((innerHeight - 200) / ROW), 12);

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

  /** @param {import("#store").Store} store */
  constructor(store) {
    this.store = store;
    this.tree = this.#plant();
    this.zoomed = this.cursor = this.tree.root;
    store.on(["weights", "inverted", "folded"], () => this.#replant());
    store.on(["search", "method"], () => this.#reveal());
    store.on(["dark"], () => this.#draw());
    onWidthChange(this.canvas, () => this.#layOut());
    this.scroller.addEventListener("scroll", () => (this.tree.inverted ? this.#layOut() : this.#draw()));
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

  #plant() {
    const { profile, weights, inverted, folded } = this.store.state;
    return new CallTree(profile, weights, folded ? profile.foldedStacks : profile.everyStack, inverted);
  }

  #replant() {
    const old = this.tree;
    this.tree = this.#plant();
    const turned = old.inverted !== this.tree.inverted;
    this.zoomed = turned ? this.tree.root : this.tree.counterpart(this.zoomed);
    this.cursor = turned ? this.tree.root : this.tree.counterpart(this.cursor);
    if (turned) this.scroller.scrollTop = 0;
    this.#layOut();
  }

  #layOut() {
    const { tree, zoomed } = this;
    const lastInView = Math.max(this.scroller.scrollTop / ROW + mostRows(), this.cursor.depth);
    const deepest = tree.inverted ? lastInView + ROWS_AHEAD : Infinity;
    const least = (THINNEST * zoomed.total) / this.canvas.clientWidth;
    this.rows = pathTo(zoomed).map((node) => [node]);
    for (let row = [zoomed]; this.rows.length < deepest; this.rows.push(row)) {
      row = row.flatMap((node) => tree.children(node).filter((child) => child.total >= least));
      if (!row.length) break;
    }
    byId("flame-extent").style.height = `${Math.max(this.rows.length, FEWEST_ROWS) * ROW}px`;
    byId("flame-reset").hidden = zoomed === tree.root;
    byId("flame-empty").hidden = tree.root.total > 0;
    this.#draw();
  }

  // Under a framework, what the reader looks for may be a hundred rows down.
  #reveal() {
    const { matches, method } = this.store.state;
    /** @param {CallNode} node */
    const wanted = (node) => node.parent && (method ? node.method === method : matches?.frames[node.frame]);
    const first = Math.ceil(this.scroller.scrollTop / ROW);
    if (!this.rows.slice(first, first + mostRows()).some((row) => row.some(wanted))) {
      const [heaviest] = this.rows.flatMap((row) => row.filter(wanted)).sort((a, b) => b.total - a.total);
      if (heaviest) this.scroller.scrollTop = (heaviest.depth - ROWS_ABOVE) * ROW;
    }
    this.#draw();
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

  #draw() {
    const { profile, matches, method: chosen, dark } = this.store.state;
    const width = this.canvas.clientWidth;
    const visibleRows = Math.min(Math.max(this.rows.length, FEWEST_ROWS), mostRows());
    this.scroller.style.height = `${visibleRows * ROW}px`;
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
      const color = colorName(profile.codeAt(node.frame));
      const found = matches?.frames[node.frame];
      const faded = matches ? !found : node.depth < this.zoomed.depth;
      context.beginPath();
      context.roundRect(x, y, size > 2 ? size - 1 : size, ROW - 1, size > 8 ? 3 : 0);
      context.fillStyle = found ? match : node.parent ? (colors[color] ??= styleValue(color)) : plain;
      // Neighbours of one owner differ by a shade.
      context.globalAlpha = faded ? 0.3 : found ? 1 : 1 - ((node.method * 7) % 5) * (dark ? 0.05 : 0.07);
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
      const focused = keyboard && node === this.cursor;
      if (focused || (chosen && node.method === chosen)) {
        context.lineWidth = focused ? 2.5 : 1;
        context.beginPath();
        context.roundRect(x + 1, y + 0.5, Math.max(size - 3, 0), ROW - 2, 3);
        context.stroke();
      }
    }
    fill(byId("flame-status"), ...this.#describe(this.cursor));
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
    return [
      element("b", "", swatch(colorName(code)), code.name),
      element("span", "", store.share(node.total)),
      !tree.inverted && self >= 0.5 && element("span", "", `leaf ${store.share(self)}`),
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
