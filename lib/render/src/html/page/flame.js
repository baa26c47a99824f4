// Draws a flame graph, of samples or of a diff, and zooms and searches it.

/**
 * @typedef {object} FlameFrame
 * @property {number} key Tells it from its siblings.
 * @property {string} name
 * @property {string} full
 * @property {string} color
 * @property {number} width
 * @property {() => string} figures
 * @property {() => FlameFrame[]} children From left to right.
 */

/**
 * @typedef {object} Flame
 * @property {FlameFrame} root
 * @property {boolean} hangs
 * @property {(matches: Matcher) => Found} search
 */

/**
 * @typedef {object} Found
 * @property {number} percent Of the samples that have a match, in a frame however thin.
 * @property {(frame: FlameFrame) => boolean} has
 */

/** @typedef {{frame: FlameFrame, parent: ?FlameBox, above: FlameBox[], element: HTMLElement}} FlameBox */

/** In pixels. A thinner frame shows only after a zoom. */
const ROW_HEIGHT = 19;
const THINNEST_BOX = 1.5;
const CHARACTER_WIDTH = 6.7;

/**
 * Drops the outer scopes that do not fit, or all of C++ would read `std::…`.
 * @param {string} name
 * @param {number} room In characters.
 */
function withoutScopes(name, room) {
  const scope = /^(?:\w+|\(anonymous namespace\))::/;
  while (name.length > room && scope.test(name)) name = name.replace(scope, "");
  return name;
}

class FlameGraph {
  /**
   * @param {ColorKey} colors
   * @param {number} limit A percentage.
   * @param {...HTMLElement} moreTools
   */
  constructor(colors, limit, ...moreTools) {
    this.limit = limit;
    /** @type {Map<EventTarget | null, FlameBox>} */
    this.boxes = new Map();
    /** What the keys act on. @type {?FlameBox} */
    this.cursor = null;
    this.hangs = false;
    this.unlessDrawn = memoized();

    const hint = "Flame graph. The arrows move, Enter zooms, and Escape zooms out.";
    this.empty = make("p", { class: "empty", role: "status" });
    this.canvas = make("div", { class: "flames" });
    this.scroller = make(
      "div",
      { class: "scroller", tabindex: "0", role: "application", "aria-label": hint },
      this.empty,
      this.canvas,
    );
    this.matched = make("span", { class: "status strong", role: "status" });
    this.reset = button("Reset zoom", () => state.go({ zoom: null }));
    this.details = make("p", { class: "details", role: "status" });
    const key = colors.map(([name, color]) => make("span", { style: `--color:${color}` }, name));
    const search = searchFor("match", "Highlight", { function: null });
    const tools = make(
      "div",
      { class: "tools" },
      search,
      this.matched,
      this.reset,
      make("span", { class: "key" }, ...key),
      ...moreTools,
    );
    this.element = make("div", { class: "card flame" }, tools, this.scroller, this.details);

    this.canvas.addEventListener("pointerover", ({ target }) =>
      this.describe(this.boxes.get(target)),
    );
    this.canvas.addEventListener("click", ({ target }) => this.zoom(this.boxes.get(target)));
    this.scroller.addEventListener("keydown", (event) => this.onKey(event));
  }

  /**
   * @param {Flame} flame
   * @param {string} whyEmpty What it says if it has no samples; otherwise empty.
   */
  draw(flame, whyEmpty) {
    this.empty.textContent = whyEmpty;
    this.empty.hidden = whyEmpty === "";
    this.canvas.hidden = whyEmpty !== "";
    const [zoom, pixels] = [state.get("zoom"), this.canvas.clientWidth];
    this.unlessDrawn([flame, zoom, pixels], () => this.layOut(flame, zoom, pixels));
    const query = state.get("match");
    const found = query === "" ? null : findMatches(query, flame.search);
    for (const { frame, parent, element } of this.boxes.values()) {
      element.classList.toggle("match", parent !== null && (found?.has(frame) ?? false));
    }
    this.matched.textContent = found && `Matched: ${formatPercent(found.percent)}`;
  }

