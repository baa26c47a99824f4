// Numbers as a reader sees them.

/**
 * With commas between the thousands. `Intl.NumberFormat` takes 20 ms to start.
 * @param {number | string} integer
 */
function grouped(integer) {
  return String(integer).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * @param {number} part
 * @param {number} total
 */
function percentOf(part, total) {
  return total === 0 ? 0 : (100 * part) / total;
}

/** @param {number} percent */
function formatPercent(percent) {
  return `${percent.toFixed(2)}%`;
}

/** @param {number} nanoseconds */
function formatDuration(nanoseconds) {
  if (nanoseconds >= 1e9) return `${(nanoseconds / 1e9).toFixed(2)} s`;
  if (nanoseconds >= 1e6) return `${(nanoseconds / 1e6).toFixed(1)} ms`;
  return nanoseconds >= 1e3 ? `${(nanoseconds / 1e3).toFixed(1)} µs` : `${nanoseconds} ns`;
}

/**
 * What an event's periods are, as `periods.rs` says.
 * @typedef {"number" | "clock" | "nanoseconds" | "bytes"} PeriodFormat
 */

const MULTIPLES = {
  nanoseconds: ["ns", "µs", "ms", "s"],
  bytes: ["B", "kB", "MB", "GB", "TB", "PB", "EB"],
};

/**
 * The amount in three digits and the largest multiple that it reaches, as `Unit::format` has it.
 * @param {number} amount
 * @param {keyof MULTIPLES} unit
 */
function formatAmount(amount, unit) {
  let [size, multiple] = [Math.abs(amount), 0];
  for (; size >= 999.5 && multiple + 1 < MULTIPLES[unit].length; multiple++) size /= 1000;
  const decimals = multiple === 0 ? 0 : size < 9.995 ? 2 : size < 99.95 ? 1 : 0;
  // Rust rounds an exact tie, such as 1.125, to the even digit. `toFixed` always rounds it up.
  const isTie = (size * 2 ** (decimals + 1)) % 2 === 1;
  const below = Math.floor(size * 10 ** decimals);
  if (isTie && below % 2 === 0) size = below / 10 ** decimals;
  return `${amount < 0 ? "-" : ""}${size.toFixed(decimals)} ${MULTIPLES[unit][multiple]}`;
}

/**
 * @param {number} period
 * @param {PeriodFormat} format
 */
function formatPeriod(period, format) {
  if (format === "number") return `period ${grouped(period)}`;
  return format === "clock" ? formatDuration(period) : formatAmount(period, format);
}

/** @typedef {{count: number, period: number}} Weight */

/**
 * @param {number} count
 * @param {string} noun In the singular.
 */
function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {Weight} weight
 * @param {SampledEvent} event
 */
function formatWeight({ count, period }, event) {
  return `${counted(count, "sample")}, ${formatPeriod(period, event.format)}`;
}
