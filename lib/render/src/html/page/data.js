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
 * @property {boolean} hasWaits Whether its rows last for their periods.
 * @property {number} total The period that is 100%. A filtered report has less.
 * @property {Sums[][]} sums Of the whole recording: by real function, and by source function.
 */

/**
 * The stacks as a tree, and buckets of weight in the order of the nodes at which they end.
 * @typedef {object} PackedStacks
 * @property {Int32Array} walk Depth first: a frame id leads to a new child, and -n goes up n levels.
 * @property {Int32Array} advances For each bucket, how many nodes on from the last bucket's it ends.
 * @property {Int32Array} events
 * @property {Int32Array} threads
 * @property {Int32Array} slots Counted from the first slot; -1 without a time.
 * @property {Float64Array} counts
 * @property {Float64Array} periods
 * @property {number} firstSlot
 * @property {number} slotCount
 * @property {number} slotLength In nanoseconds.
 */

/**
 * @typedef {object} Profile
 * @property {boolean} hasStacks
 * @property {SampledEvent[]} events
 * @property {{comm: string, origin: string, pid: ?number, tid: ?number}[]} threads
 * @property {string[]} objects
 * @property {{names: Names, objects: number[], listings: number[]}} functions -1 is no listing.
 * @property {{names: Names, colors: string[]}} labels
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
  if (data.profile) {
    const [walk, advances, events, threads, slots] = Array.from({ length: 5 }, () =>
      readSmall(columns),
    );
    const [counts, periods] = Array.from({ length: 2 }, () => readLarge(columns));
    Object.assign(data.profile.stacks, { walk, advances, events, threads, slots, counts, periods });
  }
  return data;
}
