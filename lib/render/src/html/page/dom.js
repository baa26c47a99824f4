// Makes elements. Text only ever becomes text nodes, never markup.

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
