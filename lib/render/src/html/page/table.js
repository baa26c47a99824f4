// A table that can be sorted and searched, and the views of a report and a diff.

/**
 * @typedef {object} Row
 * @property {number} id
 * @property {(number | string)[]} values What it is sorted by.
 * @property {(column: number) => string} text
 * @property {(column: number) => string} full With what was left out of a name.
 * @property {number} listing -1 for none.
 */

/** More rows than this are made only when they are asked for. */
const PAGE_ROWS = 100;

class Grid {
  /**
   * @param {Table["columns"]} columns
   * @param {?(id: number) => void} choose Called when a row is clicked, or reached with the keys.
   * @param {string} usualOrder The column that the rows come sorted by, if any.
   */
  constructor(columns, choose, usualOrder) {
    this.columns = columns;
    this.choose = choose;
    this.usualOrder = usualOrder;
    /** Those that match, in their order. @type {Row[]} */
    this.rows = [];
    this.chosen = -1;
    /** The change that fills a bar. */
    this.greatestChange = 1;
    /** @type {ReturnType<typeof memoized<void>>} */
    this.unlessDrawn = memoized();

    this.heads = columns.map(({ title, kind }, column) => {
      const sort = () => {
        const [sorted, isRising] = this.order();
        const rises = sorted === column ? !isRising : kind === "text" || kind === "function";
        state.adjust({ sort: title.toLowerCase(), order: rises ? "up" : "down" });
      };
      return make("th", { class: kind, scope: "col" }, button(title, sort));
    });
    this.body = make("tbody");
    this.more = button("", () => this.showUpTo(this.body.rows.length * 3));
    this.status = make("span", { class: "status", role: "status" });
    this.search = searchFor("q", "Search");
    const table = make("table", {}, make("thead", {}, make("tr", {}, ...this.heads)), this.body);
    this.empty = make("p", { class: "empty", role: "status" });
    this.element = make("div", { class: "scroller grid" }, table, this.empty, this.more);
    const names = columns.filter((it) => it.kind === "function").length;
    // In a narrow pane, names have lines of their own, above these columns.
    const tracks = columns.flatMap(({ kind }) => {
      if (kind === "text") return names === 0 ? [] : ["minmax(64px, 1fr)"];
      return kind === "function" ? [] : ["max-content"];
    });
    if (!tracks.some((it) => it.endsWith("fr)"))) tracks.push("1fr");
    table.style.setProperty("--tracks", tracks.join(" "));
    if (names !== 1) this.element.classList.add(names === 0 ? "nameless" : "paired");
    this.body.addEventListener("keydown", (event) => this.onKey(event));
    this.body.addEventListener("click", ({ target }) => {
      const line = /** @type {Element} */ (target).closest("tr");
      if (line) this.moveTo(line.sectionRowIndex);
    });
    this.search.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown" && event.key !== "Enter") return;
      event.preventDefault();
      this.moveTo(0);
    });
  }

  /** @returns {[column: number, isRising: boolean]} */
  order() {
    const find = (/** @type {string} */ name) =>
      this.columns.findIndex((it) => it.title.toLowerCase() === name);
    const asked = find(state.get("sort"));
    return asked < 0 ? [find(this.usualOrder), false] : [asked, state.get("order") === "up"];
  }

  /**
   * @param {Row[]} all
   * @param {string} whyEmpty What it says if there are none.
   */
  draw(all, whyEmpty) {
    const [query, [column, isRising]] = [state.get("q"), this.order()];
    this.empty.textContent = all.length === 0 ? whyEmpty : `No row matches “${query}”.`;
    this.unlessDrawn([all, query, column, isRising], () => {
      const searched = this.columns.flatMap(({ kind }, at) =>
        ["share", "change", "amount", "period"].includes(kind) ? [] : [at],
      );
      this.rows = findMatches(query, (matches) =>
        all.filter((row) => !query || searched.some((at) => matches(row.text(at), row.full(at)))),
      );
      if (column >= 0)
        this.rows.sort((a, b) => compareCells(a.values[column], b.values[column], isRising));
      this.heads.forEach((head, at) => {
        head.setAttribute(
          "aria-sort",
          at !== column ? "none" : isRising ? "ascending" : "descending",
        );
      });
      const change = this.columns.findIndex((it) => it.kind === "change");
      this.greatestChange = all.reduce(
        (most, row) => Math.max(most, Math.abs(Number(row.values[change])) || 0),
        1,
      );
      const count = counted(all.length, "row");
      this.status.textContent = query ? `${grouped(this.rows.length)} of ${count}` : count;
      this.empty.hidden = this.rows.length > 0;
      this.body.replaceChildren();
      this.showUpTo(PAGE_ROWS);
      this.element.scrollTop = 0;
    });
  }

  /** @param {number} count */
  showUpTo(count) {
    for (const row of this.rows.slice(this.body.rows.length, count)) {
      const cells = this.columns.map((_, column) => this.cell(row, column));
      this.body.append(make("tr", { tabindex: "-1" }, ...cells));
    }
    const left = this.rows.length - this.body.rows.length;
    this.more.hidden = left === 0;
    this.more.textContent = `Show more of the other ${grouped(left)}`;
    this.mark(this.chosen);
  }

  /**
   * @param {Row} row
   * @param {number} column
   */
  cell(row, column) {
    const [{ kind }, text, value] = [
      this.columns[column],
      row.text(column),
      Number(row.values[column]),
    ];
    const cell = make("td", { class: kind });
    if (kind === "share") {
      cell.append(bar(text, value));
    } else if (kind === "change") {
      cell.append(bar(text, percentOf(value, this.greatestChange)));
      if (value) cell.classList.add(value > 0 ? "grew" : "shrank");
    } else if (kind === "amount" || kind === "period" || kind === "number") {
      cell.append(kind !== "number" && /^-?\d+$/.test(text) ? grouped(text) : text);
    } else {
      cell.title = row.full(column);
      const isLinked = kind === "function" && row.listing >= 0;
      cell.append(
        make("div", {}, make("span", {}, text), isLinked && listingLink(row.listing, "code")),
      );
      for (const link of cell.querySelectorAll("a")) link.tabIndex = -1;
    }
    return cell;
  }

  /** Shows which row is chosen. Tab reaches that one alone, and the arrows the others. @param {number} id */
  mark(id) {
    const lines = [...this.body.rows];
    const index = lines.findIndex((_, at) => this.rows[at].id === id);
    lines.forEach((line, at) => {
      line.setAttribute("aria-current", String(at === index));
      line.tabIndex = at === Math.max(index, 0) ? 0 : -1;
    });
    if (id !== this.chosen) lines[index]?.scrollIntoView({ block: "nearest" });
    this.chosen = id;
  }

  focus() {
    [...this.body.rows].find((line) => line.tabIndex === 0)?.focus();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const line = /** @type {Element} */ (event.target).closest("tr");
    const at = line?.sectionRowIndex ?? 0;
    const last = this.body.rows.length - 1;
    const next = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + 20,
      PageUp: at - 20,
      Home: 0,
      End: last,
    }[event.key];
    if (event.key === "Enter") line?.querySelector("a")?.click();
    if (next === undefined) return;
    event.preventDefault();
    this.moveTo(next);
  }

  /** @param {number} index */
  moveTo(index) {
    const at = Math.max(0, Math.min(index, this.rows.length - 1));
    if (at >= this.body.rows.length) this.showUpTo(at + PAGE_ROWS);
    this.body.rows[at]?.focus();
    if (at >= this.rows.length) return;
    this.mark(this.rows[at].id);
    this.choose?.(this.rows[at].id);
  }
}