  /**
   * @param {Flame} flame
   * @param {string} zoom The keys that lead to the frame that fills the width.
   * @param {number} pixels
   */
  layOut({ root, hangs }, zoom, pixels) {
    const path = [root];
    for (const key of zoom.split(".")) {
      const next = path[path.length - 1].children().find((it) => String(it.key) === key);
      if (!next) break;
      path.push(next);
    }
    const fullWidth = path[path.length - 1].width;
    const least = Math.max(
      (fullWidth * THINNEST_BOX) / pixels,
      (root.width * this.limit) / 100,
      Number.MIN_VALUE,
    );
    const elements = document.createDocumentFragment();
    let [rows, zoomed] = [0, /** @type {?FlameBox} */ (null)];
    this.boxes.clear();
    /** @type {[frame: FlameFrame, parent: ?FlameBox, depth: number, start: number][]} */
    const pending = [[root, null, 0, 0]];
    for (const [frame, parent, depth, start] of pending) {
      const isBelow = depth < path.length - 1;
      const share = depth < path.length ? 100 : percentOf(frame.width, fullWidth);
      const style = `left:${percentOf(start, fullWidth)}%;width:${share}%;${hangs ? "top" : "bottom"}:${depth * ROW_HEIGHT}px`;
      const element = make("div", { style: `${style};--color:${frame.color}` });
      const room = ((share * pixels) / 100 - 5) / CHARACTER_WIDTH;
      if (room >= 3) element.textContent = withoutScopes(frame.name, room);
      if (isBelow) element.className = "below";
      /** @type {FlameBox} */
      const box = { frame, parent, above: [], element };
      parent?.above.push(box);
      this.boxes.set(element, box);
      elements.append(element);
      rows = depth + 1;
      if (depth === path.length - 1) zoomed = box;
      let left = start;
      for (const child of isBelow ? [path[depth + 1]] : frame.children()) {
        if (isBelow || child.width >= least) pending.push([child, box, depth + 1, left]);
        left += child.width;
      }
    }
    this.hangs = hangs;
    this.canvas.style.height = `${rows * ROW_HEIGHT}px`;
    this.canvas.classList.toggle("hanging", hangs);
    this.canvas.replaceChildren(elements);
    this.reset.hidden = path.length === 1;
    // A few of its callers stay in view.
    const hidden = Math.max(0, path.length - 4) * ROW_HEIGHT;
    this.scroller.scrollTop = hangs
      ? hidden
      : this.scroller.scrollHeight - this.scroller.clientHeight - hidden;
    this.point(zoomed);
  }

  /** @param {FlameBox | null | undefined} box */
  describe(box) {
    if (!box) return;
    const [name, figures] = [box.frame.full, box.frame.figures()];
    box.element.title = `${name} (${figures})`;
    this.details.replaceChildren(make("span", {}, name), " ", make("span", {}, figures));
  }

  /** @param {?FlameBox} box */
  point(box) {
    this.cursor?.element.classList.remove("cursor");
    this.cursor = box;
    box?.element.classList.add("cursor");
    this.describe(box);
  }

  /** @param {FlameBox | null | undefined} box */
  zoom(box) {
    if (!box) return;
    const keys = [];
    for (let at = box; at.parent; at = at.parent) keys.push(at.frame.key);
    state.go({ zoom: keys.reverse().join(".") });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const box = this.cursor;
    if (!box || event.altKey) return;
    if (event.key === "Enter") this.zoom(box);
    const siblings = box.parent?.above ?? [box];
    const widest = [...box.above].sort((a, b) => b.frame.width - a.frame.width)[0];
    const [ArrowLeft, ArrowRight] = [-1, 1].map((by) => siblings[siblings.indexOf(box) + by]);
    const [ArrowUp, ArrowDown] = this.hangs ? [box.parent, widest] : [widest, box.parent];
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    this.point({ ArrowLeft, ArrowRight, ArrowUp, ArrowDown }[event.key] ?? box);
    this.cursor?.element.scrollIntoView({ block: "nearest" });
  }
}

