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
  const bytes = fromBase64(holder.textContent ?? "");
  if (holder.getAttribute("type") !== "application/gzip") return bytes;
  // A Blob or a Response would copy the bytes, and may send them through another process.
  const { readable, writable } = new DecompressionStream("gzip");
  const [reader, writer] = [readable.getReader(), writable.getWriter()];
  // Damage fails the reading too, which reports it.
  Promise.all([writer.write(bytes), writer.close()]).catch(() => {});
  const chunks = [];
  for (let next; !(next = await reader.read()).done; ) chunks.push(next.value);
  const all = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  chunks.reduce((offset, chunk) => (all.set(chunk, offset), offset + chunk.length), 0);
  return all;
}

/**
 * @param {string} text
 * @returns {Uint8Array}
 */
function fromBase64(text) {
  // Browsers have had this since 2025.
  const native = /** @type {any} */ (Uint8Array).fromBase64;
  if (native) return native(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/**
 * One number in signed LEB128.
 * @param {Cursor} cursor
 */
function readNumber(cursor) {
  const { bytes } = cursor;
  let number = 0;
  let scale = 1;
  for (; bytes[cursor.offset] >= 128; scale *= 128)
    number += (bytes[cursor.offset++] & 127) * scale;
  return number + ((bytes[cursor.offset++] ^ 64) - 64) * scale;
}

/**
 * A column is its length and then its numbers. After a negative length, one number stands for all.
 * These have 32 bits, which shifts put together faster than `readLarge` can.
 * @param {Cursor} cursor
 */
function readSmall(cursor) {
  const length = readNumber(cursor);
  const column = new Int32Array(Math.abs(length));
  if (length < 0) return column.fill(readNumber(cursor));
  const { bytes } = cursor;
  let at = cursor.offset;
  for (let row = 0; row < column.length; row++) {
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
  const length = readNumber(cursor);
  const column = new Float64Array(Math.abs(length));
  if (length < 0) return column.fill(readNumber(cursor));
  for (let row = 0; row < column.length; row++) column[row] = readNumber(cursor);
  return column;
}

/**
 * @param {Names} names
 * @param {number} id
 */
function fullName(names, id) {
  return names.full[id] || names.shown[id];
}
