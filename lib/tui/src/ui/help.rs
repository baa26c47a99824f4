//! The list of keys.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::features::Feature::{self, *};
use super::paint::{BOLD, Cursor, plain, put};
use super::view::View;

const TABLE: &str = "Table";
const LISTING: &str = "Listing";
const FLAME: &str = "Flame graph";

/// A key, what it does, and what it needs. One without a meaning is a heading.
pub(super) type Entry = (&'static str, &'static str, Feature);

pub(super) const KEYS: &[Entry] = &[
    ("Everywhere", "", Any),
    ("↑ ↓ PgUp PgDn", "Move; Home and End go to the ends", Any),
    ("/", "Search, by text or regular expression", Any),
    ("Esc", "Go back: out of a jump, a listing, a search or a zoom", Any),
    ("e", "The next event", OtherEvents),
    ("v", "Show percent, count or period", Any),
    ("Space", "Pause, or go on", Any),
    ("z", "Reset: drop the samples so far", Reset),
    ("Ctrl-L, Ctrl-Z", "Repaint; suspend", Any),
    ("q, Ctrl-C", "Quit, and end the pipeline", Any),
    (TABLE, "", Any),
    ("Enter", "Open the function's listing", Listings),
    ("→ ←", "Expand; collapse", Trees),
    ("< >", "Expand callers; expand callees", Trees),
    ("E, C", "Expand the whole tree; collapse all trees", Trees),
    ("c", "Self, or children too", Children),
    ("s, S", "The next sort keys; type them", OtherKeys),
    ("I", "Offsets into functions", Offsets),
    ("A", "Raw addresses", Addresses),
    ("t", "Zoom into the line's thread. Again: out", ThreadZoom),
    ("d", "Zoom into the line's object. Again: out", ObjectZoom),
    ("m", "pmcstat's style, or perf's", OtherStyle),
    ("f", "The flame graph", FlameGraph),
    (LISTING, "", Listings),
    ("Enter", "Follow a jump, a call or a line of the summary; unfold", Any),
    ("Tab, Shift-Tab", "The next hot spot; the one before", Any),
    ("j", "Show all loops, the current loop, or none", Any),
    ("o, s", "Raw instructions; source", Any),
    ("+ -, u", "Fold or unfold this cold code; all of it", Any),
    ("n, N", "The next match; the one before", Any),
    (FLAME, "", FlameGraph),
    ("↑ ↓ ← →", "Choose a frame", Any),
    ("Enter", "Zoom into it", Any),
    ("a", "Open its listing", Listings),
    ("< >", "Start the stacks at their leaves; at their roots", Any),
    ("n, N", "The next match; the one before", Any),
];

/// The keys that work on this input. Those of the view come first.
pub(super) fn available_keys(app: &App) -> Vec<Entry> {
    let heading = match app.view() {
        View::Table => TABLE,
        View::Flame(_) => FLAME,
        View::Listing => LISTING,
    };
    let mut sections: Vec<_> = KEYS.chunk_by(|_, next| !next.1.is_empty()).collect();
    sections.retain(|section| section[0].2.is_available(app));
    sections.sort_by_key(|section| section[0].0 != heading);
    sections.concat().into_iter().filter(|entry| entry.2.is_available(app)).collect()
}

pub(super) fn draw(buffer: &mut Buffer, area: Rect, cursor: &mut Cursor, keys: &[Entry]) {
    // The cursor does not show, so it stands for the top line.
    cursor.at = cursor.at.min(keys.len().saturating_sub(area.height.into()));
    cursor.window(keys.len(), area.height);
    for (y, (key, meaning, _)) in keys[cursor.at..].iter().enumerate() {
        let spans = match *meaning {
            "" => vec![(key.to_string(), BOLD)],
            _ => vec![plain(format!("  {key:16}{meaning}"))],
        };
        put(buffer, area, y, &spans, false);
    }
}
