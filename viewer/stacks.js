// All stacks of a profile as one tree, numbered in preorder: the stacks under `s` are s + 1 up to end[s].
// So every sum is a loop over typed arrays, and no depth can overflow JavaScript's own stack.

/** @typedef {import("#payload").Column} Column */
/** @typedef {{ self: Float64Array, total: Float64Array }} Weights by stack; total[0] is everything */

/**
 * @param {Column} values
 * @param {Column} keys beside each value
 * @param {number} size above every key
 */
export function sumBy(values, keys, size) {
  const sums = new Float64Array(size);
  for (let row = 0; row < values.length; row++) sums[keys[row]] += values[row];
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
   * @param {Column} values
   * @param {Column} stacks beside each value
   * @returns {Weights}
   */
  weigh(values, stacks) {
    const { parent } = this;
    const self = sumBy(values, stacks, this.count);
    const total = self.slice();
    for (let stack = this.count - 1; stack > 0; stack--) total[parent[stack]] += total[stack];
    return { self, total };
  }

  /**
   * By key, the value on top of the stack, and that anywhere in it, where recursion counts once.
   * @param {Weights} weights
   * @param {Column} keys by frame
   * @param {number} size above every key
   */
  rollUp({ self, total }, keys, size) {
    const { end, frame, count } = this;
    const [leaves, totals] = [new Float64Array(size), new Float64Array(size)];
    const until = new Uint32Array(size);
    for (let stack = 1; stack < count; stack = total[stack] ? stack + 1 : end[stack]) {
      const key = keys[frame[stack]];
      leaves[key] += self[stack];
      if (stack < until[key]) continue;
      totals[key] += total[stack];
      until[key] = end[stack];
    }
    return { leaves, totals };
  }

  /**
   * The stacks with a weight whose frame is wanted, and none of whose callers' is.
   * @param {Weights} weights
   * @param {ArrayLike<number>} wanted by frame
   */
  outermost({ total }, wanted) {
    const { end, frame, count } = this;
    const found = [];
    for (let stack = 1; stack < count;) {
      const matches = total[stack] && wanted[frame[stack]];
      if (matches) found.push(stack);
      stack = matches || !total[stack] ? end[stack] : stack + 1;
    }
    return found;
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
