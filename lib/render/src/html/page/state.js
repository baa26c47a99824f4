// All that the reader chose is in the URL's fragment, so a link or the Back button restores it.

/** @typedef {Record<string, ?string>} Changes */

/**
 * @typedef {object} View
 * @property {string} name What the fragment calls it.
 * @property {string} title
 * @property {HTMLElement} section It shares this, with its summary, with its sibling views.
 * @property {HTMLElement} element
 * @property {string[]} events
 * @property {() => void} focus Focuses what the arrow keys act on.
 * @property {(event: number) => void} draw Takes an index into `events`.
 */

const state = {
  /** @type {Record<string, boolean>} */
  switches: {},

  /** Each is called after every change. @type {(() => void)[]} */
  watchers: [],

  /** A bare fragment is a line of a listing, which works without scripts too. */
  all() {
    const fragment = location.hash.slice(1);
    return new URLSearchParams(
      /^f[\d-]+$/.test(fragment) ? { view: "code", at: fragment } : fragment,
    );
  },

  /** @param {string} key */
  get(key) {
    return this.all().get(key) ?? "";
  },

  /** @param {string} key */
  isOn(key) {
    const value = this.get(key);
    return value === "" ? (this.switches[key] ?? false) : value === "1";
  },

  /** @param {Changes} changes */
  link(changes) {
    const all = this.all();
    for (const [key, value] of Object.entries(changes)) {
      if (value) all.set(key, value);
      else all.delete(key);
    }
    return `#${all}`;
  },

  /** Makes a change that Back undoes. @param {Changes} changes */
  go(changes) {
    history.pushState(null, "", this.link(changes));
    this.announce();
  },

  /** Makes a change that is too small for the history. @param {Changes} changes */
  adjust(changes) {
    history.replaceState(history.state, "", this.link(changes));
    this.announce();
  },

  announce() {
    for (const watcher of this.watchers) watcher();
  },
};

/**
 * A link that changes some of the state, and keeps the rest as it is when it is followed.
 * @param {Changes} changes
 * @param {...(Node | string)} children
 */
function stateLink(changes, ...children) {
  const link = make("a", { href: state.link(changes) }, ...children);
  link.addEventListener("pointerenter", () => link.setAttribute("href", state.link(changes)));
  link.addEventListener("click", (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    state.go(changes);
  });
  return link;
}

/**
 * @param {string} key
 * @param {string} label
 * @param {Changes} resets What makes no sense once it is switched.
 */
function switchFor(key, label, resets = {}) {
  const input = make("input", { type: "checkbox" });
  input.addEventListener("change", () => state.go({ ...resets, [key]: input.checked ? "1" : "0" }));
  state.watchers.push(() => (input.checked = state.isOn(key)));
  return make("label", {}, input, label);
}

/**
 * @param {string} key
 * @param {string} label
 * @param {Changes} resets What makes no sense once something else is typed.
 */
function searchFor(key, label, resets = {}) {
  const hints = { placeholder: `${label}  ( / )`, "aria-label": label, spellcheck: "false" };
  const input = make("input", { type: "search", ...hints });
  input.addEventListener("input", () => state.adjust({ ...resets, [key]: input.value }));
  state.watchers.push(() => {
    if (input.value !== state.get(key)) input.value = state.get(key);
  });
  return input;
}
