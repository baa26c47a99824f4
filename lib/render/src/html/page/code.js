// The switches and links of the listings, whose markup prender wrote.

/** About what the index has room for. */
const INDEX_CHARACTERS = 34;

/**
 * @param {boolean} hasSource
 * @returns {View}
 */
function codeView(hasSource) {
  const [section, index, listings] = ["code", "index", "listings"].map(byId);
  const element = /** @type {HTMLElement} */ (index.parentElement);
  const switches = [
    hasSource && switchFor("source", "Source"),
    switchFor("raw", "Raw text"),
    switchFor("cold", "Cold blocks"),
  ];
  const hint = make(
    "span",
    { class: "status" },
    "Figures are of the function. The browser's search finds lines.",
  );
  const card = make("div", { class: "card" }, make("div", { class: "tools" }, hint, ...switches));
  listings.replaceWith(card);
  card.append(listings);
  listings.className = "scroller";
  listings.tabIndex = 0;
  addLineKeys(listings);
  addIndexKeys(index);
  index.prepend(make("div", { class: "tools" }, searchFor("index", "Filter")));
  for (const name of index.querySelectorAll("span")) {
    name.dataset.shown = name.textContent ?? "";
    name.title ||= name.dataset.shown;
    name.textContent = withoutScopes(name.dataset.shown, INDEX_CHARACTERS);
  }
  const [unlessFiltered, unlessFolded, unlessShown] = [memoized(), memoized(), memoized()];
  // The same link may be followed twice in a row.
  let jumps = 0;
  addEventListener(
    "click",
    ({ target }) => /** @type {Element} */ (target).closest("a.listing") && jumps++,
    { capture: true },
  );

  // The browser's search reaches this view while another one is shown.
  section.addEventListener("beforematch", () => state.go({ view: "code", at: null }));
  section.addEventListener("click", (event) => {
    const target = /** @type {Element} */ (event.target).closest("a")?.getAttribute("href");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.replaceState({ scroll: listings.scrollTop }, "");
    jumps++;
    state.go({ at: target.slice(1) });
  });

  /** @param {string} id */
  const show = (id) => {
    const found = /^f[\d-]+$/.test(id) ? document.getElementById(id) : null;
    const line = found?.closest("p");
    listings.querySelector(".here")?.classList.remove("here");
    index.querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (!found) return;
    index.querySelector(`[href="#${id}"]`)?.setAttribute("aria-current", "true");
    line?.closest("details")?.setAttribute("open", "");
    const target = line ?? found;
    pointAtLine(target);
    target.scrollIntoView({ block: line ? "center" : "start" });
  };

  return {
    name: "code",
    title: "Code",
    section,
    element,
    events: [],
    focus() {
      if (listings.contains(document.activeElement)) return;
      const line = /** @type {?HTMLElement} */ (listings.querySelector(".here"));
      (line ?? listings).focus({ preventScroll: true });
    },
    draw() {
      listings.classList.toggle("raw", state.isOn("raw"));
      listings.classList.toggle("bare", !state.isOn("source"));
      unlessFolded([state.isOn("cold")], () => {
        const isOn = state.isOn("cold");
        for (const fold of listings.querySelectorAll(".body details"))
          fold.toggleAttribute("open", isOn);
      });
      unlessFiltered([state.get("index")], () => {
        findMatches(state.get("index"), (matches) => {
          for (const entry of index.querySelectorAll("a")) {
            const name = entry.querySelector("span");
            const parts = [name?.dataset.shown, name?.title, entry.lastChild?.textContent];
            entry.hidden = !matches(...parts.map((part) => part ?? ""));
          }
        });
      });
      unlessShown([state.get("at"), jumps], () => {
        show(state.get("at"));
        // Back returns to where the jump was made from.
        if (history.state?.scroll !== undefined) listings.scrollTop = history.state.scroll;
      });
    },
  };
}
