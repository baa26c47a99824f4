//! A flame graph in one SVG file, which needs nothing else to zoom and to search.

mod layout;
pub(crate) mod outline;
mod subject;

use std::io::Write;

use anyhow::Result;
use html_escape::encode_text;
use perfpipe_analysis::Folded;
use perfpipe_table::printable;
use perfpipe_table::view::Weight;

pub use self::layout::{FlameBox, FlameLayout, drawn_name, flame_root_keys};
use self::outline::Outline;
pub use self::subject::Subject;
use crate::embed::{self, push_column, write_data};
use crate::look::elide;
use crate::numbers::losses;

const STYLE: &str = include_str!("flame.css");
const SCRIPT: &str = include_str!("flame.js");

/// In pixels. The width only decides how much of each name shows where scripts do not run.
const WIDTH: f64 = 1200.0;
const ROW: usize = 17;
const TOP: usize = 80;
const BOTTOM: usize = 10;
const CHARACTER: f64 = 7.3;

#[derive(Clone, Debug, Default)]
pub struct FlameOptions {
    pub subject: Subject,
    pub title: Option<String>,
    /// Frames below this percentage are left out. By default, those under a ninth of a pixel.
    pub percent_limit: Option<f64>,
    /// Hangs the graph from the top, as suits stacks that were reversed.
    pub hanging: bool,
    pub full_names: bool,
    /// Says that the input was truncated.
    pub is_partial: bool,
}

/// Writes the stacks as a flame graph, with siblings in the order of their names.
pub fn write_flame_graph(
    out: &mut dyn Write,
    folded: &Folded,
    options: &FlameOptions,
) -> Result<()> {
    let tree = folded.tree(options.percent_limit.unwrap_or(0.01));
    let layout = FlameLayout::new(&tree, folded.labels(), options.subject, options.full_names);
    let (rows, total) = (layout.rows, layout.total());
    let full_period = options.subject.full_period(total, folded.given_total);
    let height = TOP + rows * ROW + BOTTOM;
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">"#)?;
    writeln!(out, r##"<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>"##)?;
    writeln!(out, r#"<svg id="frames" x="0.5%" width="99%" height="{height}">"#)?;
    for frame in &layout.boxes {
        let row = if options.hanging { frame.depth } else { rows - 1 - frame.depth };
        let figures = options.subject.figures(frame.weight, full_period, folded.unit);
        write_frame(out, frame, &figures, total, TOP + row * ROW)?;
    }
    writeln!(out, "</svg>")?;
    write_header(out, folded, (total, full_period), options)?;
    let (Outline { names, walk, periods }, mut columns) =
        (Outline::new(folded, options.full_names), Vec::new());
    push_column(&mut columns, walk.iter().map(|&it| it.into()));
    push_column(&mut columns, periods.iter().copied());
    let searched = if options.subject == Subject::Diff { total.period } else { full_period };
    write_data(out, &(names, searched), &columns)?;
    let scripts = [embed::SCRIPT, outline::SCRIPT, SCRIPT].concat();
    Ok(writeln!(out, "<script><![CDATA[\n{scripts}]]></script>\n</svg>")?)
}

/// Drops the outer scopes that do not fit, or all of C++ would read `std::…`.
fn without_scopes(mut name: &str, room: usize) -> &str {
    let is_scope = |it: &str| it.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    while let Some((_, rest)) =
        name.split_once("::").filter(|it| name.len() > room && is_scope(it.0))
    {
        name = rest;
    }
    name
}

fn xml(text: &str) -> String {
    encode_text(&printable(text)).into_owned()
}

/// The heading, the search box and the key to the colours, which the script keeps in view.
fn write_header(
    out: &mut dyn Write,
    folded: &Folded,
    (total, full_period): (Weight, i64),
    options: &FlameOptions,
) -> Result<()> {
    let usual = match options.subject {
        Subject::Diff => "Differential flame graph",
        _ if options.hanging => "Reversed flame graph",
        _ => "Flame graph",
    };
    let title = xml(options.title.as_deref().unwrap_or(usual));
    let lost = losses(folded.losses, full_period as f64);
    let partial = if options.is_partial { ". Partial: the input was truncated" } else { "" };
    let key = options.subject.key(folded.labels());
    let key_start = -80 * key.len().max(4) as i32;
    let reset = key_start - 10;
    let summary = xml(&options.subject.summary(folded, total, full_period));
    write!(
        out,
        r##"<g id="bar">
<rect width="100%" height="{TOP}" fill="#fff"/>
<text id="details" x="0.5%" y="70"></text>
<text class="heading" x="0.5%" y="24">{title}</text>
<text x="0.5%" y="48">{summary}{lost}{partial}</text>
<svg x="99.5%" overflow="visible">
<foreignObject x="-320" y="8" width="320" height="26"><input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search (regular expression)" aria-label="Search"/></foreignObject>
<text id="matched" x="-330" y="24" text-anchor="end"></text>
<text id="reset" x="{reset}" y="48" text-anchor="end" visibility="hidden">Reset zoom</text>
"##
    )?;
    for (x, (name, [r, g, b])) in (key_start..0).step_by(80).zip(key) {
        writeln!(
            out,
            r#"<circle cx="{}" cy="44" r="6" fill="rgb({r},{g},{b})"/><text x="{}" y="48">{name}</text>"#,
            x + 6,
            x + 16
        )?;
    }
    Ok(writeln!(out, "</svg></g>")?)
}

fn write_frame(
    out: &mut dyn Write,
    frame: &FlameBox,
    figures: &str,
    total: Weight,
    y: usize,
) -> Result<()> {
    let period = frame.weight.period;
    let percent = |period: i64| 100.0 * period as f64 / total.period.max(1) as f64;
    let (x, width) = (percent(frame.start), percent(period));
    let (full, short) = (&frame.full_name, &frame.name);
    let room = ((WIDTH * width / 100.0 - 6.0) / CHARACTER) as usize;
    let text = if room < 5.min(short.len()) {
        String::new()
    } else {
        xml(&elide(without_scopes(short, room), room))
    };
    let shown = match short == full {
        true => String::new(),
        false => format!(r#" data-name="{}""#, xml(short).replace('"', "&quot;")),
    };
    let [r, g, b] = frame.color;
    Ok(writeln!(
        out,
        r#"<g data-start="{}" data-period="{period}" data-depth="{}"{shown}><title>{} ({figures})</title><rect x="{x:.4}%" y="{y}" width="{width:.4}%" height="{}" fill="rgb({r},{g},{b})"/><text x="{x:.4}%" dx="3" y="{}">{text}</text></g>"#,
        frame.start,
        frame.depth,
        xml(full),
        ROW - 1,
        y + 12,
    )?)
}
