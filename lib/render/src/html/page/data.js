// What prender hands the page. The files of this folder are joined into one script, this one first.
"use strict";

/**
 * @typedef {object} Names
 * @property {string[]} shown
 * @property {string[]} full Empty where it is what is shown.
 */

/** @typedef {[name: string, color: string][]} ColorKey */

/**
 * A function with its own samples and period, and those that pass through it.
 * @typedef {[id: number, count: number, period: number, allCount: number, allPeriod: number]} Sums
 */

/**
 * @typedef {object} SampledEvent
 * @property {number} id What cells call it.
 * @property {string} name
 * @property {boolean} isClock Whether its periods are nanoseconds.
 * @property {Sums[][]} sums Of the whole recording: by real function, and by source function.
 */

/**
 * The stacks as a tree, and cells of weight in the order of the nodes at which they end.
 * @typedef {object} PackedStacks
 * @property {number[]} walk Depth first: a step leads to a new child, and -n goes up n levels.
 * @property {number[]} advances For each cell, how many nodes on from the last cell's it ends.
 * @property {number[]} events
 * @property {number[]} threads
 * @property {number[]} slots Counted from the first slot; -1 without a time.
 * @property {number[]} counts
 * @property {number[]} periods
 * @property {number} firstSlot
 * @property {number} slotCount
 * @property {number} slotLength In nanoseconds.
 */

/**
 * @typedef {object} Profile
 * @property {boolean} hasStacks
 * @property {SampledEvent[]} events
 * @property {{comm: string, pid: ?number, tid: ?number}[]} threads
 * @property {string[]} objects
 * @property {{names: Names, objects: number[], listings: number[]}} functions -1 is no listing.
 * @property {{names: Names, colors: string[]}} labels
 * @property {[label: number, real: number, source: number, isInlined: number][]} steps
 *   A step that is no code has -1 for its functions.
 * @property {ColorKey} key
 * @property {PackedStacks} stacks
 */

/** @typedef {"share" | "change" | "amount" | "number" | "function" | "text"} ColumnKind */

/**
 * @typedef {object} Table
 * @property {{title: string, kind: ColumnKind}[]} columns
 * @property {{event: string, rows: {cells: string[], full?: string[], listing?: number}[]}[]} events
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
  const holder = /** @type {HTMLScriptElement} */ (byId("data"));
  if (holder.type === "application/json") return JSON.parse(holder.text);
  const binary = atob(holder.text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

/**
 * @param {Names} names
 * @param {number} id
 */
function fullName(names, id) {
  return names.full[id] || names.shown[id];
}
