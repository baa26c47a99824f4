//! Tests frames with an expression about their fields.

use anyhow::{Result, bail};
use arrow_array::new_null_array;
use perfpipe_table::columns::{self, FRAME_COLUMNS, FUNC, SYM, is_frame_field};
use perfpipe_table::{RecordBatch, batch_of};

use crate::derive::Deriver;
use crate::expr::predicate::Predicate;
use crate::expr::syntax::Expression;
use crate::keys;

pub(super) struct FrameTest {
    predicate: Predicate,
    deriver: Deriver,
    /// The fields that its keys are, or are derived from.
    fields: Vec<String>,
}

fn fields_of(key: &str) -> Vec<&str> {
    Some(keys::sources(key).to_vec()).filter(|it| !it.is_empty()).unwrap_or_else(|| vec![key])
}

impl FrameTest {
    pub fn new(expression: Expression) -> Result<Self> {
        let names = Vec::from_iter(FRAME_COLUMNS.iter().map(|it| it.name.to_owned()));
        let is_of_sample = |key: &&str| {
            columns::find(key).is_some() && !fields_of(key).into_iter().all(is_frame_field)
        };
        if let Some(key) = expression.keys().map(keys::proper_name).find(is_of_sample) {
            bail!(
                "`{key}` is no field of a frame; test it in the expression for rows, not in --frames"
            );
        }
        let predicate = Predicate::new(expression, &names)?;
        let mut fields: Vec<_> =
            predicate.keys.iter().flat_map(|it| fields_of(it)).map(str::to_owned).collect();
        fields.sort();
        fields.dedup();
        Ok(Self { deriver: Deriver::new(&predicate.keys, None)?, predicate, fields })
    }

    /// Fails if these frames lack a field that it tests.
    pub fn check(&self, frames: &RecordBatch) -> Result<()> {
        let is_missing =
            |field: &&String| frames.num_rows() > 0 && frames.column_by_name(field).is_none();
        match self.fields.iter().find(is_missing).and_then(|field| columns::find(field)) {
            Some(field) => {
                bail!("the frames have no field `{}`; it comes from {}", field.name, field.made_by)
            }
            None => Ok(()),
        }
    }

    /// For each frame or, with `as_real`, for the real function that holds it.
    pub fn holds(&mut self, frames: &RecordBatch, as_real: bool) -> Result<Vec<bool>> {
        let rows = frames.num_rows();
        let field = |name: &String| {
            let source = match name.as_str() {
                FUNC if as_real => Some(SYM),
                columns::FILE | columns::LINE | columns::INLINED if as_real => None,
                name => Some(name),
            };
            let nulls = || Some(new_null_array(&columns::find(name)?.kind.data_type(), rows));
            Some((
                name.clone(),
                source.and_then(|it| frames.column_by_name(it).cloned()).or_else(nulls)?,
            ))
        };
        let fields = batch_of(rows, self.fields.iter().filter_map(field));
        self.predicate.holds(&self.deriver.apply(&fields)?)
    }
}
