// Reads the data that `embed.rs` has put into a page or an SVG. It starts the script of both.
"use strict";

/**
 * @typedef {object} Names
 * @property {string[]} shown
 * @property {string[]} full Empty where it is what is shown.
 */

/** @typedef {{bytes: Uint8Array, offset: number}} Cursor */

/** @returns {Promise<{data: any, columns: Cursor}>} */
async function readEmbedded() {
  const [json, columns] = ["data", "columns"].map(
    (id) => /** @type {Element} */ (document.getElementById(id)),
  );
  const isPlain = json.getAttribute("type") === "application/json";
  const text = isPlain ? json.textContent : new TextDecoder().decode(await readBytes(json));
  return { data: JSON.parse(text ?? ""), columns: { bytes: await readBytes(columns), offset: 0 } };
}

/** @param {Element} holder */
async function readBytes(holder) {
  const binary = atob(holder.textContent ?? "");
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  if (holder.getAttribute("type") !== "application/gzip") return bytes;
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * A column is its length and then its numbers, all in signed LEB128. These have 32 bits, which
 * shifts put together faster than `readLarge` can.
 * @param {Cursor} cursor
 * @param {number} length
 * @returns {Int32Array}
 */
function readSmall(cursor, length = readSmall(cursor, 1)[0]) {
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

/** @param {Cursor} cursor */
function readLarge(cursor) {
  const length = readSmall(cursor, 1)[0];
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
