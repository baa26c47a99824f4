// The one search of the SVG, and of the page's flame graphs and tables.

/**
 * Every frame of a flame graph, however thin.
 * @typedef {object} Outline
 * @property {Names} names
 * @property {ArrayLike<number>} walk Depth first: a name leads to a new frame, and -n goes up n.
 * @property {ArrayLike<number>} periods For each frame, that of the stacks which end there.
 */

/** @typedef {(...forms: string[]) => boolean} Matcher */

/**
 * Gives what `find` makes of the query, in any case unless it has a capital. The query is text if
 * some name holds it, as with `[unknown]` or `operator+`, and otherwise a regular expression.
 * A name is found in either form: as it is drawn, or in full.
 * @template T
 * @param {string} query
 * @param {(matches: Matcher) => T} find It must try every name.
 * @returns {T}
 */
function findMatches(query, find) {
  const isExact = query !== query.toLowerCase();
  const holds = (/** @type {string} */ it) => (isExact ? it : it.toLowerCase()).includes(query);
  let isText = false;
  const asText = find((...forms) => forms.some(holds) && (isText = true));
  if (isText) return asText;
  /** @type {RegExp} */
  let pattern;
  try {
    pattern = new RegExp(query, isExact ? "" : "i");
  } catch {
    // A half-typed pattern finds nothing.
    return asText;
  }
  return find((...forms) => forms.some((it) => pattern.test(it)));
}

/**
 * @param {Names} names
 * @param {Matcher} matches
 */
function matchingNames(names, matches) {
  return names.shown.map((shown, id) => matches(shown, fullName(names, id)));
}

/**
 * The period of the stacks that have a matching frame.
 * @param {Outline} outline
 * @param {Matcher} matches
 */
function periodMatching({ names, walk, periods }, matches) {
  const isMatch = matchingNames(names, matches);
  let [sum, frame, depth, matchedAt] = [0, 0, 0, Infinity];
  for (let at = 0; at < walk.length; at++) {
    depth += walk[at] < 0 ? walk[at] : 1;
    if (depth < matchedAt) matchedAt = Infinity;
    if (walk[at] < 0) continue;
    if (isMatch[walk[at]]) matchedAt = Math.min(matchedAt, depth);
    if (matchedAt <= depth) sum += periods[frame];
    frame++;
  }
  return sum;
}
