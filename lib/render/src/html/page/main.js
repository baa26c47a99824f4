// Makes the views that the data allows, and shows the one that the URL names.

/**
 * @param {Data} data
 * @returns {View[]}
 */
function makeViews({ profile, report, diff, diffFlames, percentLimit, switches }) {
  const views = [];
  if (diff?.events.length) views.push(tableView(diff, "diff", "Difference", percentLimit));
  if (diffFlames.length > 0) views.push(diffFlameView(diffFlames));
  if (report?.events.length) views.push(tableView(report, "report", "Report", percentLimit));
  if (profile?.events.length) {
    const timeline = new Timeline(profile);
    byId("profile").append(timeline.element);
    if (profile.hasStacks && profile.states.names.some((it) => it !== "[unknown]"))
      views.push(waitsView(profile, timeline));
    views.push(
      functionsView(profile, timeline, percentLimit),
      flameView(profile, timeline, percentLimit),
    );
  }
  if (document.getElementById("f0")) views.push(codeView(switches.source));
  for (const view of views) view.section.append(view.element);
  return views;
}

/** The scheme is in the URL, so that a link has it, but Back does not undo the reader's choice. */
function themeButton() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (state.get("theme") || (prefersDark.matches ? "dark" : "")) === "dark";
  let chosen = state.get("theme");
  const element = button("", () => {
    chosen = isDark() ? "light" : "dark";
    state.adjust({ theme: chosen });
  });
  const update = () => {
    if (chosen && chosen !== state.get("theme"))
      history.replaceState(history.state, "", state.link({ theme: chosen }));
    document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
    element.textContent = isDark() ? "Light" : "Dark";
  };
  state.watchers.push(update);
  prefersDark.addEventListener("change", update);
  return element;
}

const NO_SELECTION = { from: null, to: null, threads: null };

function hasSelection() {
  return Object.keys(NO_SELECTION).some((key) => state.get(key) !== "");
}

/** Listings, reports and diffs have neither times nor threads to select by. */
function selectionNote() {
  return make(
    "p",
    { id: "unselected", class: "note", role: "status" },
    "This view shows the whole recording. The selection on the timeline does not apply to it. ",
    button("Clear the selection", () => state.go(NO_SELECTION)),
  );
}

/** @param {View[]} views */
function showViews(views) {
  const tabs = views.map((view) => stateLink({ view: view.name }, view.title));
  const events = make("select", { "aria-label": "Event" });
  events.hidden = true;
  events.addEventListener("change", () => state.go({ event: events.value }));
  byId("top").append(make("nav", { "aria-label": "Views" }, ...tabs), events, themeButton());
  if (views.length === 0) return;
  const current = () => views.find((it) => it.name === state.get("view")) ?? views[0];
  const [unlessListed, note] = [memoized(), selectionNote()];

  let shown = current();
  state.watchers.push(() => {
    const view = current();
    // The focus would be lost with the view that is hidden, and the keys would do nothing.
    const takesFocus = view !== shown && shown.element.contains(document.activeElement);
    shown = view;
    views.forEach(({ name, section, element }, at) => {
      tabs[at].setAttribute("aria-current", String(views[at] === view));
      element.hidden = views[at] !== view && name !== "code";
      if (section === view.section) section.removeAttribute("hidden");
      else section.setAttribute("hidden", name === "code" ? "until-found" : "");
    });
    const event = Math.max(0, view.events.indexOf(state.get("event")));
    unlessListed([view], () =>
      events.replaceChildren(...view.events.map((it) => new Option(it, it))),
    );
    events.selectedIndex = event;
    events.hidden = view.events.length < 2;
    for (const facts of view.section.querySelectorAll("[data-event]")) {
      facts.toggleAttribute("hidden", facts.getAttribute("data-event") !== view.events[event]);
    }
    if (view.section.id !== "profile" && hasSelection()) view.section.prepend(note);
    else note.remove();
    view.draw(event);
    if (takesFocus) view.focus();
  });

  addEventListener("keydown", (event) => {
    const isTyping = /** @type {Element} */ (event.target).matches(
      "input:not([type=checkbox]), select",
    );
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/") {
      event.preventDefault();
      /** @type {?HTMLInputElement} */ (current().element.querySelector("[type=search]"))?.select();
    } else if (/^[1-9]$/.test(event.key)) {
      tabs[Number(event.key) - 1]?.click();
    } else if (event.key.startsWith("Arrow") && !document.activeElement?.closest("main")) {
      event.preventDefault();
      current().focus();
    } else if (event.key === "Escape") {
      const isZoomed = current().name.endsWith("flame") && state.get("zoom") !== "";
      if (isZoomed) state.go({ zoom: null });
      else if (hasSelection()) state.go(NO_SELECTION);
    }
  });
}

async function start() {
  const root = document.documentElement;
  try {
    const data = await readData();
    state.switches = data.switches;
    showViews(makeViews(data));
  } catch (error) {
    byId("top").after(
      make(
        "p",
        { class: "note" },
        `This page is damaged, or the browser is too old for it: ${error}`,
      ),
    );
    throw error;
  } finally {
    root.classList.remove("loading");
  }
  for (const type of ["popstate", "resize"]) addEventListener(type, () => state.announce());
  state.announce();
  root.dataset.ready = String(Math.round(performance.now()));
}

start();
