// The call tree by name, from the root or inverted. A node's children are found only when they are drawn.

import { Leaves, Weights } from "#stacks";

/** @typedef {import("#profile").Profile} Profile */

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
 * @property {CallNode[]} children those that have been asked for
 * @property {number} lighter the largest total among the others
 */

// The heaviest of a search's stacks, which are all that a reader will step through.
const MOST_MATCHES = 200;

/** @param {Profile} profile */
const foldLibraries = (profile) => profile.stacks.fold(profile.frames.application);

/** @type {WeakMap<Leaves, Leaves>} */
const foldedLeaves = new WeakMap();

/**
 * @param {Profile} profile
 * @param {Weights} weights
 */
function foldWeights(profile, { leaves, ofLeaf }) {
  const { stacks, places } = profile.once(foldLibraries);
  const folded =
    foldedLeaves.get(leaves) ??
    new Leaves(
      stacks,
      leaves.stack.map((stack) => places[stack]),
    );
  foldedLeaves.set(leaves, folded);
  return new Weights(folded, ofLeaf);
}

/**
 * @param {CallNode | null} parent
 * @param {string} name
 * @param {number} method
 * @param {number} frame
 * @returns {CallNode}
 */
function emptyNode(parent, name, method, frame) {
  const depth = parent ? parent.depth + 1 : 0;
  return {
    name,
    method,
    frame,
    depth,
    start: 0,
    total: 0,
    parent,
    stacks: [],
    shares: [],
    children: [],
    lighter: Infinity,
  };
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
  /** @type {Float64Array} by name, the totals of the children that are being gathered; else zeros */
  #totals;

  /**
   * @param {import("#store").State} state
   * @param {boolean} compared whether nodes know their change
   */
  constructor({ profile, weights, folded: asked, inverted }, compared) {
    // Holders' paths, and a library's own threads, have no frame of the application to keep.
    const folded = asked && weights.outermost(profile.frames.application).length > 0;
    /** @param {Weights} whole */
    const fold = (whole) => (folded ? foldWeights(profile, whole) : whole);
    this.profile = profile;
    this.inverted = inverted;
    this.folded = folded;
    this.weights = fold(weights);
    this.stacks = this.weights.leaves.tree;
    this.sides = compared
      ? ["before", "after"].map((side) => fold(profile.weigh("change", profile.tables.change[side])))
      : null;
    this.#totals = new Float64Array(profile.header.strings.length);
    /** @type {CallNode} */
    this.root = { ...emptyNode(null, "", 0, 0), total: weights.total(0), stacks: [0] };
  }

  /**
   * Visits the stacks whose top frames are the node's children, with what each of them brings.
   * @param {CallNode} node
   * @param {(stack: number, share: number) => void} visit
   */
  #eachBelow(node, visit) {
    const { weights } = this;
    const { end, parent } = this.stacks;
    if (!this.inverted) {
      for (const caller of node.stacks)
        for (let stack = caller + 1; stack < end[caller]; stack = end[stack])
          visit(stack, weights.total(stack));
      return;
    }
    const shares = node.parent ? node.shares : weights.ofLeaf;
    for (let i = 0; i < shares.length; i++) {
      const stack = node.parent ? parent[node.stacks[i]] : weights.leaves.stack[i];
      if (stack && shares[i]) visit(stack, shares[i]);
    }
  }

  /**
   * Adds the children that have at least `least`, and are not there yet.
   * @param {CallNode} node
   * @param {number} least
   */
  #grow(node, least) {
    const { frames, header } = this.profile;
    const { frame } = this.stacks;
    const totals = this.#totals;
    /** @type {number[]} the first of each name */
    const firsts = [];
    this.#eachBelow(node, (stack, share) => {
      const name = frames.name[frame[stack]];
      if (share && !totals[name]) firsts.push(frame[stack]);
      totals[name] += share;
    });
    /** @type {Map<number, CallNode>} */
    const added = new Map();
    const most = node.lighter;
    node.lighter = 0;
    for (const first of firsts) {
      const name = frames.name[first];
      const total = totals[name];
      totals[name] = 0;
      if (total < least) node.lighter = Math.max(node.lighter, total);
      else if (total <= most)
        added.set(
          name,
          Object.assign(emptyNode(node, header.strings[name], frames.method[first], first), { total }),
        );
    }
    if (!added.size) return;
    this.#eachBelow(node, (stack, share) => {
      const child = added.get(frames.name[frame[stack]]);
      if (!child || !(share || this.sides)) return;
      if (child.stacks.at(-1) === stack) child.shares[child.shares.length - 1] += share;
      else if (child.stacks.push(stack) && this.inverted) child.shares.push(share);
    });
    for (const child of [...added.values()].sort((a, b) => b.total - a.total || a.method - b.method)) {
      const last = node.children.at(-1);
      child.start = last ? last.start + last.total : node.start;
      node.children.push(child);
    }
  }

  /**
   * Heaviest first.
   * @param {CallNode} node
   * @param {number} least the total of the lightest that is wanted
   */
  children(node, least = 1) {
    if (node.lighter >= least) this.#grow(node, least);
    return node.children.filter((child) => child.total >= least);
  }

  /**
   * Its value before and after; null unless the tree is of a comparison.
   * @param {CallNode} node
   */
  change(node) {
    return this.sides?.map((side) => node.stacks.reduce((sum, stack) => sum + side.total(stack), 0)) ?? null;
  }

  /**
   * The node with these names from the root down, or with as many of them as there are.
   * @param {string[]} names
   */
  descend(names) {
    let node = this.root;
    for (const name of names) {
      /** @param {CallNode} candidate */
      const named = (candidate) => candidate.name === name;
      /** @type {CallNode | undefined} */
      const child = node.children.find(named) ?? this.children(node).find(named);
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
    const { weights } = this;
    let leaf = stack;
    for (let below = stack; this.inverted && below < end[stack]; below++)
      if (weights.self(below) > weights.self(leaf)) leaf = below;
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
    const found = this.weights.outermost(wanted);
    const totals = Float64Array.from(found, (stack) => this.weights.total(stack));
    const least = totals.toSorted().at(-MOST_MATCHES) ?? 0;
    const stacks = [
      ...found.filter((_, i) => totals[i] > least),
      ...found.filter((_, i) => totals[i] === least),
    ];
    const nodes = new Set(stacks.slice(0, MOST_MATCHES).map((stack) => this.descend(this.#namesTo(stack))));
    return { nodes: [...nodes].sort((a, b) => b.total - a.total), more: found.length > MOST_MATCHES };
  }
}
