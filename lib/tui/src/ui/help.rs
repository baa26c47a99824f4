//! The list of keys.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::paint::{BOLD, Cursor, plain, put};
use super::view::View;

const TABLE: &str = "Table";
const LISTING: &str = "Listing";
const FLAME: &str = "Flame graph";

/// Keys and what they do. One without a meaning is a heading.
pub const KEYS: &[(&str, &str)] = &[
    ("Everywhere", ""),
    ("↑ ↓ PgUp PgDn", "Move; Home and End go to the ends"),
    ("/", "Search, by text or regular expression"),
    ("Esc", "Go back: out of a jump, a listing, a search or a zoom"),
    ("e", "The next event"),
    ("v", "Show percent, count or period"),
    ("Space", "Pause, or go on"),
    ("z", "Reset: drop the samples so far"),
    ("Ctrl-L, Ctrl-Z", "Repaint; suspend"),
    ("q, Ctrl-C", "Quit, and end the pipeline"),
    (TABLE, ""),
    ("Enter", "Open the function's listing"),
    ("→ ←", "Expand; collapse"),
    ("< >", "Expand callers; expand callees"),
    ("E, C", "Expand the whole tree; collapse all trees"),
    ("c", "Self, or children too"),
    ("s, S", "The next sort keys; type them"),
    ("I, A", "Offsets into functions; raw addresses"),
    ("t, d", "Zoom into the line's thread; its object. Again: out"),
    ("m", "pmcstat's style, or perf's"),
    ("f", "The flame graph"),
    (LISTING, ""),
    ("Enter", "Follow a jump, a call or a line of the summary; unfold"),
    ("Tab, Shift-Tab", "The next hot spot; the one before"),
    ("j", "Show all loops, the current loop, or none"),
    ("o, s", "Raw instructions; source"),
    ("+ -, u", "Fold or unfold this cold code; all of it"),
    ("n, N", "The next match; the one before"),
    (FLAME, ""),
    ("↑ ↓ ← →", "Choose a frame"),
    ("Enter, a", "Zoom into it; open its listing"),
    ("< >", "Start the stacks at their leaves; at their roots"),
    ("n, N", "The next match; the one before"),
];

/// The keys of the view come first.
pub(super) fn draw(buffer: &mut Buffer, area: Rect, cursor: &mut Cursor, view: View) {
    let heading = match view {
        View::Table => TABLE,
        View::Flame(_) => FLAME,
        View::Listing => LISTING,
    };
    let mut sections: Vec<_> = KEYS.chunk_by(|_, next| !next.1.is_empty()).collect();
    sections.sort_by_key(|section| section[0].0 != heading);
    let keys = sections.concat();
    // The cursor does not show, so it stands for the top line.
    cursor.at = cursor.at.min(keys.len().saturating_sub(area.height.into()));
    cursor.window(keys.len(), area.height);
    for (y, (key, meaning)) in keys[cursor.at..].iter().enumerate() {
        let spans = match *meaning {
            "" => vec![(key.to_string(), BOLD)],
            _ => vec![plain(format!("  {key:16}{meaning}"))],
        };
        put(buffer, area, y, &spans, false);
    }
}
