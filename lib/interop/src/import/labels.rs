//! pprof's labels as columns.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, Int32Array, Int64Array};
use foldhash::HashMap;
use perfpipe_table::columns::{self, COMM, CPU, PID, TID};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::limits::{LARGEST_PART, check_columns};

use crate::proto::{Label, Profile};

/// The labels of one key.
#[derive(Default)]
struct Key {
    name: String,
    /// The samples that have it, with their labels.
    samples: Vec<(usize, Label)>,
}

/// A column for each key, with a row for each sample of the profile.
pub(super) fn columns<'a>(
    profile: &Profile,
    text: impl Fn(i64) -> Result<&'a [u8]>,
) -> Result<Vec<(String, ArrayRef)>> {
    let (mut keys, mut names, mut places) = (Vec::new(), Strings::default(), HashMap::default());
    for (sample, labels) in profile.sample.iter().map(|it| &it.label).enumerate() {
        for label in labels {
            let place = match places.get(&label.key) {
                Some(&place) => place,
                None => {
                    let name = String::from_utf8_lossy(text(label.key)?);
                    let place = names.intern(&name) as usize;
                    if place == keys.len() {
                        keys.push(Key { name: name.into_owned(), ..Key::default() });
                        check_columns(keys.len())?;
                    }
                    *places.entry(label.key).or_insert(place)
                }
            };
            keys[place].samples.push((sample, *label));
        }
    }
    ensure!(
        (keys.len() * profile.sample.len() * size_of::<i64>()) as u64 <= LARGEST_PART,
        "its labels unpack to more than the limit of {} GiB; drop some with `pprof -taghide`",
        LARGEST_PART >> 30
    );
    keys.iter().map(|key| key.column(profile.sample.len(), &text)).collect()
}

impl Key {
    fn column<'a>(
        &self,
        rows: usize,
        text: &impl Fn(i64) -> Result<&'a [u8]>,
    ) -> Result<(String, ArrayRef)> {
        let by_sample = || self.samples.chunk_by(|a, b| a.0 == b.0);
        if by_sample().all(|labels| matches!(labels, [(_, label)] if label.text == 0)) {
            let mut numbers = vec![None; rows];
            self.samples.iter().for_each(|(sample, label)| numbers[*sample] = Some(label.number));
            let narrow = |number: &Option<i64>| number.map(i32::try_from).transpose();
            return Ok(match numbers.iter().map(narrow).collect::<Result<Int32Array, _>>() {
                Ok(ids) if [PID, TID, CPU].contains(&self.name.as_str()) => {
                    (self.name.clone(), Arc::new(ids))
                }
                _ => (self.free_name(), Arc::new(Int64Array::from(numbers))),
            });
        }
        let (mut strings, mut ids, mut value) =
            (Strings::default(), vec![NONE; rows], String::new());
        for labels in by_sample() {
            value.clear();
            for (index, (_, label)) in labels.iter().enumerate() {
                value.extend((index > 0).then_some(','));
                match label.number {
                    0 => value += &String::from_utf8_lossy(text(label.text)?),
                    number => value += &number.to_string(),
                }
            }
            ids[labels[0].0] = strings.intern(&value);
        }
        let name = if self.name == COMM { self.name.clone() } else { self.free_name() };
        Ok((name, strings.column(ids)))
    }

    /// A name that no stage gives another meaning.
    fn free_name(&self) -> String {
        let name = self.name.as_str();
        let is_taken =
            name.is_empty() || columns::find_reserved(name).is_some() || columns::is_measure(name);
        if is_taken { format!("label_{name}") } else { name.to_owned() }
    }
}
