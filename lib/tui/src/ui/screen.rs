//! The whole screen: two lines of header, the view, a line of detail, and the keys.

use perfpipe_analysis::UNKNOWN;
use perfpipe_render::{Shown, columns_of, counted, elide};
use perfpipe_render::{StyledText, unsampled_share};
use perfpipe_table::columns::TableKind;
use perfpipe_table::columns::{FUNC, SYM};
use perfpipe_table::printable;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::features::Feature;
use super::help;
use super::listing::Loops;
use super::paint::{BOLD, PLAIN, plain, put, wrapped};
use super::prompt::{Prompt, PromptKind};
use super::view::View;
use crate::data::answer::{Answer, StreamState};
use crate::data::query::Direction;
use crate::options::Style;

/// A longer notice is truncated.
const NOTICE_LINES: usize = 4;

/// Text at both ends of a line. The left gives way.
fn justify(mut left: Vec<StyledText>, right: String, width: usize) -> Vec<StyledText> {
    let mut room = width.saturating_sub(columns_of(&right) + usize::from(!right.is_empty()));
    for (text, _) in &mut left {
        let mut kept = text.clone();
        while columns_of(&kept) > room {
            kept.truncate(kept.floor_char_boundary((kept.len() - 1).min(4 * room)));
        }
        room -= columns_of(&kept);
        *text = kept;
    }
    left.extend([plain(" ".repeat(room + 1)), (right, BOLD)]);
    left
}

pub fn draw(app: &mut App, buffer: &mut Buffer) {
    let (screen, width) = (buffer.area, usize::from(buffer.area.width));
    if app.listing_options.look.width.replace(width) != Some(width) {
        // It cannot fail, since the same listings were laid out before.
        drop(app.lay_out_listings());
    }
    let notice = app.notice.as_ref().map(|text| wrapped(&printable(text), width));
    let bottom = notice.as_ref().map_or(1, |lines| lines.len().min(NOTICE_LINES)) + 1;
    let height = screen.height.saturating_sub(2 + bottom as u16);
    draw_view(app, buffer, Rect { y: 2, height, ..screen }.intersection(screen));

    let Some(answer) = &app.answer else { return };
    put(
        buffer,
        screen,
        0,
        &justify(vec![plain(facts(app, answer))], state(app, answer), width),
        true,
    );
    let busy = if app.is_busy() { "working…" } else { "" };
    put(buffer, screen, 1, &justify(context(app, answer, width), busy.to_owned(), width), false);
    let below = 2 + usize::from(height);
    match notice {
        Some(lines) => (below..below + bottom - 1).zip(lines).for_each(|(y, line)| {
            put(buffer, screen, y, &[(line, BOLD)], false);
        }),
        None => {
            let detail = detail(app, answer).unwrap_or_default();
            put(
                buffer,
                screen,
                below,
                &[(elide(&detail, width).into(), app.options.look.faint())],
                false,
            );
        }
    }
    put(buffer, screen, below + bottom - 1, &footer(app, width), app.prompt.is_none());
}

fn draw_view(app: &mut App, buffer: &mut Buffer, area: Rect) {
    let look = app.listing_options.look;
    let keys = if app.help.is_some() { help::available_keys(app) } else { Vec::new() };
    let Some(answer) = &mut app.answer else { return };
    if let Some(cursor) = &mut app.help {
        help::draw(buffer, area, cursor, &keys);
    } else if let Some(listing) = app.listings.last_mut() {
        listing.draw(buffer, area, app.loops, &look);
    } else if let Some(flame) = &answer.flame {
        app.flame.draw(buffer, area, flame, &look);
    } else if answer.lines.is_some() && !app.table.items.is_empty() {
        app.table.draw(buffer, area, answer, &app.options, app.schema.has_trees());
    } else {
        let why = match (answer.totals.samples, answer.stream) {
            (0, StreamState::Open) => "No samples yet",
            (0, _) => "No samples",
            _ => "No line matches",
        };
        put(buffer, area, 1, &[plain(format!("  {why}"))], false);
    }
}

fn facts(app: &App, answer: &Answer) -> String {
    if let Some(title) = answer.lines.as_ref().and_then(|lines| lines.title.clone()) {
        return title;
    }
    let mut facts = Vec::from_iter(answer.event.as_deref().map(|it| printable(it).into_owned()));
    if app.schema.kind != TableKind::Diff {
        let totals = answer.totals;
        facts.push(counted(totals.samples, "sample"));
        facts.extend(totals.unit.map(|unit| unit.format(totals.period)));
        facts.extend(answer.rate.map(|rate| format!("{rate:.0}/s")));
        facts.push(format!("{} lost", totals.losses.lost));
        if totals.losses.unsampled != 0 {
            let share = unsampled_share(totals.losses.unsampled, totals.period as f64);
            facts.push(format!("{share:.1}% unsampled"));
        }
        if app.schema.has(SYM) || app.schema.has(FUNC) {
            let share = 100.0 * totals.unresolved as f64 / totals.samples.max(1) as f64;
            facts.push(format!("{share:.1}% unresolved"));
        }
    }
    facts.join("  ")
}

fn state(app: &App, answer: &Answer) -> String {
    let state = match (answer.stream, app.options.is_piped) {
        (StreamState::Truncated, _) => Some("partial"),
        _ if app.query.is_paused => Some("paused"),
        (StreamState::Open, true) => Some("live"),
        (StreamState::Open, false) => Some("loading"),
        (StreamState::Complete, true) => Some("ended"),
        (StreamState::Complete, false) => None,
    };
    let window = app.options.window.map(|it| format!("last {} s", it.as_secs_f64()));
    window.into_iter().chain(state.map(str::to_owned)).collect::<Vec<_>>().join(", ")
}

