//! A report as FreeBSD's `pmcstat -T` lays it out: a line per function, with its direct callers.

use std::io::Write;

use anyhow::{Result, bail};
use foldhash::HashMap;
use perfpipe_analysis::{Report, RowOrder, Section, UNKNOWN, keys, shorten_apart};
use perfpipe_table::columns::*;
use perfpipe_table::view::{Text, Weight, Weights};
use perfpipe_table::{RowSet, printable};

use crate::cells;
use crate::column::Column;
use crate::grid::Grid;
use crate::look::{columns_of, elide};
use crate::numbers::losses;
use crate::options::{TextOptions, event_name};

const DEFAULT_THRESHOLD: f64 = 0.5;

/// The keys that can fill the column FUNCTION, the one that says most first.
const FUNCTIONS: [&str; 5] = [IP, ADDRESS, SYMOFF, SYM, FUNC];

/// The columns that are kept for callers when the terminal is narrow.
pub(crate) const CALLERS_ROOM: usize = 20;

/// The keys that [`write_pmcstat`] needs its report to be summed by, for a table with these columns.
pub fn pmcstat_keys(columns: &[String]) -> Result<Vec<String>> {
    let has = |name: &&str| columns.iter().any(|column| column == name);
    let function = match table_kind(columns) {
        TableKind::Samples => Some(SYM),
        _ => FUNCTIONS.into_iter().find(has),
    };
    let Some(function) = function.filter(|_| has(&DSO)) else {
        bail!("this style needs the key `dso` and a function, as from `pagg -k dso,sym -g`");
    };
    let caller = [CALLER, STACK].iter().any(has).then_some(CALLER);
    Ok(keys::resolve([DSO, function].into_iter().chain(caller), columns)?)
}

/// A function, and the rows of the report that are its callers.
struct FunctionLine {
    weight: Weight,
    rows: Vec<usize>,
}

/// The direct callers of a function, each with its share of the total.
pub(crate) type Callers = Vec<(Option<String>, f64)>;

/// One section, before it is fitted to a width.
pub(crate) struct PmcstatTable {
    pub title: String,
    /// For each line, the row of its heaviest caller.
    pub rows: Vec<usize>,
    pub columns: Vec<Column>,
    pub callers: Vec<Callers>,
}

/// Writes a report that is summed by [`pmcstat_keys`].
pub fn write_pmcstat(out: &mut dyn Write, report: &Report, options: &TextOptions) -> Result<()> {
    let (sections, look) = (options.sections(report)?, &options.look);
    options.write_notes(out, sections)?;
    for (index, section) in sections.iter().enumerate() {
        let PmcstatTable { title, columns, callers, .. } =
            lay_out(report, section, options, |_| true)?;
        writeln!(out, "{}{title}\n", if index == 0 { "" } else { "\n" })?;
        let grid = Grid::new(columns, 1, look.width.map(|it| it.saturating_sub(CALLERS_ROOM)));
        let room = look.width.map_or(usize::MAX, |width| width.saturating_sub(grid.width() + 1));
        let titles: String = grid.spans(None).into_iter().map(|(text, _)| text).collect();
        writeln!(out, "{titles} CALLERS")?;
        for (line, callers) in callers.iter().enumerate() {
            let text = list_callers(callers, room, look.full_names);
            let mut cells = String::new();
            grid.push_row(&mut cells, Some(line), !text.is_empty());
            writeln!(out, "{cells}{text}")?;
        }
    }
    Ok(())
}

/// The functions of a section that are in a known object, heaviest first.
fn lines(report: &Report, section: &Section) -> Result<Vec<FunctionLine>> {
    let (table, weights) = (&report.table, Weights::new(&report.table));
    let functions = RowSet::new(&report.keys[..2])?.intern(table)?;
    let mut lines: HashMap<u32, FunctionLine> = HashMap::default();
    let images = Text::new(table, DSO);
    for &row in section.rows.iter().filter(|&&row| images.key(row).is_some()) {
        let line = lines
            .entry(functions[row])
            .or_insert(FunctionLine { weight: Weight::default(), rows: Vec::new() });
        line.weight += weights.get(row);
        line.rows.push(row);
    }
    let (mut lines, by_key): (Vec<FunctionLine>, _) =
        (lines.into_values().collect(), RowOrder::new(table, &report.keys)?);
    lines.iter_mut().for_each(|line| line.rows.sort_by_key(|&row| -weights.get(row).period));
    lines.sort_by(|a, b| {
        b.weight.period.cmp(&a.weight.period).then_with(|| by_key.compare(a.rows[0], b.rows[0]))
    });
    Ok(lines)
}

