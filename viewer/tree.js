// The call tree by name, from the root or inverted. A node's children are found only when they are drawn.

/** @typedef {import("#profile").Profile} Profile */
/** @typedef {import("#stacks").Weights} Weights */

/**
 * @typedef {object} CallNode
 * @property {string} name
 * @property {number} method which a block shares with its method; 0 at the root
 * @property {number} frame the first of those merged here
 * @property {number} depth
 * @property {number} start the total of everything to its left
 * @property {number} total
 * @property {CallNode | null} parent
 * @property {number[]} stacks those whose top frame it stands for
 * @property {number[]} shares when inverted, what each of them brings
 * @property {CallNode[] | null} children
 */

// The heaviest of a search's stacks, which are all that a reader will step through.
const MOST_MATCHES = 200;

/** @param {Profile} profile */
const foldLibraries = (profile) => profile.stacks.fold(profile.frames.application);

/**
 * @param {CallNode | null} parent
 * @param {string} name
 * @param {number} method
 * @param {number} frame
 * @returns {CallNode}
 */
function emptyNode(parent, name, method, frame) {
  const depth = parent ? parent.depth + 1 : 0;
  return { name, method, frame, depth, start: 0, total: 0, parent, stacks: [], shares: [], children: null };
}

/**
 * From the root to `leaf`.
 * @param {CallNode} leaf
 */
export function pathTo(leaf) {
  const path = [leaf];
  for (let node = leaf.parent; node; node = node.parent) path.push(node);
  return path.reverse();
}

export class CallTree {
  /** @type {Uint32Array} by name, the place from 1 of the child that is being gathered */
  #places;

  /**
   * @param {import("#store").State} state
   * @param {boolean} compared whether nodes know their change
   */
  constructor({ profile, weights, folded, inverted }, compared) {
    const folding = folded ? profile.once(foldLibraries) : null;
    /** @param {Weights} whole */
    const fold = (whole) => (folding ? folding.stacks.weigh(whole.self, folding.places) : whole);
    const { change } = profile.tables;
    this.profile = profile;
    this.inverted = inverted;
    this.folded = folded;
    this.stacks = folding?.stacks ?? profile.stacks;
    this.weights = fold(weights);
    /** The totals by stack, before and after. */
    this.sides = compared
      ? [change.before, change.after].map((values) => fold(profile.stacks.weigh(values, change.stack)).total)
      : null;
    this.#places = new Uint32Array(profile.header.strings.length);
    /** @type {CallNode} */
    this.root = { ...emptyNode(null, "", 0, 0), total: weights.total[0], stacks: [0] };
  }

  /**
   * The child of `node` that a stack's top frame belongs to, which is added to `children` if need be.
   * @param {CallNode} node
   * @param {CallNode[]} children
   * @param {number} stack
   */
  #childFor(node, children, stack) {
    const { profile } = this;
    const frame = this.stacks.frame[stack];
    const name = profile.frames.name[frame];
    this.#places[name] ||= children.push(
      emptyNode(node, profile.header.strings[name], profile.frames.method[frame], frame),
    );
    return children[this.#places[name] - 1];
  }

  /**
   * @param {CallNode} node
   * @param {CallNode[]} children
   */
  #addCallees(node, children) {
    const { end } = this.stacks;
    const { total } = this.weights;
    for (const caller of node.stacks) {
      for (let stack = caller + 1; stack < end[caller]; stack = end[stack]) {
        if (!total[stack] && !this.sides?.[0][stack]) continue;
        const child = this.#childFor(node, children, stack);
        child.total += total[stack];
        child.stacks.push(stack);
      }
    }
  }

  /**
   * @param {CallNode} node
   * @param {CallNode[]} children
   */
  #addCallers(node, children) {
    const { parent } = this.stacks;
    const shares = node.parent ? node.shares : this.weights.self;
    for (let i = 0; i < shares.length; i++) {
      const stack = node.parent ? parent[node.stacks[i]] : i;
      if (!stack || !shares[i]) continue;
      const child = this.#childFor(node, children, stack);
      const last = child.stacks.length - 1;
      child.total += shares[i];
      if (last >= 0 && child.stacks[last] === stack) child.shares[last] += shares[i];
      else {
        child.stacks.push(stack);
        child.shares.push(shares[i]);
      }
    }
  }

  /**
   * Heaviest first.
   * @param {CallNode} node
   */
  children(node) {
    if (node.children) return node.children;
    /** @type {CallNode[]} */
    const children = [];
    if (this.inverted) this.#addCallers(node, children);
    else this.#addCallees(node, children);
    children.sort((a, b) => b.total - a.total || a.method - b.method);
    let { start } = node;
    for (const child of children) {
      this.#places[this.profile.frames.name[child.frame]] = 0;
      child.start = start;
      start += child.total;
    }
    return (node.children = this.sides ? children.filter((child) => child.total) : children);
  }

  /**
   * Its value before and after; null unless the tree is of a comparison.
   * @param {CallNode} node
   */
  change(node) {
    return this.sides?.map((totals) => node.stacks.reduce((sum, stack) => sum + totals[stack], 0)) ?? null;
  }

  /**
   * The node with these names from the root down, or with as many of them as there are.
   * @param {string[]} names
   */
  descend(names) {
    let node = this.root;
    for (const name of names) {
      const child = this.children(node).find((candidate) => candidate.name === name);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /**
   * The names that lead to a stack's top frame. When inverted, they come from its heaviest leaf.
   * @param {number} stack
   */
  #namesTo(stack) {
    const { parent, end, frame } = this.stacks;
    const { self } = this.weights;
    let leaf = stack;
    for (let below = stack; this.inverted && below < end[stack]; below++)
      if (self[below] > self[leaf]) leaf = below;
    const names = [];
    for (; leaf !== (this.inverted ? parent[stack] : 0); leaf = parent[leaf])
      names.push(this.profile.codeAt(frame[leaf]).name);
    return this.inverted ? names : names.reverse();
  }

  /**
   * The nodes of the wanted frames, the heaviest first. `more` says that there are others beyond them.
   * @param {ArrayLike<number>} wanted by frame
   */
  find(wanted) {
    const { total } = this.weights;
    const stacks = this.stacks.outermost(this.weights, wanted).sort((a, b) => total[b] - total[a]);
    const nodes = new Set(stacks.slice(0, MOST_MATCHES).map((stack) => this.descend(this.#namesTo(stack))));
    return { nodes: [...nodes].sort((a, b) => b.total - a.total), more: stacks.length > MOST_MATCHES };
  }
}
