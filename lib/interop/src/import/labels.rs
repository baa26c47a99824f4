//! pprof's labels as columns.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, Int32Array, Int64Array};
use foldhash::HashMap;
use perfpipe_binary::escape_invalid;
use perfpipe_table::columns::{self, COMM, CPU, PID, TID};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::limits::{LARGEST_PART, check_columns};

use super::units::Scale;
use crate::proto::{Label, Profile};

/// The labels of one key.
#[derive(Default)]
struct LabelKey {
    name: String,
    /// The samples that have it, with their labels.
    samples: Vec<(usize, Label)>,
}

/// A column for each key, with a row for each sample of the profile.
pub(super) fn columns<'a>(
    profile: &Profile,
    text: impl Fn(i64) -> Result<&'a [u8]>,
) -> Result<Vec<(String, ArrayRef)>> {
    let (mut keys, mut names, mut indices) = (Vec::new(), Strings::default(), HashMap::default());
    for (sample, labels) in profile.sample.iter().map(|it| &it.label).enumerate() {
        for label in labels {
            let index = match indices.get(&label.key) {
                Some(&index) => index,
                None => {
                    let name = escape_invalid(text(label.key)?);
                    let index = names.intern(&name) as usize;
                    if index == keys.len() {
                        keys.push(LabelKey { name: name.into_owned(), ..LabelKey::default() });
                        check_columns(keys.len())?;
                    }
                    *indices.entry(label.key).or_insert(index)
                }
            };
            keys[index].samples.push((sample, *label));
        }
    }
    ensure!(
        (keys.len() * profile.sample.len() * size_of::<i64>()) as u64 <= LARGEST_PART,
        "its labels unpack to more than the limit of {} GiB; drop some with `pprof -taghide`",
        LARGEST_PART >> 30
    );
    keys.iter().map(|key| key.column(profile.sample.len(), &text)).collect()
}

impl LabelKey {
    fn column<'a>(
        &self,
        rows: usize,
        text: &impl Fn(i64) -> Result<&'a [u8]>,
    ) -> Result<(String, ArrayRef)> {
        // A label with no field set is an empty text, unless others of its key are numbers.
        let is_id = [PID, TID, CPU].contains(&self.name.as_str());
        let has_numbers =
            is_id || self.samples.iter().any(|(_, it)| it.number != 0 || it.unit != 0);
        let mut scales = HashMap::default();
        let mut number = |label: &Label| {
            let unit = text(label.unit)?;
            scales.entry(label.unit).or_insert_with(|| Scale::of(unit)).apply(label.number)
        };
        let by_sample = || self.samples.chunk_by(|a, b| a.0 == b.0);
        if has_numbers && by_sample().all(|it| matches!(it, [(_, label)] if label.text == 0)) {
            let mut numbers = vec![None; rows];
            for (sample, label) in &self.samples {
                numbers[*sample] = Some(number(label)?);
            }
            let narrow = |number: &Option<i64>| number.map(i32::try_from).transpose();
            return Ok(match numbers.iter().map(narrow).collect::<Result<Int32Array, _>>() {
                Ok(ids) if is_id => (self.name.clone(), Arc::new(ids)),
                _ => (self.free_name(), Arc::new(Int64Array::from(numbers))),
            });
        }
        let (mut strings, mut ids, mut value) =
            (Strings::default(), vec![NONE; rows], String::new());
        for labels in by_sample() {
            value.clear();
            for (index, (_, label)) in labels.iter().enumerate() {
                value.extend((index > 0).then_some(','));
                match label.text == 0 && (label.number != 0 || label.unit != 0) {
                    true => value += &number(label)?.to_string(),
                    false => value += &escape_invalid(text(label.text)?),
                }
            }
            ids[labels[0].0] = strings.intern_optional(Some(&*value).filter(|it| !it.is_empty()));
        }
        let name = if self.name == COMM { self.name.clone() } else { self.free_name() };
        Ok((name, strings.column(ids)))
    }

    /// A name that no stage gives another meaning.
    fn free_name(&self) -> String {
        let name = self.name.as_str();
        let is_taken =
            name.is_empty() || columns::find(name).is_some() || columns::is_measure(name);
        if is_taken { format!("label_{name}") } else { name.to_owned() }
    }
}
