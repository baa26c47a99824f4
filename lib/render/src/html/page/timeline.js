// A lane for each thread. What is selected here is what the other views of the samples sum.

/** The lanes that are made at a time. */
const LANES = 30;

class Timeline {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.tree = new CallTree(profile);
    /** @type {ReturnType<typeof memoized<Samples>>} */
    this.unlessSummed = memoized();
    /** @type {ReturnType<typeof memoized<void>>} */
    this.unlessDrawn = memoized();
    this.mostLanes = LANES;
    this.shownBounds = ["", ""];
    /** The hosts and recordings, in the order in which they are numbered. */
    this.origins = [...new Set(profile.threads.map((it) => it.origin))].sort();

    const hasTime = profile.stacks.slotCount > 1;
    this.bounds = ["from", "to"].map((key) => {
      const input = make("input", {
        type: "number",
        step: "any",
        "aria-label": `${key}, in seconds`,
      });
      input.addEventListener("change", () => state.go({ [key]: input.value }));
      return input;
    });
    this.status = make("span", { class: "status", role: "status" });
    this.clear = button("Clear", () => state.go(NO_SELECTION));
    const range = make("span", { class: "range" }, this.bounds[0], "to", this.bounds[1], "s");
    const keys = LAYERS.map((it) => make("span", { class: it.name }, it.title));
    this.legend = make("span", { class: "states" }, ...keys);
    const tools = make(
      "div",
      { class: "tools" },
      make("h2", {}, "Threads"),
      this.status,
      this.clear,
      hasTime && this.legend,
      hasTime && range,
    );
    this.axis = make("div", { class: "track axis" }, ...(hasTime ? this.ticks() : []));
    this.lanes = make("div", { class: "lanes" });
    const scroller = make(
      "div",
      { class: "scroller" },
      hasTime && make("div", { class: "lane" }, this.axis),
      this.lanes,
    );
    this.element = make("div", { id: "timeline", class: "card" }, tools, scroller);
    this.element.hidden = !hasTime && profile.threads.length < 2;
    if (hasTime) scroller.addEventListener("pointerdown", (event) => this.drag(event));
  }

  /** When a slot begins. @param {number} slot */
  seconds(slot) {
    const { firstSlot, slotLength } = this.profile.stacks;
    return String(((firstSlot + slot) * slotLength) / 1e9);
  }

  /** @param {number} seconds */
  slot(seconds) {
    const { firstSlot, slotLength, slotCount } = this.profile.stacks;
    return Math.max(0, Math.min(slotCount, Math.round((seconds * 1e9) / slotLength) - firstSlot));
  }

  /**
   * @param {SampledEvent} event
   * @returns {SampleFilter}
   */
  filter(event) {
    const { slotCount } = this.profile.stacks;
    const [from, to] = ["from", "to"].map((key) => parseFloat(state.get(key)));
    const isTimed = slotCount > 1 && !(Number.isNaN(from) && Number.isNaN(to));
    const threads = state
      .get("threads")
      .split(".")
      .filter((it) => /^\d+$/.test(it))
      .map(Number);
    return {
      event,
      slots: isTimed
        ? [Number.isNaN(from) ? 0 : this.slot(from), Number.isNaN(to) ? slotCount : this.slot(to)]
        : null,
      threads: threads.length > 0 ? new Set(threads) : null,
    };
  }

  /** Shows the selection, and gives its samples. @param {SampledEvent} event */
  draw(event) {
    const filter = this.filter(event);
    const key = [event, String(filter.slots), state.get("threads")];
    const samples = this.unlessSummed(key, () => new Samples(this.profile, this.tree, filter));
    this.unlessDrawn([event, this.mostLanes], () => this.drawLanes(event));
    for (const box of this.lanes.querySelectorAll("input")) {
      box.checked = filter.threads?.has(Number(box.value)) ?? false;
      box.closest(".lane")?.classList.toggle("out", filter.threads !== null && !box.checked);
    }
    this.shade(filter.slots);
    this.bounds.forEach((input, at) => {
      input.placeholder = this.seconds(at * this.profile.stacks.slotCount);
      // A bound that was not given stays empty, and what is being typed stays as it is.
      const isGiven = filter.slots !== null && state.get(["from", "to"][at]) !== "";
      const value = isGiven ? this.seconds(filter.slots?.[at] ?? 0) : "";
      if (input !== document.activeElement || value !== this.shownBounds[at]) input.value = value;
      this.shownBounds[at] = value;
    });
    const total = event.sums[REAL].reduce((sum, row) => sum + row[2], 0);
    const share = formatPercent(percentOf(samples.weight.period, total));
    const hint =
      this.profile.stacks.slotCount > 1 ? "Drag across a lane, or tick threads" : "Tick threads";
    this.status.textContent = samples.isUnfiltered
      ? `${hint}, to filter the rest`
      : `Selected: ${share}, ${formatWeight(samples.weight, event)}`;
    this.status.classList.toggle("strong", !samples.isUnfiltered);
    this.clear.hidden = samples.isUnfiltered;
    return samples;
  }

  /** Why these samples are none, or nothing if there are some. @param {Samples} samples */
  whyEmpty({ event, weight }) {
    if (weight.count !== 0 || weight.period !== 0) return "";
    const { slots, threads } = this.filter(event);
    const none = `No samples of ${event.name}`;
    if (!slots && !threads) return `${none}.`;
    const hint = "Clear the selection to see all samples.";
    if (!slots) return `${none} in the ticked threads. ${hint}`;
    const { slotCount, slotLength } = this.profile.stacks;
    const [from, to] = ["from", "to"].map((key) => parseFloat(state.get(key)));
    const [first, last] = [0, slotCount].map((slot) => Number(this.seconds(slot)));
    if (from >= to) return `The range is empty: ${to} s is not after ${from} s. ${hint}`;
    if (from >= last || to <= first)
      return `The range is outside the samples, which run from ${first} to ${last} s. ${hint}`;
    if (slots[0] === slots[1])
      return `The range is empty: times are rounded to ${slotLength / 1e9} s. ${hint}`;
    const range = `from ${this.seconds(slots[0])} to ${this.seconds(slots[1])} s`;
    return `${none} ${range}${threads ? " in the ticked threads" : ""}. ${hint}`;
  }

  /** @param {?[number, number]} slots */
  shade(slots) {
    const { slotCount } = this.profile.stacks;
    this.element.classList.toggle("timed", slots !== null);
    this.element.style.setProperty("--from", `${percentOf(slots?.[0] ?? 0, slotCount)}%`);
    this.element.style.setProperty("--to", `${percentOf(slots?.[1] ?? slotCount, slotCount)}%`);
  }

  /** @param {SampledEvent} event */
  drawLanes(event) {
    const { events, threads, counts, periods, slotCount } = this.profile.stacks;
    const [sums, sampled] = [0, 0].map(() => new Float64Array(this.profile.threads.length));
    for (let bucket = 0; bucket < events.length; bucket++) {
      if (events[bucket] !== event.id) continue;
      sums[threads[bucket]] += periods[bucket];
      sampled[threads[bucket]] += counts[bucket];
    }
    const totals = new Map(
      [...sums.entries()].filter(([id, sum]) => sum !== 0 || sampled[id] !== 0),
    );
    const heaviest = [...totals].sort((a, b) => b[1] - a[1]);
    const total = sums.reduce((a, b) => a + b, 0);

    const shown = heaviest.slice(0, this.mostLanes).map(([id]) => id);
    const samples = sampled.reduce((a, b) => a + b, 0);
    const charts = laneCharts(this.profile, event, shown, samples);

    const lane = (/** @type {[number, number]} */ [id, depth]) => {
      const share = percentOf(totals.get(id) ?? 0, total);
      return make(
        "div",
        { class: "lane", style: `--depth:${depth}` },
        this.label(id),
        bar(formatPercent(share), share),
        slotCount > 1 && make("div", { class: "track" }, charts.get(id) ?? ""),
      );
    };
    const ordered = inTreeOrder(this.profile.threads, shown);
    /** @type {HTMLElement[]} */
    const lanes = this.origins.flatMap((origin, at) => {
      const own = ordered.filter(([id]) => this.profile.threads[id].origin === origin).map(lane);
      if (own.length === 0 || this.origins.length === 1) return own;
      return [make("p", { class: "origin" }, `#${at + 1} Recording${origin}`), ...own];
    });
    this.legend.hidden = !event.hasWaits;
    const more = button(`Show more of ${counted(totals.size - shown.length, "other thread")}`, () => {
      this.mostLanes *= 3;
      state.announce();
    });
    const timeAt = (/** @type {number} */ part) => `${this.seconds(Math.round(part * slotCount))} s`;
    if (event.live.length > 0 && slotCount > 1) lanes.unshift(liveLane(event, timeAt));
    this.lanes.replaceChildren(...lanes, ...(totals.size > shown.length ? [more] : []));
  }

  /** @param {number} id */
  label(id) {
    const { comm, origin, pid, tid, cmdline } = this.profile.threads[id];
    const name = comm + origin;
    const box = make("input", { type: "checkbox", value: String(id) });
    box.addEventListener("change", () => {
      const others = state
        .get("threads")
        .split(".")
        .filter((it) => it !== "" && it !== box.value);
      state.go({ threads: [...others, ...(box.checked ? [box.value] : [])].join(".") });
    });
    const title = [name, pid !== null && `process ${pid}`, tid !== null && `thread ${tid}`, cmdline]
      .filter(Boolean)
      .join(", ");
    return make(
      "label",
      { title },
      box,
      make("span", {}, comm),
      this.origins.length > 1 && make("small", {}, `#${this.origins.indexOf(origin) + 1}`),
      make("small", {}, String(tid ?? pid ?? "")),
    );
  }

  ticks() {
    const { firstSlot, slotCount } = this.profile.stacks;
    const power = 10 ** Math.floor(Math.log10(Math.max(1, slotCount / 8)));
    const gap = power * ([1, 2, 5].find((it) => it * power * 8 >= slotCount) ?? 10);
    const ticks = [];
    for (
      let slot = Math.ceil(firstSlot / gap) * gap - firstSlot;
      slot < slotCount * 0.95;
      slot += gap
    ) {
      ticks.push(
        make("span", { style: `left:${percentOf(slot, slotCount)}%` }, `${this.seconds(slot)} s`),
      );
    }
    return ticks;
  }

  /** Selects from here to where the pointer is let go. A click selects all time. @param {PointerEvent} start */
  drag(start) {
    const track = /** @type {Element} */ (start.target).closest(".track");
    if (!track || start.button !== 0) return;
    start.preventDefault();
    const { left, width } = track.getBoundingClientRect();
    const slotAt = (/** @type {number} */ x) =>
      Math.round(Math.max(0, Math.min(1, (x - left) / width)) * this.profile.stacks.slotCount);
    /** @type {(end: PointerEvent) => ?[number, number]} */
    const slots = ({ clientX }) => {
      const [from, to] = [Math.min, Math.max].map((pick) => slotAt(pick(start.clientX, clientX)));
      return Math.abs(clientX - start.clientX) < 3 || from === to ? null : [from, to];
    };
    const dragging = new AbortController();
    const finish = (/** @type {PointerEvent} */ end) => {
      dragging.abort();
      if (end.type === "pointercancel") return state.announce();
      const [from = null, to = null] = slots(end)?.map((slot) => this.seconds(slot)) ?? [];
      state.go({ from, to });
    };
    const { signal } = dragging;
    addEventListener("pointermove", (event) => this.shade(slots(event)), { signal });
    addEventListener("pointerup", finish, { signal });
    addEventListener("pointercancel", finish, { signal });
  }
}
