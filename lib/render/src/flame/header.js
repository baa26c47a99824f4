// Fits the SVG's header to the window: the title, the summary, the key and the line of details.

/** In pixels. */
const LINE_HEIGHT = 20;
const GAP = 14;
const WIDEST_SEARCH = 320;
/** The room that "Reset zoom" and "Matched: 100.00%" keep, so that nothing moves when they show. */
const RESET_WIDTH = 88;
const MATCHED_WIDTH = 120;
/** In a narrower window, a frame's figures go on a line below its name. */
const WIDTH_FOR_DETAILS = 600;

/**
 * @param {string} id
 * @returns {SVGTextElement}
 */
function element(id) {
  return /** @type {any} */ (document.getElementById(id));
}

/**
 * @param {Element} target
 * @param {Record<string, number | string>} attributes
 */
function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, String(value));
}

/**
 * Shows as much of the text as fits the width, and then all of the suffix.
 * @param {SVGTextElement} target
 * @param {string} text
 * @param {string} suffix
 * @param {number} width
 */
function showElided(target, text, suffix, width) {
  const characters = [...text];
  target.textContent = text + suffix;
  for (let kept = characters.length; kept > 0 && target.getComputedTextLength() > width; ) {
    kept = Math.min(kept - 1, Math.floor((kept * width) / target.getComputedTextLength()));
    target.textContent = `${characters.slice(0, kept).join("")}…${suffix}`;
  }
}

class Header {
  constructor() {
    this.title = element("heading").textContent ?? "";
    this.summary = element("summary").textContent ?? "";
    this.details = { name: "", figures: "" };
    /** In pixels, as `layOut` last found them. */
    this.left = 0;
    this.width = 0;
    this.height = 0;
  }

  layOut() {
    this.left = 0.005 * document.documentElement.clientWidth;
    this.width = 0.99 * document.documentElement.clientWidth;
    const right = this.left + this.width;
    const searchWidth = Math.min(WIDEST_SEARCH, 0.4 * this.width);
    setAttributes(element("search-box"), { x: right - searchWidth, width: searchWidth });
    showElided(element("heading"), this.title, "", this.width - searchWidth - GAP);

    let y = this.wrapSummary() + LINE_HEIGHT;
    let x = 0;
    const reserve = (/** @type {number} */ width) => {
      if (x + width > this.width) [x, y] = [0, y + LINE_HEIGHT];
      x += width + GAP;
      return x - width - GAP;
    };
    for (const entry of element("key").querySelectorAll("g")) {
      const start = reserve(entry.getBBox().width);
      setAttributes(entry, { transform: `translate(${this.left + start} ${y})` });
    }
    reserve(RESET_WIDTH + MATCHED_WIDTH);
    setAttributes(element("reset"), { x: right - MATCHED_WIDTH - RESET_WIDTH, y });
    setAttributes(element("matched"), { x: right, y });

    setAttributes(element("details"), { y: (y += LINE_HEIGHT) });
    if (this.width < WIDTH_FOR_DETAILS) setAttributes(element("figures"), { y: (y += LINE_HEIGHT) });
    this.describe(this.details);
    this.height = y + LINE_HEIGHT / 2;
    setAttributes(element("backdrop"), { height: this.height });
  }

  /** Breaks the summary between words. Returns the `y` of its last line. */
  wrapSummary() {
    const summary = element("summary");
    /** @type {?SVGTSpanElement} */
    let line = null;
    let y = Number(summary.getAttribute("y")) - LINE_HEIGHT;
    summary.replaceChildren();
    for (const word of this.summary.split(" ")) {
      if (line) {
        const added = line.appendChild(new Text(` ${word}`));
        if (line.getComputedTextLength() <= this.width) continue;
        added.remove();
      }
      line = summary.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "tspan"));
      setAttributes(line, { x: this.left, y: (y += LINE_HEIGHT) });
      showElided(/** @type {any} */ (line), word, "", this.width);
    }
    return y;
  }

  /** Shows a frame's name and figures. Only the name is ever shortened. @param {Header["details"]} details */
  describe(details) {
    this.details = details;
    const isNarrow = this.width < WIDTH_FOR_DETAILS;
    showElided(element("details"), details.name, isNarrow ? "" : details.figures, this.width);
    element("figures").textContent = isNarrow ? details.figures : "";
  }
}
