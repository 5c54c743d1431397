// All stacks of a profile as one tree, numbered in preorder: the stacks under `s` are s + 1 up to end[s].
// So every sum is a loop over typed arrays, and no depth can overflow JavaScript's own stack.

/** @typedef {import("#payload").Column} Column */

/**
 * @param {Column} values
 * @param {Column} keys beside each value
 * @param {number} size above every key
 */
export function sumBy(values, keys, size) {
  const sums = new Float64Array(size);
  for (let row = 0; row < values.length; row++) if (values[row] !== 0) sums[keys[row]] += values[row];
  return sums;
}

export class Stacks {
  /**
   * @param {Column} parent stack 0 is the empty one
   * @param {Column} frame
   */
  constructor(parent, frame) {
    this.count = parent.length;
    this.parent = parent;
    this.frame = frame;
    const end = (this.end = new Uint32Array(this.count));
    for (let stack = this.count - 1; stack >= 0; stack--) {
      end[stack] ||= stack + 1;
      end[parent[stack]] ||= end[stack];
    }
  }

  /** @param {import("#payload").Table} table as src/report/html/code.c writes it */
  static read({ returns, frame }) {
    const parent = new Uint32Array(frame.length);
    for (let stack = 1; stack < parent.length; stack++) {
      let caller = stack - 1;
      for (let left = returns[stack]; left; left--) caller = parent[caller];
      parent[stack] = caller;
    }
    return new Stacks(parent, frame);
  }

  /**
   * The tree of the kept frames. Time below the last of them goes to the frame that it calls, or to the root frame.
   * @param {ArrayLike<number>} kept by frame
   * @returns {{ stacks: Stacks, places: Uint32Array }} and where each stack is in it
   */
  fold(kept) {
    const [places, parent, frame] = [0, 1, 2].map(() => new Uint32Array(this.count));
    let count = 1;
    for (let stack = 1; stack < this.count; stack++) {
      const above = places[this.parent[stack]];
      const underKept = !above || kept[frame[above]];
      if (!underKept && !kept[this.frame[stack]]) {
        places[stack] = above;
        continue;
      }
      parent[count] = underKept ? above : parent[above];
      frame[count] = this.frame[stack];
      places[stack] = count++;
    }
    return { stacks: new Stacks(parent.slice(0, count), frame.slice(0, count)), places };
  }
}

// The stacks that some rows end in. They are far fewer than all stacks, so a filter need only add up these.
export class Leaves {
  /**
   * @param {Stacks} tree
   * @param {Column} stacks by row
   */
  constructor(tree, stacks) {
    const used = new Uint8Array(tree.count);
    for (let row = 0; row < stacks.length; row++) used[stacks[row]] = 1;
    this.tree = tree;
    /** By stack, how many leaves come before it. */
    const before = (this.before = new Uint32Array(tree.count + 1));
    for (let stack = 0; stack < tree.count; stack++) before[stack + 1] = before[stack] + used[stack];
    /** By leaf. */
    this.stack = new Uint32Array(before[tree.count]);
    for (let stack = 0; stack < tree.count; stack++) if (used[stack]) this.stack[before[stack]] = stack;
    this.ofRow = new Uint32Array(stacks.length);
    for (let row = 0; row < stacks.length; row++) this.ofRow[row] = before[stacks[row]];
  }
}

// A metric by stack. The leaves under a stack are consecutive, so its total is the difference of two running sums.
export class Weights {
  #sums;

  /**
   * @param {Leaves} leaves
   * @param {Column} values by row; whole numbers, so that differences are exact
   */
  constructor(leaves, values) {
    this.leaves = leaves;
    this.ofLeaf = sumBy(values, leaves.ofRow, leaves.stack.length);
    this.#sums = new Float64Array(this.ofLeaf.length + 1);
    for (let leaf = 0; leaf < this.ofLeaf.length; leaf++)
      this.#sums[leaf + 1] = this.#sums[leaf] + this.ofLeaf[leaf];
  }

  /** @param {number} stack 0 for everything */
  total(stack) {
    const { before, tree } = this.leaves;
    return this.#sums[before[tree.end[stack]]] - this.#sums[before[stack]];
  }

  /** @param {number} stack */
  self(stack) {
    const { before } = this.leaves;
    return this.#sums[before[stack + 1]] - this.#sums[before[stack]];
  }

  /**
   * The value on top of the stack, by key.
   * @param {Column} keys by stack
   * @param {number} size above every key
   */
  selfBy(keys, size) {
    const { stack } = this.leaves;
    const sums = new Float64Array(size);
    for (let leaf = 0; leaf < stack.length; leaf++) sums[keys[stack[leaf]]] += this.ofLeaf[leaf];
    return sums;
  }

  /**
   * The value anywhere in the stack, by frame and by group of frames. Recursion counts once.
   * @param {Column} groups by frame
   * @param {number} size above every group
   */
  totalsBy(groups, size) {
    const { end, frame, count } = this.leaves.tree;
    const [byFrame, byGroup] = [new Float64Array(groups.length), new Float64Array(size)];
    const [{ before }, sums] = [this.leaves, this.#sums];
    const [frameUntil, groupUntil] = [new Uint32Array(groups.length), new Uint32Array(size)];
    for (let stack = 1; stack < count;) {
      const last = end[stack];
      const total = sums[before[last]] - sums[before[stack]];
      if (total === 0) {
        stack = last;
        continue;
      }
      const own = frame[stack];
      if (stack >= frameUntil[own]) {
        const group = groups[own];
        byFrame[own] += total;
        frameUntil[own] = last;
        if (stack >= groupUntil[group]) {
          byGroup[group] += total;
          groupUntil[group] = last;
        }
      }
      stack++;
    }
    return { byFrame, byGroup };
  }

  /**
   * The stacks with a weight whose frame is wanted, and none of whose callers' is.
   * @param {ArrayLike<number>} wanted by frame
   */
  outermost(wanted) {
    const { end, frame, count } = this.leaves.tree;
    const found = [];
    for (let stack = 1; stack < count; stack = wanted[frame[stack]] ? end[stack] : stack + 1)
      if (wanted[frame[stack]] && this.total(stack)) found.push(stack);
    return found;
  }
}
