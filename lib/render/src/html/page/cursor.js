// Moves through the lines of the listings, and the entries of their index, with the keys.

/** The lines that Page Up and Page Down move by. */
const PAGE_LINES = 20;

/**
 * The element that a key leads to, if it is one that moves. Hidden elements are passed over.
 * @param {string} key
 * @param {HTMLElement[]} all
 * @param {number} from An index into `all`; -1 is before the first.
 */
function elementAfterKey(key, all, from) {
  const distance = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE_LINES, PageUp: -PAGE_LINES }[key];
  if (distance === undefined) return undefined;
  const step = Math.sign(distance);
  let found = all[from];
  for (let at = from + step, left = Math.abs(distance); left > 0 && at in all; at += step) {
    if (!all[at].checkVisibility()) continue;
    found = all[at];
    left--;
  }
  return found;
}

/**
 * Highlights a line of the listings and focuses it, without scrolling.
 * @param {HTMLElement} line
 */
function pointAtLine(line) {
  document.querySelector("#listings .here")?.classList.remove("here");
  if (!line.matches("article")) line.classList.add("here");
  // Its function is laid out first, or the line's place would be a guess.
  line.closest("article")?.classList.add("seen");
  if (!line.matches("summary")) line.tabIndex = -1;
  line.focus({ preventScroll: true });
}

/**
 * The arrows move from line to line, and Enter follows a line's link.
 * @param {HTMLElement} listings
 */
function addLineKeys(listings) {
  const LINE = ".lines :is(p, summary):not(.gap, .titles)";
  listings.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.key === "Enter" && target.matches("p"))
      /** @type {?HTMLElement} */ (target.querySelector("a[href]"))?.click();
    const lines = /** @type {HTMLElement[]} */ ([...listings.querySelectorAll(LINE)]);
    const pane = listings.getBoundingClientRect();
    const current = /** @type {?HTMLElement} */ (target.closest(LINE));
    const place = current?.getBoundingClientRect();
    // After a scroll, or at the head of a function, the cursor starts at the first line in view.
    const isInView = place && place.bottom > pane.top && place.top < pane.bottom;
    const start = current && isInView ? current : firstLineInView(listings, target, LINE);
    const next = start && elementAfterKey(event.key, lines, lines.indexOf(start));
    if (!next) return;
    event.preventDefault();
    const line = isInView ? next : start;
    pointAtLine(line);
    line.scrollIntoView({ block: "nearest" });
  });
}

/**
 * Prefers a line of the function that has the focus.
 * @param {HTMLElement} listings
 * @param {HTMLElement} focused
 * @param {string} selector
 */
function firstLineInView(listings, focused, selector) {
  const pane = listings.getBoundingClientRect();
  const isInView = (/** @type {Element} */ it) => {
    const { top, bottom } = it.getBoundingClientRect();
    return bottom > pane.top && top < pane.bottom && it.checkVisibility();
  };
  const articles = [focused.closest("article") ?? [], ...listings.querySelectorAll("article")].flat();
  const lines = articles.filter(isInView).flatMap((it) => [...it.querySelectorAll(selector)]);
  return /** @type {HTMLElement | undefined} */ (lines.find(isInView));
}

/**
 * The arrows move from the index's filter through its entries.
 * @param {HTMLElement} index
 */
function addIndexKeys(index) {
  index.addEventListener("keydown", (event) => {
    const entries = /** @type {HTMLElement[]} */ ([...index.querySelectorAll("a")]);
    const from = entries.indexOf(/** @type {HTMLElement} */ (event.target));
    const key = event.key === "Enter" && from < 0 ? "ArrowDown" : event.key;
    const next = elementAfterKey(key, entries, from);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}
