//! Sorts inputs by the kinds of their tables.

use crate::input::Inputs;
use crate::input::Rows;
use crate::outcome::Outcome;
use crate::stages::stacks::read_stacks;
use anyhow::{Result, ensure};
use perfpipe_formats::Input;
use perfpipe_table::columns::{IP, OVERHEAD, STACK, SYM};
use perfpipe_table::columns::{TableKind, table_kind};
use perfpipe_table::{RecordBatch, named_columns};

/// The inputs of one kind.
pub struct TablesOfKind {
    pub kind: TableKind,
    pub columns: Vec<String>,
    tables: Vec<Rows>,
}

/// Stored inputs of one kind, which one reader takes together.
struct Files {
    kind: TableKind,
    inputs: Vec<Input>,
    /// A lone file stays open from when its kind was told. Many might be more than a process may hold.
    opened: Option<Rows>,
}

impl Files {
    /// Each file of the input. A folder whose files are of one kind stays one input, since the names
    /// of its folders may be columns.
    fn of(input: &Input, all: &Inputs) -> Result<Vec<Self>> {
        let mut files: Vec<Self> = Vec::new();
        for part in input.expand()? {
            let rows = all.open_files(std::slice::from_ref(&part))?;
            let kind = table_kind(rows.columns());
            files.push(Self { kind, opened: (part == *input).then_some(rows), inputs: vec![part] });
        }
        if files.iter().all(|it| it.kind == files[0].kind) {
            files.truncate(1);
            files[0].inputs = vec![input.clone()];
        }
        Ok(files)
    }
}

/// Each file's columns tell its kind.
pub fn open_by_kind(all: &Inputs) -> Result<Vec<TablesOfKind>> {
    let open = |inputs: &[Input]| all.open_files(inputs);
    let (mut tables, mut stored) = (Vec::new(), Vec::<Files>::new());
    tables.extend(all.queue.is_some().then(|| all.open()).transpose()?);
    for input in &all.files {
        if !matches!(input, Input::Path(path) if path.is_file() || path.is_dir()) {
            tables.push(open(std::slice::from_ref(input))?);
            continue;
        }
        for files in Files::of(input, all)? {
            match stored.iter_mut().find(|it| it.kind == files.kind) {
                Some(alike) => {
                    alike.inputs.extend(files.inputs);
                    alike.opened = None;
                }
                None => stored.push(files),
            }
        }
    }
    for Files { inputs, opened, .. } in stored {
        tables.push(opened.map_or_else(|| open(&inputs), Ok)?);
    }

    let mut kinds: Vec<TablesOfKind> = Vec::new();
    for rows in tables {
        let kind = table_kind(rows.columns());
        let place = kinds.iter().position(|it| it.kind == kind).unwrap_or_else(|| {
            kinds.push(TablesOfKind { kind, columns: Vec::new(), tables: Vec::new() });
            kinds.len() - 1
        });
        let alike = &mut kinds[place];
        let new: Vec<_> = rows.columns().iter().filter(|it| !alike.has(it)).cloned().collect();
        alike.columns.extend(new);
        alike.tables.push(rows);
    }
    Ok(kinds)
}

impl TablesOfKind {
    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column == name)
    }

    /// Gives `take` every batch.
    pub fn read(self, mut take: impl FnMut(&RecordBatch) -> Result<()>) -> Result<Outcome> {
        let (mut all, had_ip) = (Outcome::Complete, self.has(IP));
        let is_profile = matches!(self.kind, TableKind::Samples | TableKind::Report);
        let needs_names = is_profile && [STACK, SYM, IP].iter().any(|name| self.has(name));
        let shows_shares = self.has(OVERHEAD) && !self.has(STACK);
        for rows in self.tables {
            let take = |batch: &RecordBatch| {
                let columns: Vec<String> = named_columns(batch).map(|it| it.0.to_owned()).collect();
                let gains_samples = !had_ip && batch.column_by_name(IP).is_some();
                ensure!(
                    table_kind(&columns) == self.kind && !gains_samples,
                    "one input holds tables of several kinds; name each as a file of its own"
                );
                take(batch)
            };
            let outcome = if is_profile {
                if !shows_shares {
                    rows.check_weights()?;
                }
                read_stacks(rows, needs_names, take)?
            } else {
                rows.read(false, take)?
            };
            all = all.and(outcome);
        }
        Ok(all)
    }
}
