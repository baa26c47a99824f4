// Sums the stacks of a selection. The rules are those of pagg, pfold and prender's call trees.

/**
 * @typedef {object} SampleFilter
 * @property {SampledEvent} event
 * @property {?[from: number, to: number]} slots `to` is the first that is left out.
 * @property {?Set<number>} threads
 */

/** Which of a frame's functions is credited. */
const REAL = 0;
const SOURCE = 1;

/** The `Nodes` of all stacks, and what their frames stand for. */
class CallTree {
  /** @param {Profile} profile */
  constructor(profile) {
    const { frames, parents, ends, firstBuckets } = profile.stacks.nodes;
    this.frames = frames;
    this.parents = parents;
    this.ends = ends;
    this.firstBuckets = firstBuckets;
    const [labels, real, source, inlined] = [0, 1, 2, 3].map(
      (at) => new Int32Array(profile.frames.map((it) => it[at])),
    );
    this.labels = labels;
    this.functions = [real, source];
    this.inlined = inlined;
  }

  /** Whether the node is only a part of the real function above it. @param {number} node */
  isInlined(node) {
    const frame = this.frames[node];
    if (this.inlined[frame] === 0 || this.parents[node] === 0) return false;
    return this.functions[REAL][this.frames[this.parents[node]]] === this.functions[REAL][frame];
  }
}

/**
 * Whether the bucket lasts for its period, from its slot on.
 * @param {PackedStacks} stacks
 * @param {number} bucket
 */
function isWait({ activities }, bucket) {
  return activities[bucket] % 2 === 1;
}

/**
 * The part of a wait that lies in these slots.
 * @param {PackedStacks} stacks
 * @param {number} bucket
 * @param {number} from
 * @param {number} to
 */
function periodWithin({ slots, periods, slotLength }, bucket, from, to) {
  const [start, end] = [(from - slots[bucket]) * slotLength, (to - slots[bucket]) * slotLength];
  return Math.max(0, Math.min(end, periods[bucket]) - Math.max(start, 0));
}

/**
 * For each bucket, the weight that the filter leaves of those before it. So the weight of any
 * subtree is a difference.
 * @param {Profile} profile
 * @param {SampleFilter} filter
 */
function runningSums(profile, { event, slots: range, threads: chosen }) {
  const { events, threads, slots, counts, periods } = profile.stacks;
  const [from, to] = range ?? [-Infinity, Infinity];
  const [countSums, periodSums] = [0, 0].map(() => new Float64Array(counts.length + 1));
  const { id, hasWaits } = event;
  for (let bucket = 0; bucket < counts.length; bucket++) {
    const isChosen = events[bucket] === id && (chosen === null || chosen.has(threads[bucket]));
    const startsIn = isChosen && slots[bucket] >= from && slots[bucket] < to;
    let period = startsIn ? periods[bucket] : 0;
    if (isChosen && hasWaits && isWait(profile.stacks, bucket))
      period = periodWithin(profile.stacks, bucket, from, to);
    countSums[bucket + 1] = countSums[bucket] + (startsIn ? counts[bucket] : 0);
    periodSums[bucket + 1] = periodSums[bucket] + period;
  }
  return { counts: countSums, periods: periodSums };
}

/**
 * The nodes whose frames have this function. The loop stands alone so that it is soon compiled.
 * @param {Nodes["frames"]} frames
 * @param {Int32Array} functions
 * @param {number} id
 */
function nodesOf(frames, functions, id) {
  const nodes = [];
  for (let node = 1; node < frames.length; node++)
    if (functions[frames[node]] === id) nodes.push(node);
  return nodes;
}

/** The samples that a filter leaves. A wait counts for as long as it lasts in the chosen time. */
class Samples {
  /**
   * @param {Profile} profile
   * @param {CallTree} tree
   * @param {SampleFilter} filter
   */
  constructor(profile, tree, filter) {
    this.profile = profile;
    this.tree = tree;
    this.event = filter.event;
    this.isUnfiltered = !filter.slots && !filter.threads;
    const sums = runningSums(profile, filter);
    this.counts = sums.counts;
    this.periods = sums.periods;
    this.weight = { count: this.count(0), period: this.period(0) };
    /** The period that is 100%. */
    this.total = this.isUnfiltered ? filter.event.total : this.weight.period;
  }

