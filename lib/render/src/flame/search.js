// The one search of the SVG, and of the page's flame graphs and tables.

/**
 * Every frame of a flame graph, however thin.
 * @typedef {object} Outline
 * @property {Names} names
 * @property {ArrayLike<number>} walk Depth first: a name leads to a new frame, and -n goes up n.
 * @property {ArrayLike<number>} periods For each frame, that of the stacks which end there.
 */

/** @typedef {(...spellings: string[]) => boolean} Matcher */

/**
 * Matches the query as it stands or as a regular expression, in any case unless it has a capital.
 * A name is found by any of its spellings: as it is drawn, or in full.
 * @param {string} query
 * @returns {Matcher}
 */
function matcher(query) {
  const isExact = query !== query.toLowerCase();
  /** @type {?RegExp} */
  let pattern = null;
  try {
    pattern = new RegExp(query, isExact ? "" : "i");
  } catch {
    // Half-typed patterns, and names such as `operator(`, are taken literally.
  }
  const holds = (/** @type {string} */ text) =>
    (isExact ? text : text.toLowerCase()).includes(query) || (pattern?.test(text) ?? false);
  return (...spellings) => spellings.some(holds);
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
