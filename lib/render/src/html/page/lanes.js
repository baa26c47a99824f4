// What the timeline's lanes show, and in which order.

/** The bars of a lane at most. */
const BARS = 300;

/** What a bar is made of, from the bottom up. */
const LAYERS = [
  { name: "running", title: "Running" },
  { name: "runnable", title: "Waiting for a CPU" },
  { name: "blocked", title: "Blocked" },
];

/** @param {string} state */
function layerOf(state) {
  if (state === "running") return 0;
  return state === "preempted" || state === "runnable" ? 1 : 2;
}

/**
 * A chart for each of these threads, all on one scale.
 * @param {Profile} profile
 * @param {SampledEvent} event
 * @param {number[]} ids
 * @param {number} samples Those of the event.
 */
function laneCharts({ stacks, states }, event, ids, samples) {
  const { events, threads, slots, activities, periods, slotCount, slotLength } = stacks;
  // Each bar has whole slots and several samples. Otherwise its height would only show rounding.
  const wanted = event.hasWaits ? BARS : Math.max(30, Math.min(BARS, samples / 20));
  const barSlots = Math.max(1, Math.ceil(slotCount / wanted));
  const barCount = Math.ceil(slotCount / barSlots);
  const layers = event.hasWaits ? LAYERS : LAYERS.slice(0, 1);
  const lanes = new Map(ids.map((id) => [id, layers.map(() => new Float64Array(barCount))]));
  const layerOfState = states.names.map(layerOf);
  for (let bucket = 0; bucket < events.length; bucket++) {
    const lane = events[bucket] === event.id && lanes.get(threads[bucket]);
    if (!lane || slots[bucket] < 0) continue;
    const heights = lane[event.hasWaits ? layerOfState[activities[bucket] >> 1] : 0];
    const first = Math.floor(slots[bucket] / barSlots);
    if (!isWait(stacks, bucket)) {
      heights[first] += periods[bucket];
      continue;
    }
    for (let at = first; at < barCount; at++) {
      const part = periodWithin(stacks, bucket, at * barSlots, (at + 1) * barSlots);
      if (part === 0) break;
      heights[at] += part;
    }
  }
  // A thread cannot have more time than a bar is long, so that is a full bar.
  const highest = event.hasWaits
    ? barSlots * slotLength
    : [...lanes.values()].reduce((most, [lane]) => Math.max(most, ...lane), 1);
  const width = slotCount / barSlots;
  return new Map([...lanes].map(([id, lane]) => [id, barChart(lane, highest, width)]));
}

/**
 * What was allocated and not yet freed, over all threads. The `inuse_` events have only the blocks
 * that were never freed. Pointing at the chart gives the amount at that time.
 * @param {SampledEvent} event
 * @param {(part: number) => string} timeAt Formats the time at this part of the timeline.
 */
function liveLane({ name, live, format }, timeAt) {
  const peak = Math.max(...live);
  const unit = name.endsWith("_objects") ? "objects" : "bytes";
  const title = name.startsWith("inuse_") ? `Never freed ${unit}` : `Live ${unit}`;
  const amount = (/** @type {number} */ it) =>
    format === "number" ? grouped(it) : formatPeriod(it, format);
  const [when, figure] = [make("small"), make("b")];
  const show = (at = -1) => {
    when.textContent = at < 0 ? "peak" : `at ${timeAt(at / live.length)}`;
    figure.textContent = amount(at < 0 ? peak : live[at]);
  };
  const chart = barChart([Float64Array.from(live)], Math.max(peak, 1), live.length);
  const track = make("div", { class: "track" }, chart);
  track.addEventListener("pointermove", ({ clientX }) => {
    const { left, width } = track.getBoundingClientRect();
    show(Math.min(live.length - 1, Math.floor(((clientX - left) / width) * live.length)));
  });
  track.addEventListener("pointerleave", () => show());
  show();
  const label = make("span", { title: `${title}, of all threads` }, title, " ", when);
  return make("div", { class: "lane heap" }, label, figure, track);
}

/**
 * @param {Float64Array[]} layers The heights of each.
 * @param {number} highest
 * @param {number} width In bars. The last may be narrower than the others, and is scaled up.
 */
function barChart(layers, highest, width) {
  const element = (/** @type {string} */ tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [chart, below] = [element("svg"), new Float64Array(layers[0].length)];
  chart.setAttribute("viewBox", `0 0 ${Math.max(width, 1)} 1`);
  chart.setAttribute("preserveAspectRatio", "none");
  layers.forEach((heights, layer) => {
    const tops = Array.from(heights, (height, at) => {
      below[at] += height;
      const share = below[at] / Math.min(1, width - at) / highest;
      return `V${(below[at] > 0 ? 0.94 * (1 - Math.min(1, share)) : 1).toFixed(3)}h1`;
    });
    const path = element("path");
    path.setAttribute("class", LAYERS[layer].name);
    path.setAttribute("d", `M0 1${tops.join("")}V1z`);
    chart.prepend(path);
  });
  return chart;
}

/**
 * These threads with their depths. A process's threads stand together, before its children. Siblings
 * keep the order in which their first threads are given.
 * @param {Thread[]} threads
 * @param {number[]} ids
 */
function inTreeOrder(threads, ids) {
  /** @typedef {{parent: string, ids: number[], children: Process[], isPlaced: boolean}} Process */
  /** @type {Map<string, Process>} */
  const processes = new Map();
  const keys = threads.map(({ origin, pid, ppid }, id) => {
    const key = pid === null ? `${id}` : `${pid} ${origin}`;
    processes.set(key, { parent: `${ppid} ${origin}`, ids: [], children: [], isPlaced: false });
    return key;
  });
  /** @type {Process[]} */
  const roots = [];
  for (const id of ids) {
    let process = processes.get(keys[id]);
    process?.ids.push(id);
    /** @type {Set<Process>} */
    const path = new Set();
    while (process && !process.isPlaced) {
      path.add(process);
      process.isPlaced = true;
      const found = processes.get(process.parent);
      // An id that was used again can make a process its own ancestor.
      const parent = found && !path.has(found) ? found : undefined;
      (parent?.children ?? roots).push(process);
      process = parent;
    }
  }
  /** @type {(process: Process, depth: number) => [id: number, depth: number][]} */
  const lanes = ({ ids: own, children }, depth) => {
    const isMain = (/** @type {number} */ id) => Number(threads[id].tid === threads[id].pid);
    own.sort((a, b) => isMain(b) - isMain(a));
    return [
      ...own.map((id, at) => /** @type {[number, number]} */ ([id, depth + (at > 0 ? 0.5 : 0)])),
      ...children.flatMap((child) => lanes(child, depth + Math.min(1, own.length))),
    ];
  };
  return roots.flatMap((root) => lanes(root, 0));
}
