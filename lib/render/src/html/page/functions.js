// The table of functions, beside the callers and callees of the chosen one.

/** The branches of one level that show at first, and the levels of a main chain that are open. */
const FIRST_BRANCHES = 12;
const OPEN_LEVELS = 3;

/**
 * @param {Profile} profile
 * @param {Timeline} timeline
 * @param {number} limit A percentage.
 * @returns {View}
 */
function functionsView(profile, timeline, limit) {
  const { names, objects, listings } = profile.functions;
  /** @type {Table["columns"]} */
  const columns = [
    { title: "Self", kind: "share" },
    { title: "Children", kind: "share" },
    { title: "Samples", kind: "amount" },
    { title: "Function", kind: "function" },
    { title: "Object", kind: "text" },
  ];
  const shown = profile.hasStacks ? [0, 1, 2, 3, 4] : [0, 2, 3, 4];
  const grid = new Grid(
    shown.map((at) => columns[at]),
    (id) => state.adjust({ fn: String(id) }),
    "self",
  );
  const hasInlined = profile.frames.some(([, real, source]) => real !== source);
  const apart = hasInlined && switchFor("inlined", "Inlined functions apart");
  const tools = make("div", { class: "tools" }, grid.search, grid.status, apart);
  const calls = make("aside", { id: "calls", class: "card", "aria-label": "Callers and callees" });
  const table = make("div", { class: "card" }, tools, grid.element);

  /**
   * @param {Samples} samples
   * @param {number} which
   */
  const tabulate = (samples, which) => {
    const share = (/** @type {number} */ period) => percentOf(period, samples.total);
    const sums = samples.functions(which).filter((row) => limit === 0 || share(row[4]) >= limit);
    sums.sort(
      (a, b) =>
        b[2] - a[2] || b[4] - a[4] || compareCells(names.shown[a[0]], names.shown[b[0]], true),
    );
    /** @type {Row[]} */
    const rows = sums.map(([id, count, period, , allPeriod]) => {
      const all = [
        share(period),
        share(allPeriod),
        count,
        names.shown[id],
        profile.objects[objects[id]],
      ];
      const text = (/** @type {number} */ at) =>
        shown[at] < 2 ? formatPercent(Number(all[shown[at]])) : String(all[shown[at]]);
      const full = (/** @type {number} */ at) => (shown[at] === 3 ? fullName(names, id) : text(at));
      return { id, values: shown.map((at) => all[at]), text, full, listing: listings[id] };
    });
    return { sums, rows };
  };
  /** @type {ReturnType<typeof memoized<ReturnType<typeof tabulate>>>} */
  const unlessTabulated = memoized();
  const unlessDescribed = memoized();

  return {
    name: "functions",
    title: "Functions",
    section: byId("profile"),
    element: make("div", { class: "panes" }, table, profile.hasStacks && calls),
    events: profile.events.map((it) => it.name),
    focus: () => grid.focus(),
    draw(event) {
      const [samples, which] = [
        timeline.draw(profile.events[event]),
        state.isOn("inlined") ? SOURCE : REAL,
      ];
      const { sums, rows } = unlessTabulated([samples, which], () => tabulate(samples, which));
      grid.draw(rows, timeline.whyEmpty(samples) || belowLimit(limit));
      if (!profile.hasStacks) return;
      const asked = parseInt(state.get("fn"));
      const id = asked in objects ? asked : (grid.rows[0]?.id ?? -1);
      grid.mark(id);
      unlessDescribed([samples, which, id], () => {
        const hadFocus = calls.contains(document.activeElement);
        const row =
          sums.find((it) => it[0] === id) ?? samples.functions(which).find((it) => it[0] === id);
        const parts =
          id < 0 ? [] : describeFunction(samples, row ?? [id, 0, 0, 0, 0], which, limit);
        calls.replaceChildren(...parts);
        calls.hidden = id < 0;
        if (hadFocus) calls.querySelector("h2")?.focus();
      });
    },
  };
}

