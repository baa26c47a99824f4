//! Recognises `sub_1a2b0`, which stands for a stripped function until its symbol is found.

use perfpipe_table::RecordBatch;
use perfpipe_table::columns::SYM;
use perfpipe_table::view::Text;

/// `sub_add` and `sub_1` are more likely to be real names.
pub(crate) fn is_placeholder(name: &str) -> bool {
    name.strip_prefix("sub_").is_some_and(|address| {
        address.len() >= 3
            && address.bytes().all(|it| it.is_ascii_hexdigit())
            && address.bytes().any(|it| it.is_ascii_digit())
    })
}

/// Whether more than `percent` of the rows are in functions that were stripped when they were named.
pub fn has_placeholders(batch: &RecordBatch, percent: f64) -> bool {
    let (sym, rows) = (Text::new(batch, SYM), batch.num_rows());
    let is_it = Vec::from_iter(sym.dictionary().map(is_placeholder));
    let count = (0..rows).filter(|&row| sym.key(row).is_some_and(|key| is_it[key])).count();
    100.0 * count as f64 > percent * rows as f64
}
