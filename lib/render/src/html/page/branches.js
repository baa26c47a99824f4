// Grows a flame graph or a call tree from the stacks, a level at a time.

/** The chains that have come the same way, at the nodes that they have reached. */
class Branch {
  /**
   * @param {number} key
   * @param {(from: Branch) => Branch[]} advance
   */
  constructor(key, advance) {
    this.key = key;
    this.advance = advance;
    this.count = 0;
    this.period = 0;
    /** A node, a count and a period for each chain. @type {number[]} */
    this.chains = [];
    /** @type {?Branch[]} */
    this.grown = null;
  }

  /**
   * @param {number} node
   * @param {number} count
   * @param {number} period
   */
  add(node, count, period) {
    if (count === 0 && period === 0) return;
    this.count += count;
    this.period += period;
    const last = this.chains.length - 3;
    if (last >= 0 && this.chains[last] === node) {
      this.chains[last + 1] += count;
      this.chains[last + 2] += period;
    } else {
      this.chains.push(node, count, period);
    }
  }

  /** Only what is looked at is ever grown. */
  children() {
    return (this.grown ??= this.advance(this));
  }
}

/** Moves the chains of a branch on by one frame, and groups them by the keys of their nodes. */
class Walker {
  /**
   * @param {Samples} samples
   * @param {(node: number) => number} key
   * @param {boolean} skipsInlined
   */
  constructor(samples, key, skipsInlined) {
    const { tree } = samples;
    this.samples = samples;
    this.key = key;
    this.skips = (/** @type {number} */ node) => skipsInlined && tree.isInlined(node);

    /** @type {(from: Branch) => Branch[]} */
    this.inwards = ({ chains }) =>
      this.group(this.inwards, (add) => {
        for (let at = 0; at < chains.length; at += 3) {
          for (let node = chains[at] + 1; node < tree.ends[chains[at]]; ) {
            const isSkipped = this.skips(node);
            if (!isSkipped) add(node, samples.count(node), samples.period(node));
            node = isSkipped ? node + 1 : tree.ends[node];
          }
        }
      });

    /** @type {(from: Branch) => Branch[]} */
    this.outwards = ({ chains }) =>
      this.group(this.outwards, (add) => {
        for (let at = 0; at < chains.length; at += 3) {
          let node = tree.parents[chains[at]];
          while (node !== 0 && this.skips(node)) node = tree.parents[node];
          if (node !== 0) add(node, chains[at + 1], chains[at + 2]);
        }
      });
  }

  leaves() {
    const { samples } = this;
    return this.group(this.outwards, (add) =>
      samples.forEachNode((node) =>
        add(node, samples.count(node, node + 1), samples.period(node, node + 1)),
      ),
    );
  }

  /**
   * @param {(from: Branch) => Branch[]} advance
   * @param {(add: (node: number, count: number, period: number) => void) => void} feed
   */
  group(advance, feed) {
    /** @type {Map<number, Branch>} */
    const branches = new Map();
    feed((node, count, period) => {
      if (count === 0 && period === 0) return;
      const key = this.key(node);
      let branch = branches.get(key);
      if (!branch) branches.set(key, (branch = new Branch(key, advance)));
      branch.add(node, count, period);
    });
    return [...branches.values()];
  }
}
