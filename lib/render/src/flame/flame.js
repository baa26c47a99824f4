// Zoom, search and keys for the flame graph. Names are only ever read and written as text.

/**
 * @typedef {object} Frame
 * @property {SVGGElement} group
 * @property {number} start Where it begins, as a period.
 * @property {number} period
 * @property {number} depth
 * @property {?Frame} parent
 * @property {Frame[]} children From left to right.
 * @property {string} figures What follows the name in the tooltip.
 * @property {string} name The full name.
 * @property {string} label The name that is drawn.
 */

const CHARACTER_WIDTH = 7.3;

const header = new Header();
const graph = element("frames");
const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));

/** In the file, a frame comes before those on top of it. */
function readFrames() {
  /** @type {Frame[]} */
  const path = [];
  return Array.from(graph.querySelectorAll("g"), (group) => {
    const title = group.children[0].textContent ?? "";
    const name = title.slice(0, title.lastIndexOf(" ("));
    const { dataset } = group;
    const [start, period, depth] = [dataset.start, dataset.period, dataset.depth].map(Number);
    const [label, figures] = [dataset.name ?? name, title.slice(name.length)];
    const parent = path[depth - 1] ?? null;
    path[depth] = { group, start, period, depth, parent, children: [], name, label, figures };
    parent?.children.push(path[depth]);
    return path[depth];
  });
}

const allFrames = readFrames();
for (const frame of allFrames) frame.children.sort((a, b) => a.start - b.start);
const root = allFrames[0];
let zoomed = root;
/** The frame that the keys act on. */
let cursor = root;

/** In pixels, as the file has them before the header is fitted to the window. */
const writtenHeight = Number(graph.getAttribute("height"));
const writtenHeaderHeight = Number(element("backdrop").getAttribute("height"));

function fitToWindow() {
  header.layOut();
  const shift = header.height - writtenHeaderHeight;
  setAttributes(graph, { y: shift });
  setAttributes(document.documentElement, { height: writtenHeight + shift });
  zoom(zoomed);
}

/** @param {Frame} frame */
function point(frame) {
  cursor.group.classList.remove("cursor");
  cursor = frame;
  frame.group.classList.add("cursor");
  header.describe(frame);
}

/** Scrolls until the cursor's frame is in the window, and not behind the header. */
function revealCursor() {
  const { top, bottom } = cursor.group.children[1].getBoundingClientRect();
  window.scrollBy(0, Math.min(0, top - header.height) || Math.max(0, bottom - window.innerHeight));
}

/**
 * The arrows lead to a sibling, the parent or the widest child, as they do on the page.
 * @param {KeyboardEvent} event
 */
function onGraphKey(event) {
  if (event.altKey) return;
  if (event.key === "Enter") zoom(cursor);
  if (!event.key.startsWith("Arrow")) return;
  event.preventDefault();
  const shown = (/** @type {Frame[]} */ frames) =>
    frames.filter((it) => !it.group.classList.contains("hidden"));
  const siblings = shown(cursor.parent?.children ?? [cursor]);
  const [widest] = shown(cursor.children).sort((a, b) => b.period - a.period);
  const [ArrowLeft, ArrowRight] = [-1, 1].map((by) => siblings[siblings.indexOf(cursor) + by]);
  const y = (/** @type {Frame} */ it) => Number(it.group.children[1].getAttribute("y"));
  const hangs = y(root.children[0] ?? root) > y(root);
  const [ArrowUp, ArrowDown] = hangs ? [cursor.parent, widest] : [widest, cursor.parent];
  point({ ArrowLeft, ArrowRight, ArrowUp, ArrowDown }[event.key] ?? cursor);
  revealCursor();
}

/**
 * Makes the frame fill the width.
 * @param {Frame} target
 */
function zoom(target) {
  zoomed = target;
  const pixels = 0.99 * document.documentElement.clientWidth;
  for (const { group, start, period, depth, label } of allFrames) {
    const left = Math.max(start, target.start) - target.start;
    const right = Math.min(start + period, target.start + target.period) - target.start;
    group.classList.toggle("hidden", right <= left);
    if (right <= left) continue;
    group.classList.toggle("above", depth < target.depth);
    const [, rect, text] = group.children;
    const share = (right - left) / target.period;
    rect.setAttribute("x", `${(100 * left) / target.period}%`);
    rect.setAttribute("width", `${100 * share}%`);
    text.setAttribute("x", `${(100 * left) / target.period}%`);
    text.textContent = fit(label, Math.floor((share * pixels - 6) / CHARACTER_WIDTH));
  }
  element("reset").setAttribute("visibility", target === root ? "hidden" : "visible");
}

/**
 * @param {string} label
 * @param {number} room In characters.
 * @returns {string}
 */
function fit(label, room) {
  // Outer scopes go first, or all of C++ would read `std::…`.
  while (label.length > room && /^\w+::/.test(label)) label = label.replace(/^\w+::/, "");
  if (label.length <= room) return label;
  return room < 3 ? "" : `${label.slice(0, room - 1)}…`;
}

/** The frames too thin to draw are in here too, with the period that is 100%. */
const searched = readEmbedded().then(({ data: [names, total], columns }) => ({
  outline: { names, walk: readSmall(columns), periods: readLarge(columns) },
  total,
}));

/** Marks the frames that match, and shows the share of the samples that have one. */
async function highlight() {
  const { outline, total } = await searched;
  const query = search.value;
  const { period, matches } = findMatches(query, (matches) => ({
    period: periodMatching(outline, matches),
    matches,
  }));
  for (const frame of allFrames) {
    const isMatch = query !== "" && frame !== root && matches(frame.label, frame.name);
    frame.group.classList.toggle("match", isMatch);
  }
  const share = ((100 * period) / Math.max(total, 1)).toFixed(2);
  element("matched").textContent = query === "" ? "" : `Matched: ${share}%`;
}

for (const frame of allFrames) {
  frame.group.addEventListener("click", () => {
    zoom(frame);
    point(frame);
  });
  frame.group.addEventListener("mousemove", () => header.describe(frame));
}
graph.addEventListener("keydown", onGraphKey);
graph.addEventListener("focus", () => {
  if (!graph.matches(":focus-visible")) return;
  point(cursor);
  revealCursor();
});
element("reset").addEventListener("click", () => zoom(root));
element("reset").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  zoom(root);
  graph.focus({ preventScroll: true });
});
search.addEventListener("input", highlight);
window.addEventListener("resize", fitToWindow);
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape") zoom(root);
  const isFind = event.key === "f" && (event.ctrlKey || event.metaKey);
  if (isFind || (event.key === "/" && event.target !== search)) {
    event.preventDefault();
    search.focus({ preventScroll: true });
  }
});
window.addEventListener("scroll", () => {
  element("bar").setAttribute("transform", `translate(0 ${window.scrollY})`);
});
fitToWindow();
// A tall graph would otherwise open on its thinnest towers.
window.addEventListener("load", () => {
  window.scrollTo(0, root.group.getBoundingClientRect().bottom + window.scrollY + 10 - window.innerHeight);
});
