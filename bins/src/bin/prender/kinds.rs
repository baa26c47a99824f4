//! Sorts inputs by the kinds of their tables.

use anyhow::{Result, ensure};
use perfpipe::{Outcome, Rows, read_stacks};
use perfpipe_analysis::TableKind;
use perfpipe_table::columns::{IP, STACK, SYM};
use perfpipe_table::{Input, RecordBatch, Wanted, named_columns};

/// The inputs of one kind.
pub struct Kind {
    pub kind: TableKind,
    pub columns: Vec<String>,
    tables: Vec<Rows>,
}

/// Each file's columns tell its kind. A folder whose files are of one kind stays whole, since the
/// names of its folders may be columns.
pub fn open_by_kind(inputs: &[Input], is_piped: bool) -> Result<Vec<Kind>> {
    let open = |inputs: &[Input]| Rows::open(inputs, Wanted::All, is_piped);
    let (mut tables, mut files) = (Vec::new(), Vec::<(TableKind, Vec<Input>)>::new());
    for input in inputs {
        let is_stored = matches!(input, Input::Path(path) if path.is_file() || path.is_dir());
        if !is_stored {
            tables.push(open(std::slice::from_ref(input))?);
            continue;
        }
        let mut parts = Vec::new();
        for part in input.expand()? {
            parts.push((TableKind::of(open(std::slice::from_ref(&part))?.columns()), part));
        }
        if parts.iter().all(|(kind, _)| *kind == parts[0].0) {
            parts = vec![(parts[0].0, input.clone())];
        }
        for (kind, part) in parts {
            match files.iter_mut().find(|it| it.0 == kind) {
                Some((_, alike)) => alike.push(part),
                None => files.push((kind, vec![part])),
            }
        }
    }
    files.iter().try_for_each(|(_, alike)| open(alike).map(|rows| tables.push(rows)))?;

    let mut kinds: Vec<Kind> = Vec::new();
    for rows in tables {
        let kind = TableKind::of(rows.columns());
        let place = kinds.iter().position(|it| it.kind == kind).unwrap_or_else(|| {
            kinds.push(Kind { kind, columns: Vec::new(), tables: Vec::new() });
            kinds.len() - 1
        });
        let alike = &mut kinds[place];
        let new: Vec<_> = rows.columns().iter().filter(|it| !alike.has(it)).cloned().collect();
        alike.columns.extend(new);
        alike.tables.push(rows);
    }
    Ok(kinds)
}

impl Kind {
    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column == name)
    }

    /// Gives `take` every batch, and tells which inputs were cut.
    pub fn read(self, mut take: impl FnMut(&RecordBatch) -> Result<()>) -> Result<Vec<Input>> {
        let (mut cut, had_ip) = (Vec::new(), self.has(IP));
        let is_profile = matches!(self.kind, TableKind::Samples | TableKind::Report);
        let needs_names = is_profile && [STACK, SYM, IP].iter().any(|name| self.has(name));
        for rows in self.tables {
            let take = |batch: &RecordBatch| {
                let columns: Vec<String> = named_columns(batch).map(|it| it.0.to_owned()).collect();
                let gains_samples = !had_ip && batch.column_by_name(IP).is_some();
                ensure!(
                    TableKind::of(&columns) == self.kind && !gains_samples,
                    "one input holds tables of several kinds; name each as a file of its own"
                );
                take(batch)
            };
            let outcome = if is_profile {
                rows.check_weights()?;
                read_stacks(rows, needs_names, take)?
            } else {
                rows.read(false, take)?
            };
            if let Outcome::Partial(inputs) = outcome {
                cut.extend(inputs);
            }
        }
        Ok(cut)
    }
}