pub(crate) fn lay_out(
    report: &Report,
    section: &Section,
    options: &TextOptions,
    is_wanted: impl Fn(usize) -> bool,
) -> Result<PmcstatTable> {
    let (table, look, mut lines) = (&report.table, &options.look, lines(report, section)?);
    let all: i64 = report.sections.iter().map(|section| section.weight.count).sum();
    let (samples, name) = (section.weight.count, printable(event_name(section)));
    let resolved: i64 = lines.iter().map(|line| line.weight.count).sum();
    let (of_all, unresolved) = (100.0 * samples as f64 / all.max(1) as f64, samples - resolved);
    let lost = losses(section.losses, section.total);
    let title =
        format!("PMC: [{name}] Samples: {samples} ({of_all:.1}%) , {unresolved} unresolved{lost}");

    // A wait is one row however long it is, and the periods of samples vary too.
    let rows = lines.iter().flat_map(|line| &line.rows);
    let (weights, names) = (Weights::new(table), Text::new(table, CALLER));
    let total: i64 = rows.map(|&row| weights.get(row).period.abs()).sum();
    let share = |period: i64| 100.0 * period as f64 / total.max(1) as f64;
    let passes = |period| share(period).abs() >= options.percent_limit.unwrap_or(DEFAULT_THRESHOLD);
    lines.retain(|line| passes(line.weight.period) && is_wanted(line.rows[0]));
    let rows: Vec<usize> = lines.iter().map(|line| line.rows[0]).collect();
    let mut columns = cells::columns(table, &[DSO, &report.keys[1]], &rows, look, |_| None)?;
    for (column, title) in columns.iter_mut().zip(["IMAGE     ", "FUNCTION                      "])
    {
        (column.title, column.is_numeric) = (title.to_owned(), false);
    }
    for line in (0..rows.len()).filter(|_| report.keys[1] == SYMOFF) {
        // pmcstat writes an offset of zero without `0x`.
        if let Some(text) =
            columns[1].cell(line).text.strip_suffix("+0x0").map(|it| format!("{it}+0"))
        {
            columns[1].rows[line] = columns[1].add_text(&text);
        }
    }
    let mut shares = Column::new("%SAMP".to_owned(), true);
    for share in lines.iter().map(|line| share(line.weight.period)) {
        let id = shares.write_text(|out| {
            out.push_str(&format!("{share:.1}"));
            look.heat(share)
        });
        shares.rows.push(id);
    }
    columns.insert(0, shares);

    let callers = |line: &FunctionLine| {
        let shown = line.rows.iter().filter(|&&row| passes(weights.get(row).period));
        shown
            .map(|&row| (names.get(row).map(str::to_owned), share(weights.get(row).period)))
            .collect()
    };
    Ok(PmcstatTable { title, rows, columns, callers: lines.iter().map(callers).collect() })
}

/// The callers, each after a space. A lone one needs no share.
pub(crate) fn list_callers(
    callers: &[(Option<String>, f64)],
    room: usize,
    full_names: bool,
) -> String {
    if let [(None, _)] = callers {
        return String::new();
    }
    let full: Vec<&str> =
        callers.iter().map(|(name, _)| name.as_deref().unwrap_or(UNKNOWN)).collect();
    let names =
        if full_names { full.iter().map(|&it| it.into()).collect() } else { shorten_apart(&full) };
    let mut text = String::new();
    for (index, (name, (_, share))) in names.iter().zip(callers).enumerate() {
        let share = if callers.len() == 1 { String::new() } else { format!(":{share:.1}") };
        let reserved = if index + 1 < callers.len() { " ...".len() } else { 0 };
        let (name, left) =
            (printable(name), room.saturating_sub(columns_of(&text) + reserved + share.len()));
        if index > 0 && columns_of(&name) > left {
            return text + " ...";
        }
        text += &format!(" {}{share}", elide(&name, left));
    }
    text
}