/**
 * @param {Samples} samples
 * @param {Sums} sums
 * @param {number} which
 * @param {number} limit
 */
function describeFunction(samples, [id, count, period, allCount, allPeriod], which, limit) {
  const { functions, objects } = samples.profile;
  const name = fullName(functions.names, id);
  /** @type {(title: string, weight: Weight) => HTMLElement[]} */
  const figure = (title, weight) => [
    make("dt", {}, title),
    make("dd", {}, formatPercent(percentOf(weight.period, samples.total))),
    make("dd", {}, formatWeight(weight, samples.event)),
  ];
  const inFlames = { view: "flame", match: functions.names.shown[id], function: `${which}.${id}` };
  const head = make(
    "header",
    {},
    make("h2", { tabindex: "-1" }, functions.names.shown[id]),
    functions.names.full[id] !== "" && make("code", {}, name),
    make(
      "p",
      {},
      make("span", {}, objects[functions.objects[id]]),
      functions.listings[id] >= 0 && listingLink(functions.listings[id], "Code"),
      name !== "[unknown]" && stateLink(inFlames, "In the flame graph"),
    ),
    make(
      "dl",
      {},
      ...figure("Self", { count, period }),
      ...figure("Children", { count: allCount, period: allPeriod }),
    ),
  );
  const trees = Object.entries(samples.calls(id, which)).map(([way, root]) => {
    const branches = callBranches(samples, root, limit, OPEN_LEVELS);
    const none = branches.length === 0 && make("p", {}, "None");
    return make("div", { id: way, class: "tree" }, make("h3", {}, way), ...branches, none);
  });
  return [head, make("div", { class: "scroller" }, ...trees)];
}

/**
 * A line for each branch of this one, heaviest first. Its own are made when it is opened.
 * @param {Samples} samples
 * @param {Branch} parent
 * @param {number} limit
 * @param {number} openLevels
 * @returns {HTMLElement[]}
 */
function callBranches(samples, parent, limit, openLevels) {
  const { functions, labels, objects } = samples.profile;
  const share = (/** @type {Branch} */ it) => percentOf(it.period, samples.total);
  const kept = (/** @type {Branch} */ it) =>
    it.children().filter((child) => limit === 0 || share(child) >= limit);

  const line = (/** @type {Branch} */ branch) => {
    const { key } = branch;
    const isCode = key >= 0;
    const name = isCode
      ? stateLink({ fn: String(key) }, functions.names.shown[key])
      : make("span", {}, labels.names.shown[-1 - key]);
    if (isCode)
      name.title = `${fullName(functions.names, key)} in ${objects[functions.objects[key]]}`;
    const figure = bar(formatPercent(share(branch)), share(branch));
    figure.title = formatWeight(branch, samples.event);
    if (kept(branch).length === 0) return make("div", { class: "call" }, figure, name);
    const details = make("details", {}, make("summary", { class: "call" }, figure, name));
    const fill = (/** @type {number} */ levels) => {
      if (details.children.length === 1)
        details.append(make("div", {}, ...callBranches(samples, branch, limit, levels)));
    };
    details.addEventListener("toggle", () => fill(OPEN_LEVELS));
    if (openLevels > 0 && branch.period > 0.8 * parent.period) {
      fill(openLevels - 1);
      details.open = true;
    }
    return details;
  };

  /** @type {(branches: Branch[], count: number) => HTMLElement[]} */
  const some = (branches, count) => {
    if (branches.length <= count + 1) return branches.map(line);
    const more = button(`${grouped(branches.length - count)} more`, () => {
      const lines = some(branches.slice(count), count * 4);
      more.replaceWith(...lines);
      lines[0].querySelector("a")?.focus();
    });
    return [...branches.slice(0, count).map(line), more];
  };
  return some(
    kept(parent).sort((a, b) => b.period - a.period),
    FIRST_BRANCHES,
  );
}