/// What the view is of.
fn context(app: &App, answer: &Answer, width: usize) -> Vec<StyledText> {
    let (query, mut parts) = (&answer.query, Vec::new());
    if let Some(view) = app.listings.last() {
        let rest = format!("  {}  {}", view.function.object, view.function.facts.join(", "));
        let name =
            elide(&view.function.name, width.saturating_sub(columns_of(&rest)).max(width / 2));
        return vec![(name.into(), BOLD), plain(rest)];
    }
    match (query.flame, query.style) {
        (Some(Direction::Callees), _) => parts.push("Flame graph".to_owned()),
        (Some(Direction::Callers), _) => parts.push("Flame graph from the leaves".to_owned()),
        (None, Style::Pmcstat) => {}
        (None, Style::Perf) => {
            let keys = app.schema.line_keys(query).unwrap_or_default().join(",");
            let weight = if query.children { "Children" } else { "Self" };
            let weight = if app.schema.kind == TableKind::Diff { "Change" } else { weight };
            parts.push(format!("{weight} by {keys}"));
        }
    }
    if answer.events.len() > 1 {
        let name = answer.event.as_deref().unwrap_or(UNKNOWN);
        let index = answer.events.iter().position(|it| it == name);
        parts.extend(index.map(|it| format!("event {} of {}", it + 1, answer.events.len())));
    }
    parts.extend(query.zooms.iter().map(|zoom| zoom.title.clone()));
    let zoomed = answer.lines.as_ref().filter(|it| it.samples != answer.totals.samples);
    parts
        .extend(zoomed.filter(|_| !query.zooms.is_empty()).map(|it| counted(it.samples, "sample")));
    if !query.search_text.is_empty() {
        let found = answer.flame.as_ref().and_then(|flame| flame.share_found);
        let found = found.map_or(String::new(), |share| format!(" finds {share:.2}%"));
        parts.push(format!("/{}{found}", query.search_text));
    }
    vec![(printable(&parts.join(" · ")).into_owned(), PLAIN)]
}

fn detail(app: &App, answer: &Answer) -> Option<String> {
    if app.help.is_some() {
        return None;
    }
    let Some(view) = app.listings.last() else {
        return answer
            .flame
            .as_ref()
            .map(|it| app.flame.detail(it, answer.unit))
            .or_else(|| app.table.detail(answer));
    };
    let options = &app.listing_options;
    let loops = match app.loops {
        _ if options.raw => "raw",
        Loops::All => "all loops",
        Loops::Current => "current loop",
        Loops::None => "no loops shown",
    };
    let value = match options.shown {
        Shown::Percent => "percent",
        Shown::Count => "count",
        Shown::Period => "period",
    };
    let address = view.line().and_then(|line| line.address).map(|it| format!("{it:#x}"));
    let parts = [value, loops].into_iter().chain(options.no_source.then_some("no source"));
    let zooms = answer.query.zooms.iter().map(|zoom| zoom.title.as_str());
    Some(parts.chain(zooms).chain(address.as_deref()).collect::<Vec<_>>().join(" · "))
}

/// The keys of the view, the most useful first, each with a word for what it does.
fn hints(app: &App) -> &'static [(&'static str, Feature)] {
    use Feature::*;
    match app.view() {
        _ if app.help.is_some() => &[("↑↓ scroll", Any), ("Esc close", Any), ("q quit", Any)],
        View::Listing => &[
            ("? keys", Any),
            ("q quit", Any),
            ("Esc back", Any),
            ("Enter follow", Any),
            ("Tab hot", Any),
            ("j loops", Any),
            ("o raw", Any),
            ("s source", Any),
            ("u unfold", Any),
            ("/ search", Any),
            ("v value", Any),
        ],
        View::Table => &[
            ("? keys", Any),
            ("q quit", Any),
            ("Enter listing", Listings),
            ("→ expand", Trees),
            ("/ search", Any),
            ("s sort", OtherKeys),
            ("c children", Children),
            ("f flame", FlameGraph),
            ("t thread", ThreadZoom),
            ("d object", ObjectZoom),
            ("v value", Any),
            ("Space pause", Any),
        ],
        View::Flame(_) => &[
            ("? keys", Any),
            ("q quit", Any),
            ("Esc back", Any),
            ("Enter zoom", Any),
            ("a listing", Listings),
            ("/ search", Any),
            ("< reverse", Any),
            ("Space pause", Any),
        ],
    }
}

/// The prompt, or as many of the view's keys as fit.
fn footer(app: &App, width: usize) -> Vec<StyledText> {
    if let Some(Prompt { kind, text }) = &app.prompt {
        let question = if *kind == PromptKind::Search { "/" } else { "Sort keys: " };
        let text = elide(&printable(text), width.saturating_sub(question.len() + 1)).into_owned();
        return vec![(question.to_owned(), BOLD), plain(text), (" ".to_owned(), PLAIN.invert())];
    }
    let mut room = width + 2;
    let hints = hints(app)
        .iter()
        .filter(|(_, feature)| feature.is_available(app))
        .map(|&(hint, _)| hint)
        .take_while(|hint| room.checked_sub(columns_of(hint) + 2).map(|it| room = it).is_some());
    let spans = hints.filter_map(|hint| hint.split_once(' '));
    spans
        .flat_map(|(key, meaning)| [(key.to_owned(), BOLD), plain(format!(" {meaning}  "))])
        .collect()
}
