// Zoom and search for the flame graph. Names are only ever read and written as text.

/**
 * @typedef {object} Frame
 * @property {SVGGElement} group
 * @property {number} start Where it begins, as a period.
 * @property {number} period
 * @property {number} depth
 * @property {string} title The tooltip.
 * @property {string} name The full name.
 * @property {string} label The name that is drawn.
 */

const CHARACTER_WIDTH = 7.3;

/**
 * @param {string} id
 * @returns {Element}
 */
function element(id) {
  return /** @type {Element} */ (document.getElementById(id));
}

const search = /** @type {HTMLInputElement} */ (element("search"));

/** @type {Frame[]} */
const allFrames = Array.from(element("frames").querySelectorAll("g"), (group) => {
  const title = group.children[0].textContent ?? "";
  const name = title.slice(0, title.lastIndexOf(" ("));
  const { start, period, depth, name: label = name } = group.dataset;
  return { group, start: Number(start), period: Number(period), depth: Number(depth), title, name, label };
});
const root = allFrames[0];
let zoomed = root;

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
  frame.group.addEventListener("click", () => zoom(frame));
  frame.group.addEventListener("mouseenter", () => {
    element("details").textContent = frame.title;
  });
}
element("reset").addEventListener("click", () => zoom(root));
search.addEventListener("input", highlight);
window.addEventListener("resize", () => zoom(zoomed));
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape") zoom(root);
  if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    search.focus();
  }
});
window.addEventListener("scroll", () => {
  element("bar").setAttribute("transform", `translate(0 ${window.scrollY})`);
});
zoom(root);
// A tall graph would otherwise open on its thinnest towers.
window.addEventListener("load", () => {
  window.scrollTo(0, root.group.getBoundingClientRect().bottom + window.scrollY + 10 - window.innerHeight);
});
