// All stacks of a profile as one tree, numbered in preorder: the stacks under `s` are s + 1 up to end[s].
// So every sum is a loop over typed arrays, and no depth can overflow JavaScript's own stack.

/** @typedef {{ self: Float64Array, total: Float64Array }} Weights by stack; total[0] is everything */

export class Stacks {
  /**
   * @param {import("#payload").Table} table in which parents come first, and row 0 is the empty stack
   * @param {(frame: number) => number} methodOf
   */
  constructor(table, methodOf) {
    const count = (this.count = table.parent.length);
    const size = new Uint32Array(count).fill(1);
    for (let id = count - 1; id > 0; id--) size[table.parent[id]] += size[id];

    /** The number here of each stack that samples refer to. */
    this.numberOf = new Uint32Array(count);
    this.parent = new Uint32Array(count);
    this.end = new Uint32Array(count).fill(count);
    this.method = new Uint32Array(count);
    this.frame = new Uint32Array(count);
    /** The caller that answers for the stack: the innermost application frame, if there is one. */
    this.site = new Uint32Array(count);
    const nextFree = new Uint32Array(count).fill(1);
    for (let id = 1; id < count; id++) {
      /** @type {number} */
      const parent = this.numberOf[table.parent[id]];
      const stack = (this.numberOf[id] = nextFree[parent]);
      nextFree[parent] = this.end[stack] = stack + size[id];
      nextFree[stack] = stack + 1;
      this.parent[stack] = parent;
      this.method[stack] = methodOf(table.frame[id]);
      this.frame[stack] = table.frame[id];
      this.site[stack] = this.numberOf[table.site[id]];
    }
  }

  /**
   * @param {Float64Array} self
   * @returns {Weights}
   */
  weigh(self) {
    const total = self.slice();
    for (let stack = this.count - 1; stack > 0; stack--) total[this.parent[stack]] += total[stack];
    return { self, total };
  }

  /**
   * Totals by key, in which a sample counts once however often recursion repeats the key in its stack.
   * @param {Weights} weights
   * @param {(stack: number) => number} keyOf negative for a frame that has none
   */
  totalsBy({ total }, keyOf) {
    /** @type {Map<number, { total: number, until: number }>} */
    const sums = new Map();
    for (let stack = 1; stack < this.count; stack = total[stack] ? stack + 1 : this.end[stack]) {
      const key = total[stack] ? keyOf(stack) : -1;
      if (key < 0) continue;
      const sum = sums.get(key);
      if (!sum) sums.set(key, { total: total[stack], until: this.end[stack] });
      else if (stack >= sum.until) {
        sum.total += total[stack];
        sum.until = this.end[stack];
      }
    }
    return [...sums].map(([key, sum]) => ({ key, total: sum.total }));
  }

  /**
   * For each stack, itself or else its nearest caller that `keep` accepts.
   * @param {(stack: number) => boolean} keep
   */
  nearestKept(keep) {
    const nearest = new Uint32Array(this.count);
    for (let stack = 1; stack < this.count; stack++)
      nearest[stack] = keep(stack) ? stack : nearest[this.parent[stack]];
    return nearest;
  }
}
