// Makes elements and formats numbers. Text only ever becomes text nodes, never markup.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string | false)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child !== false) element.append(child);
  return element;
}

/**
 * @param {string} label
 * @param {() => void} act
 */
function button(label, act) {
  const element = make("button", { type: "button" }, label);
  element.addEventListener("click", act);
  return element;
}

/**
 * A figure on a bar of this length.
 * @param {string} text
 * @param {number} percent
 */
function bar(text, percent) {
  return make("b", { style: `--share:${Math.min(100, Math.abs(percent) || 0)}%` }, text);
}

const GROUPED = new Intl.NumberFormat("en-US");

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

/** @typedef {{count: number, period: number}} Weight */

/**
 * @param {number} count
 * @param {string} noun In the singular.
 */
function counted(count, noun) {
  return `${GROUPED.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {Weight} weight
 * @param {SampledEvent} event
 */
function formatWeight({ count, period }, event) {
  const amount = event.isClock ? formatDuration(period) : `period ${GROUPED.format(period)}`;
  return `${counted(count, "sample")}, ${amount}`;
}

/**
 * Gives a function that works its value out again only when its key differs from the last.
 * @template Value
 * @returns {(key: unknown[], work: () => Value) => Value}
 */
function memoized() {
  /** @type {?{key: unknown[], value: Value}} */
  let last = null;
  return (key, work) => {
    if (!last?.key.every((part, at) => part === key[at])) last = { key, value: work() };
    return last.value;
  };
}
