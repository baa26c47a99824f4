// What prender hands the page. The files of this folder are joined into one script.

/** @typedef {[name: string, color: string][]} ColorKey */

/**
 * A function with its own samples and period, and those that pass through it.
 * @typedef {[id: number, count: number, period: number, allCount: number, allPeriod: number]} Sums
 */

/**
 * @typedef {object} SampledEvent
 * @property {number} id What buckets call it.
 * @property {string} name
 * @property {PeriodFormat} format
 * @property {boolean} hasWaits Whether it is `wall` or `off-cpu`.
 * @property {number} total The period that is 100%. A filtered report has less.
 * @property {number[]} live Of allocations: the most that was live in each part of the time.
 * @property {Sums[][]} sums Of the whole recording: by real function, and by source function.
 */

/**
 * A tree in preorder. Node 0 is its root, and a subtree is a range of nodes and of buckets.
 * @typedef {object} Nodes
 * @property {Uint16Array | Int32Array} frames
 * @property {Int32Array} parents
 * @property {Int32Array} ends The node after each one's subtree.
 * @property {Int32Array} firstBuckets The number of buckets at earlier nodes.
 */

/**
 * The stacks as a tree, and buckets of weight in the order of the nodes at which they end.
 * @typedef {object} PackedStacks
 * @property {number} nodeCount
 * @property {Nodes} nodes
 * @property {Int32Array} events
 * @property {Int32Array} threads
 * @property {Int32Array} slots Counted from the first slot; -1 without a time.
 * @property {Int32Array} activities In an event with waits: twice an index into `states`, plus 1 if
 *   the bucket lasts for its period from the start of its slot.
 * @property {Float64Array} counts
 * @property {Float64Array} periods
 * @property {number} firstSlot
 * @property {number} slotCount
 * @property {number} slotLength In nanoseconds.
 */

/**
 * @typedef {object} Thread
 * @property {string} comm
 * @property {string} origin What tells its host and recording from others.
 * @property {?number} pid
 * @property {?number} tid
 * @property {?number} ppid
 * @property {?string} cmdline
 */

/**
 * @typedef {object} Profile
 * @property {boolean} hasStacks
 * @property {SampledEvent[]} events
 * @property {Thread[]} threads
 * @property {{functions: Names, names: string[]}} states Each pair of `app_sym` and `state`.
 * @property {string[]} objects
 * @property {{names: Names, objects: number[], listings: number[]}} functions -1 is no listing.
 * @property {{names: Names, functions: number[], colors: string[]}} labels
 *   A label with a function other than -1 has the names of that, which are sent only once.
 * @property {[label: number, real: number, source: number, isInlined: number][]} frames
 *   A frame that is no code has -1 for its functions.
 * @property {ColorKey} key
 * @property {PackedStacks} stacks
 */

/** @typedef {"share" | "change" | "amount" | "period" | "number" | "function" | "text"} ColumnKind */

/** @typedef {{cells: string[], full?: string[], listing?: number}} Cells */

/**
 * @typedef {object} Table
 * @property {{title: string, kind: ColumnKind}[]} columns
 * @property {{event: string, format: PeriodFormat, rows: Cells[]}[]} events
 */

/**
 * A flame graph that is laid out already. Its root is the first box.
 * @typedef {object} DiffFlame
 * @property {string} event
 * @property {ColorKey} key
 * @property {Names} names
 * @property {number[]} parents
 * @property {number[]} starts
 * @property {number[]} widths
 * @property {string[]} colors
 * @property {string[]} figures
 * @property {Outline} outline
 */

/**
 * @typedef {object} Data
 * @property {number} percentLimit
 * @property {Record<string, boolean>} switches How they stand when the URL does not say.
 * @property {?Profile} profile
 * @property {?Table} report
 * @property {?Table} diff
 * @property {DiffFlame[]} diffFlames
 */

/** @returns {Promise<Data>} */
async function readData() {
  const { data, columns } = await readEmbedded();
  if (!data.profile) return data;
  const { stacks, frames, labels, functions } = /** @type {Profile} */ (data.profile);
  const nodes = readNodes(columns, stacks.nodeCount, frames.length);
  const firstBuckets = readFirstBuckets(columns, stacks.nodeCount);
  const [events, threads, slots, activities] = Array.from({ length: 4 }, () => readSmall(columns));
  const [counts, periods] = Array.from({ length: 2 }, () => readLarge(columns));
  Object.assign(stacks, { events, threads, slots, activities, counts, periods });
  stacks.nodes = { ...nodes, firstBuckets };
  labels.functions.forEach((id, label) => {
    if (id < 0) return;
    labels.names.shown[label] = functions.names.shown[id];
    labels.names.full[label] = functions.names.full[id];
  });
  return data;
}

/**
 * Reads a walk of the tree, in which a frame id leads to a new child and -n goes up n levels. It
 * has millions of numbers, so they are decoded in the same pass, as `readSmall` does.
 * @param {Cursor} cursor
 * @param {number} size
 * @param {number} frameCount
 */
function readNodes(cursor, size, frameCount) {
  const frames = frameCount <= 1 << 16 ? new Uint16Array(size) : new Int32Array(size);
  const parents = new Int32Array(size);
  const ends = new Int32Array(size);
  const { bytes } = cursor;
  let at = cursor.offset;
  let node = 0;
  for (let next = 1; next < size; ) {
    let number = 0;
    let shift = 0;
    for (; bytes[at] >= 128; shift += 7) number |= (bytes[at++] & 127) << shift;
    number |= ((bytes[at++] ^ 64) - 64) << shift;
    if (number < 0) {
      for (; number < 0; number++, node = parents[node]) ends[node] = next;
    } else {
      frames[next] = number;
      parents[next] = node;
      node = next++;
    }
  }
  for (; node !== 0; node = parents[node]) ends[node] = size;
  ends[0] = size;
  cursor.offset = at;
  return { frames, parents, ends };
}

/**
 * Reads, for each bucket, how many nodes on from the last bucket's it ends.
 * @param {Cursor} cursor
 * @param {number} size
 */
function readFirstBuckets(cursor, size) {
  const advances = readSmall(cursor);
  const firstBuckets = new Int32Array(size + 1);
  let node = 0;
  for (let bucket = 0; bucket < advances.length; bucket++)
    for (let left = advances[bucket]; left > 0; left--) firstBuckets[++node] = bucket;
  return firstBuckets.fill(advances.length, node + 1);
}