/** @param {number} limit A percentage. */
function belowLimit(limit) {
  return limit > 0 ? `No row reaches the limit of ${limit}%.` : "No samples.";
}

/**
 * What is no number comes last, in either order.
 * @param {number | string} a
 * @param {number | string} b
 * @param {boolean} isRising
 */
function compareCells(a, b, isRising) {
  if (Number.isNaN(a) || Number.isNaN(b)) return Number(Number.isNaN(a)) - Number(Number.isNaN(b));
  return a === b ? 0 : a < b === isRising ? -1 : 1;
}

/**
 * @param {number} listing
 * @param {string} text
 */
function listingLink(listing, text) {
  const link = stateLink({ view: "code", at: `f${listing}` }, text);
  link.className = "listing";
  return link;
}

/**
 * @param {string} exact
 * @param {PeriodFormat} format
 */
function periodCell(exact, format) {
  const period = Number(exact);
  const isExact =
    format === "number" || Number.isNaN(period) || (format === "clock" && period <= 0);
  return isExact ? exact : formatPeriod(period, format);
}

/**
 * @param {Table} table
 * @param {string} name
 * @param {string} title
 * @param {number} limit A percentage.
 * @returns {View}
 */
function tableView(table, name, title, limit) {
  const grid = new Grid(table.columns, null, "");
  const isText = table.columns.map(({ kind }) => kind === "text" || kind === "function");
  const rows = table.events.map((it) =>
    it.rows.map(({ cells, full = cells, listing = -1 }, id) => ({
      id,
      values: cells.map((cell, at) => (isText[at] ? cell : Number(cell.replace("%", "")))),
      text: (/** @type {number} */ column) =>
        table.columns[column].kind === "period"
          ? periodCell(cells[column], it.format)
          : cells[column],
      full: (/** @type {number} */ column) => full[column],
      listing,
    })),
  );
  const tools = make("div", { class: "tools" }, grid.search, grid.status);
  return {
    name,
    title,
    section: byId(name),
    element: make("div", { class: "card" }, tools, grid.element),
    events: table.events.map((it) => it.event),
    focus: () => grid.focus(),
    draw: (event) => grid.draw(rows[event] ?? [], belowLimit(limit)),
  };
}
