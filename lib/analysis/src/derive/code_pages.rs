//! The key `code_page`. Processes map one page of a file at different addresses, and it is called by
//! the address at which it was first sampled.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, UInt64Array};
use foldhash::HashMap;
use perfpipe_table::columns::{BUILD_ID, CODE_PAGE, DSO_OFFSET, DSO_PATH, IP};
use perfpipe_table::view::{Addresses, Text};
use perfpipe_table::{RecordBatch, RowSet};

const PAGE: u64 = 4096;

pub(super) struct CodePages {
    files: RowSet,
    /// By file, and by the number of the page in it.
    addresses: HashMap<(u32, u64), u64>,
}

impl CodePages {
    pub fn new() -> Result<Self> {
        Ok(Self { files: RowSet::new([DSO_PATH, BUILD_ID])?, addresses: HashMap::default() })
    }

    /// Where the table has a value already, that value stays.
    pub fn column(&mut self, table: &RecordBatch) -> Result<ArrayRef> {
        let [own, ips, offsets] = [CODE_PAGE, IP, DSO_OFFSET].map(|it| Addresses::new(table, it));
        let (files, paths) = (self.files.intern(table)?, Text::new(table, DSO_PATH));
        let mut page = |row: usize| {
            let ip = ips.get(row)?;
            Some(match offsets.get(row).filter(|_| paths.key(row).is_some()) {
                Some(offset) => {
                    let number = offset.wrapping_sub(ip % PAGE) / PAGE;
                    *self.addresses.entry((files[row], number)).or_insert(ip - ip % PAGE)
                }
                None => ip - ip % PAGE,
            })
        };
        let pages = (0..table.num_rows()).map(|row| own.get(row).or_else(|| page(row)));
        Ok(Arc::new(UInt64Array::from_iter(pages)))
    }
}