  /**
   * The samples that end at the nodes from this one to `end`; by default, in its subtree.
   * @param {number} node
   */
  count(node, end = this.tree.ends[node]) {
    return this.counts[this.tree.firstBuckets[end]] - this.counts[this.tree.firstBuckets[node]];
  }

  /** @param {number} node */
  period(node, end = this.tree.ends[node]) {
    return this.periods[this.tree.firstBuckets[end]] - this.periods[this.tree.firstBuckets[node]];
  }

  /**
   * Visits each node that has samples, parents first.
   * @param {(node: number, count: number, period: number) => void} visit
   */
  forEachNode(visit) {
    for (let node = 1; node < this.tree.ends.length; ) {
      const count = this.count(node);
      const period = this.period(node);
      const isEmpty = count === 0 && period === 0;
      if (!isEmpty) visit(node, count, period);
      node = isEmpty ? this.tree.ends[node] : node + 1;
    }
  }

  /**
   * Self and children. A sample counts once for a function, however often that recurs.
   * @param {number} which
   * @returns {Sums[]}
   */
  functions(which) {
    if (this.isUnfiltered) return this.event.sums[which];
    const { frames, ends, functions } = this.tree;
    /** @type {Sums[]} */
    const sums = this.profile.functions.objects.map((_, id) => [id, 0, 0, 0, 0]);
    const countedUntil = new Int32Array(sums.length);
    this.forEachNode((node, count, period) => {
      const id = functions[which][frames[node]];
      if (id < 0) return;
      const row = sums[id];
      row[1] += this.count(node, node + 1);
      row[2] += this.period(node, node + 1);
      if (node < countedUntil[id]) return;
      countedUntil[id] = ends[node];
      row[3] += count;
      row[4] += period;
    });
    return sums.filter((row) => row[3] !== 0 || row[4] !== 0);
  }

  /** The period of the samples that have one of these frames. @param {boolean[]} isMatch */
  periodWith(isMatch) {
    const { frames, ends } = this.tree;
    let sum = 0;
    for (let node = 1; node < ends.length; node++) {
      if (!isMatch[frames[node]]) continue;
      sum += this.period(node);
      node = ends[node] - 1;
    }
    return sum;
  }

  /** The root of the flame graph, whose keys are labels. @param {boolean} isReversed */
  flame(isReversed) {
    const { frames, labels } = this.tree;
    const walker = new Walker(this, (node) => labels[frames[node]], false);
    const root = new Branch(-1, isReversed ? () => walker.leaves() : walker.inwards);
    root.add(0, this.weight.count, this.weight.period);
    return root;
  }

  /**
   * Callers count from a sample's innermost frame of the function, and callees from its outermost.
   * Keys are functions, or -1 - label for what is no code.
   * @param {number} id
   * @param {number} which
   */
  calls(id, which) {
    const { tree } = this;
    const { frames, ends, labels } = tree;
    const functions = tree.functions[which];
    const key = (/** @type {number} */ node) =>
      functions[frames[node]] < 0 ? -1 - labels[frames[node]] : functions[frames[node]];
    const walker = new Walker(this, key, which === REAL);
    const [callers, callees] = [new Branch(id, walker.outwards), new Branch(id, walker.inwards)];
    /** @type {[node: number, count: number, period: number][][]} */
    const [found, open] = [[], []];
    for (const node of nodesOf(frames, functions, id)) {
      if (walker.skips(node)) continue;
      const count = this.count(node);
      const period = this.period(node);
      while (open.length > 0 && ends[open[open.length - 1][0]] <= node) open.pop();
      if (open.length === 0) {
        callees.add(node, count, period);
      } else {
        open[open.length - 1][1] -= count;
        open[open.length - 1][2] -= period;
      }
      found.push([node, count, period]);
      open.push(found[found.length - 1]);
    }
    for (const chain of found) callers.add(...chain);
    return { callers, callees };
  }
}
