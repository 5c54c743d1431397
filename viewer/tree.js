// The call tree by name, from the root or inverted. A node's children are found only when they are drawn.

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
 * @property {number[]} shares what each of them brings
 * @property {CallNode[] | null} children
 */

/** @typedef {(stack: number, share: number) => void} Visit */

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

export class CallTree {
  /**
   * @param {import("#profile").Profile} profile
   * @param {import("#stacks").Weights} weights
   * @param {Uint32Array} shown for each stack, the nearest whose top frame is not folded away
   * @param {boolean} inverted
   */
  constructor(profile, weights, shown, inverted) {
    this.profile = profile;
    this.stacks = profile.stacks;
    this.weights = weights;
    this.shown = shown;
    this.inverted = inverted;
    /** @type {CallNode} */
    this.root = { ...emptyNode(null, "", 0, 0), total: weights.total[0], stacks: [0] };
  }

  /**
   * Heaviest first.
   * @param {CallNode} node
   */
  children(node) {
    if (node.children) return node.children;
    /** @type {Map<string, CallNode>} */
    const byName = new Map();
    /** @type {Visit} */
    const add = (stack, share) => {
      if (!stack || !share) return;
      const frame = this.stacks.frame[stack];
      const { name } = this.profile.codeAt(frame);
      let child = byName.get(name);
      if (!child) byName.set(name, (child = emptyNode(node, name, this.stacks.method[stack], frame)));
      child.total += share;
      if (child.stacks.at(-1) === stack) child.shares[child.shares.length - 1] += share;
      else {
        child.stacks.push(stack);
        child.shares.push(share);
      }
    };
    if (this.inverted) this.#eachCaller(node, add);
    else this.#eachCallee(node, add);

    node.children = [...byName.values()].sort((a, b) => b.total - a.total || a.method - b.method);
    node.stacks = node.shares = [];
    let { start } = node;
    for (const child of node.children) {
      child.start = start;
      start += child.total;
    }
    return node.children;
  }

  /**
   * @param {CallNode} node
   * @param {Visit} visit
   */
  #eachCallee(node, visit) {
    const { end } = this.stacks;
    const { total } = this.weights;
    for (const caller of node.stacks) {
      for (let stack = caller + 1; stack < end[caller];) {
        const folded = total[stack] && this.shown[stack] !== stack;
        if (!folded) visit(stack, total[stack]);
        stack = folded ? stack + 1 : end[stack];
      }
    }
  }

  /**
   * @param {CallNode} node
   * @param {Visit} visit
   */
  #eachCaller(node, visit) {
    if (node.parent) node.stacks.forEach((s, i) => visit(this.shown[this.stacks.parent[s]], node.shares[i]));
    else this.weights.self.forEach((share, stack) => visit(this.shown[stack], share));
  }

  /**
   * The node of this tree with the same names above it as `foreign`, or as many of them as there are.
   * @param {CallNode} foreign
   */
  counterpart(foreign) {
    let node = this.root;
    for (const { name } of pathTo(foreign).slice(1)) {
      const child = this.children(node).find((candidate) => candidate.name === name);
      if (!child) break;
      node = child;
    }
    return node;
  }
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
