// Waits and running time, by the program's function and the thread's state.

/**
 * @param {Profile} profile
 * @param {Timeline} timeline
 * @returns {View}
 */
function waitsView(profile, timeline) {
  const { functions, names } = profile.states;
  const events = profile.events.filter((it) => it.hasWaits);
  const grid = new Grid(
    [
      { title: "Overhead", kind: "share" },
      { title: "Time", kind: "amount" },
      { title: "Function", kind: "function" },
      { title: "State", kind: "text" },
    ],
    null,
    "overhead",
  );

  /**
   * @param {Samples} samples
   * @returns {Row[]}
   */
  const tabulate = ({ periods, total, event }) => {
    const sums = new Float64Array(names.length);
    profile.stacks.activities.forEach((activity, bucket) => {
      sums[activity >> 1] += periods[bucket + 1] - periods[bucket];
    });
    const heaviest = [...sums.entries()].filter((it) => it[1] > 0).sort((a, b) => b[1] - a[1]);
    return heaviest.map(([id, period]) => {
      const values = [percentOf(period, total), period, functions.shown[id], names[id]];
      const figures = [formatPercent(percentOf(period, total)), formatPeriod(period, event.format)];
      const text = (/** @type {number} */ at) => figures[at] ?? String(values[at]);
      const full = (/** @type {number} */ at) => (at === 2 ? fullName(functions, id) : text(at));
      return { id, values, text, full, listing: -1 };
    });
  };
  /** @type {ReturnType<typeof memoized<Row[]>>} */
  const unlessTabulated = memoized();
  const tools = make("div", { class: "tools" }, grid.search, grid.status);

  return {
    name: "waits",
    title: "Waits",
    section: byId("profile"),
    element: make("div", { class: "card" }, tools, grid.element),
    events: events.map((it) => it.name),
    focus: () => grid.focus(),
    draw(event) {
      const samples = timeline.draw(events[event]);
      const rows = unlessTabulated([samples], () => tabulate(samples));
      grid.draw(rows, timeline.whyEmpty(samples));
    },
  };
}