/**
 * For each frame, whether the search finds it. A frame is also found by the names that the table of
 * functions has for it, such as that of a compiler's clone. A link from there finds one function.
 * @param {Profile} profile
 * @param {Matcher} matches
 */
function matchingFrames({ frames, labels, functions }, matches) {
  const [which, id] = state.get("function").split(".").map(Number);
  if (id !== undefined) return frames.map((frame) => frame[1 + which] === id);
  const [isLabel, isFunction] = [labels, functions].map((it) => matchingNames(it.names, matches));
  return frames.map(
    ([label, real, source, isInlined]) =>
      isLabel[label] || isFunction[source] === true || (!isInlined && isFunction[real] === true),
  );
}

/**
 * @param {Profile} profile
 * @param {Timeline} timeline
 * @param {number} limit
 * @returns {View}
 */
function flameView(profile, timeline, limit) {
  const { names, colors } = profile.labels;
  const graph = new FlameGraph(
    profile.key,
    limit,
    switchFor("reverse", "Leaves first", { zoom: null }),
  );
  /** @type {ReturnType<typeof memoized<Flame>>} */
  const unlessGrown = memoized();

  /** @type {(samples: Samples, branch: Branch) => FlameFrame} */
  const frameOf = (samples, branch) => ({
    key: branch.key,
    name: names.shown[branch.key] ?? "all",
    full: fullName(names, branch.key) ?? "all",
    color: colors[branch.key] ?? "#d2d2d2",
    width: branch.period,
    figures: () =>
      `${formatPercent(percentOf(branch.period, samples.total))}, ${formatWeight(branch, samples.event)}`,
    children: () =>
      branch
        .children()
        .map((it) => frameOf(samples, it))
        .sort((a, b) => compareCells(a.full, b.full, true)),
  });
  return {
    name: "flame",
    title: "Flame graph",
    section: byId("profile"),
    element: graph.element,
    events: profile.events.map((it) => it.name),
    focus: () => graph.scroller.focus(),
    draw(event) {
      const [samples, hangs] = [timeline.draw(profile.events[event]), state.isOn("reverse")];
      /** @type {Flame["search"]} */
      const search = (matches) => {
        const isMatch = matchingFrames(profile, matches);
        const keys = new Set(profile.frames.filter((_, id) => isMatch[id]).map(([label]) => label));
        const percent = percentOf(samples.periodWith(isMatch), samples.total);
        return { percent, has: (frame) => keys.has(frame.key) };
      };
      graph.draw(
        unlessGrown([samples, hangs], () => ({
          root: frameOf(samples, samples.flame(hangs)),
          hangs,
          search,
        })),
        timeline.whyEmpty(samples),
      );
    },
  };
}

/**
 * @param {DiffFlame[]} diffs
 * @returns {View}
 */
function diffFlameView(diffs) {
  const graph = new FlameGraph(diffs[0].key, 0);
  /** @type {Flame[]} */
  const flames = diffs.map(({ names, parents, starts, widths, colors, figures, outline }) => {
    /** @type {FlameFrame[][]} */
    const children = parents.map(() => []);
    const frames = parents.map((_, key) => ({
      key,
      name: names.shown[key],
      full: fullName(names, key),
      color: colors[key],
      width: widths[key],
      figures: () => figures[key],
      children: () => children[key].sort((a, b) => starts[a.key] - starts[b.key]),
    }));
    for (const frame of frames.slice(1)) children[parents[frame.key]].push(frame);
    /** @type {Flame["search"]} */
    const search = (matches) => ({
      percent: percentOf(periodMatching(outline, matches), widths[0]),
      has: (frame) => matches(frame.name, frame.full),
    });
    return { root: frames[0], hangs: state.switches.reverse, search };
  });
  return {
    name: "diff-flame",
    title: "Differential flame graph",
    section: byId("diff"),
    element: graph.element,
    events: diffs.map((it) => it.event),
    focus: () => graph.scroller.focus(),
    draw: (event) => graph.draw(flames[event], ""),
  };
}
