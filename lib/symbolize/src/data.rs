//! Names the global variables that data addresses lie in.

use anyhow::Result;
use arrow_array::types::UInt64Type;
use foldhash::HashMap;
use perfpipe_binary::{Detail, Finder, Names};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::{Addresses, Text};
use perfpipe_table::{RecordBatch, RowSet, numbers_of, with_columns};

use crate::cache::object_id;

const IDENTITY: [&str; 3] = [DATA_DSO_PATH, DATA_BUILD_ID, DATA_FILE_ID];

/// It remembers variables, not addresses, of which a program can touch any number.
pub(crate) struct Variables {
    detail: Detail,
    identities: RowSet,
    /// `None` if the object was not found.
    objects: HashMap<u32, Option<Names>>,
    /// By object and start.
    names: HashMap<(u32, u64), u32>,
    strings: Strings,
}

impl Variables {
    pub fn new(detail: Detail) -> Self {
        Self {
            detail: Detail { lines: false, inlines: false, ..detail },
            identities: RowSet::new(IDENTITY).expect("three columns fit"),
            objects: HashMap::default(),
            names: HashMap::default(),
            strings: Strings::default(),
        }
    }

    pub fn objects(&self) -> usize {
        self.objects.len()
    }

    /// The batch with `data_sym`, if it has data addresses. A row that has a name is left alone.
    pub fn name(&mut self, batch: RecordBatch, finder: &Finder) -> Result<RecordBatch> {
        if batch.column_by_name(DATA_OFFSET).is_none() {
            return Ok(batch);
        }
        let (paths, own) = (Text::new(&batch, DATA_DSO_PATH), Text::new(&batch, DATA_SYM));
        let [offsets, own_offsets] =
            [DATA_OFFSET, DATA_SYM_OFFSET].map(|name| Addresses::new(&batch, name));
        let own = own.ids(&mut self.strings);
        let mut named = Vec::with_capacity(batch.num_rows());
        for (row, object) in self.identities.intern(&batch)?.into_iter().enumerate() {
            let Some(offset) = paths.key(row).and(offsets.get(row)).filter(|_| own(row) == NONE)
            else {
                named.push((own(row), own_offsets.get(row)));
                continue;
            };
            if !self.objects.contains_key(&object) {
                let id = object_id(&batch, row, IDENTITY)?;
                self.objects
                    .insert(object, perfpipe_runtimes::names(finder, &id, self.detail).ok());
            }
            named.push(self.variable(object, offset).unwrap_or((NONE, None)));
        }
        let columns = [
            (DATA_SYM, self.strings.column(named.iter().map(|it| it.0))),
            (DATA_SYM_OFFSET, numbers_of::<UInt64Type, _>(&named, |it| it.1)),
        ];
        Ok(with_columns(&batch, columns))
    }

    fn variable(&mut self, object: u32, offset: u64) -> Option<(u32, Option<u64>)> {
        let symbol = self.objects.get_mut(&object)?.as_mut()?.variable(offset)?;
        let start = (object, offset.wrapping_sub(symbol.offset));
        let name = self.names.entry(start).or_insert_with(|| self.strings.intern(&symbol.name));
        Some((*name, Some(symbol.offset)))
    }
}
