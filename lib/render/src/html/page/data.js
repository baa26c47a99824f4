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
 * @property {boolean} hasWaits Whether its rows last for their periods.
 * @property {Sums[][]} sums Of the whole recording: by real function, and by source function.
 */

/**
 * The stacks as a tree, and cells of weight in the order of the nodes at which they end.
 * @typedef {object} PackedStacks
 * @property {Int32Array} walk Depth first: a step leads to a new child, and -n goes up n levels.
 * @property {Int32Array} advances For each cell, how many nodes on from the last cell's it ends.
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
 * @property {[label: number, real: number, source: number, isInlined: number][]} steps
 *   A step that is no code has -1 for its functions.
 * @property {ColorKey} key
 * @property {PackedStacks} stacks
 */

/** @typedef {"share" | "change" | "amount" | "period" | "number" | "function" | "text"} ColumnKind */

/** @typedef {{cells: string[], full?: string[], listing?: number}} Cells */

/**
 * @typedef {object} Table
 * @property {{title: string, kind: ColumnKind}[]} columns
 * @property {{event: string, isClock: boolean, rows: Cells[]}[]} events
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
  const [json, columns] = /** @type {HTMLScriptElement[]} */ (["data", "columns"].map(byId));
  const isPlain = json.type === "application/json";
  /** @type {Data} */
  const data = JSON.parse(isPlain ? json.text : new TextDecoder().decode(await readBytes(json)));
  if (data.profile) Object.assign(data.profile.stacks, unpack(await readBytes(columns)));
  return data;
}

/** @param {HTMLScriptElement} holder */
async function readBytes(holder) {
  const binary = atob(holder.text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  if (holder.type !== "application/gzip") return bytes;
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * Each column is its length and then its numbers, all in signed LEB128.
 * @param {Uint8Array} bytes
 */
function unpack(bytes) {
  const cursor = { bytes, offset: 0 };
  const length = () => readSmall(cursor, 1)[0];
  const small = () => readSmall(cursor, length());
  const [walk, advances, events, threads, slots] = Array.from({ length: 5 }, small);
  const [counts, periods] = Array.from({ length: 2 }, () => readLarge(cursor, length()));
  return { walk, advances, events, threads, slots, counts, periods };
}

/**
 * Numbers of 32 bits, which shifts put together faster than `readLarge` can.
 * @param {{bytes: Uint8Array, offset: number}} cursor
 * @param {number} length
 */
function readSmall(cursor, length) {
  const [bytes, column] = [cursor.bytes, new Int32Array(length)];
  let at = cursor.offset;
  for (let row = 0; row < length; row++) {
    let number = 0;
    let shift = 0;
    for (; bytes[at] >= 128; shift += 7) number |= (bytes[at++] & 127) << shift;
    column[row] = number | (((bytes[at++] ^ 64) - 64) << shift);
  }
  cursor.offset = at;
  return column;
}

/**
 * @param {{bytes: Uint8Array, offset: number}} cursor
 * @param {number} length
 */
function readLarge(cursor, length) {
  const [bytes, column] = [cursor.bytes, new Float64Array(length)];
  let at = cursor.offset;
  for (let row = 0; row < length; row++) {
    let number = 0;
    let scale = 1;
    for (; bytes[at] >= 128; scale *= 128) number += (bytes[at++] & 127) * scale;
    column[row] = number + ((bytes[at++] ^ 64) - 64) * scale;
  }
  cursor.offset = at;
  return column;
}

/**
 * @param {Names} names
 * @param {number} id
 */
function fullName(names, id) {
  return names.full[id] || names.shown[id];
}
