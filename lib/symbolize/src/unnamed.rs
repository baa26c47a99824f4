//! Counts the samples that got no name, to say where they are and why.

use std::fmt;

use foldhash::HashMap;
use perfpipe_binary::{ObjectId, ObjectKind};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::STATE;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::{Text, Weights};
use rayon::prelude::*;

use crate::cache::{AddressCache, Lookup};
use crate::placeholder::is_placeholder;
use crate::stripped;

/// An object in which samples lack names.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UnnamedObject {
    pub path: String,
    /// Those samples, in percent of all.
    pub percent: f64,
    pub reason: String,
    pub hint: String,
}

impl fmt::Display for UnnamedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, percent, reason, hint } = self;
        write!(f, "no names for {percent:.1}% of samples, in {path} ({reason}): {hint}")
    }
}

/// Samples by path, reason and hint.
type Counts = HashMap<(String, String, Hint), f64>;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Hint {
    Fixed(&'static str),
    /// It takes a search of the package database, so it is worked out only if it is shown.
    Stripped(ObjectId),
}

/// An object with a smaller share of the samples is not remembered.
const NEGLIGIBLE: f64 = 1e-4;

#[derive(Default)]
pub(crate) struct UnnamedSamples {
    total: f64,
    without_object: f64,
    by_result: Vec<f64>,
    /// The counts of addresses that the cache has dropped.
    kept: Counts,
}

impl UnnamedSamples {
    pub fn add(&mut self, batch: &RecordBatch, leaves: &[Lookup]) {
        let (weights, states) = (Weights::new(batch), Text::new(batch, STATE));
        for (row, lookup) in leaves.iter().enumerate() {
            let count = weights.get(row).count as f64;
            self.total += count;
            match *lookup {
                Lookup::Named | Lookup::JitNamed | Lookup::Pending(_) => {}
                // The source says which stretches of time have no place, and why.
                Lookup::NoObject if states.key(row).is_some() => {}
                Lookup::NoObject => self.without_object += count,
                Lookup::Found(result) => {
                    if result as usize >= self.by_result.len() {
                        self.by_result.resize(result as usize + 1, 0.0);
                    }
                    self.by_result[result as usize] += count;
                }
            }
        }
    }

    /// Readies it for the cache to be emptied.
    pub fn keep_counts(&mut self, cache: &AddressCache) {
        self.kept = self.counts(cache);
        self.kept.retain(|_, count| *count > NEGLIGIBLE * self.total);
        self.by_result.clear();
    }

    fn counts(&self, cache: &AddressCache) -> Counts {
        let mut counts = self.kept.clone();
        for (result, count) in (0..).zip(&self.by_result).filter(|(_, count)| **count != 0.0) {
            if let Some((reason, hint)) = explain(cache, result) {
                let path = cache.subject(result).0.id.path.clone();
                *counts.entry((path, reason, hint)).or_default() += count;
            }
        }
        counts
    }

    pub fn unnamed(&self, cache: &AddressCache, least: f64) -> Vec<UnnamedObject> {
        let mut counts = self.counts(cache);
        counts.insert(
            ("[unknown]".into(), "no object and offset".into(), Hint::Fixed(UNMAPPED)),
            self.without_object,
        );
        let shares = counts.into_iter().map(|(key, count)| (key, 100.0 * count / self.total));
        let notable = Vec::from_iter(shares.filter(|it| it.1 > least));
        let unnamed = notable.into_par_iter().map(|((path, reason, hint), percent)| {
            let hint = match hint {
                Hint::Fixed(hint) => hint.to_owned(),
                Hint::Stripped(id) => stripped::hint(&id),
            };
            UnnamedObject { path, percent, reason, hint }
        });
        let mut unnamed: Vec<_> = unnamed.collect();
        unnamed.sort_by(|a, b| {
            b.percent
                .total_cmp(&a.percent)
                .then_with(|| (&a.path, &a.reason).cmp(&(&b.path, &b.reason)))
        });
        unnamed
    }
}

const UNMAPPED: &str = "the input does not say what was at these addresses; record as root and \
                        from the program's start, and import perf.data rather than text";

/// Why the result has no name that a person gave, and the hint. `None` if it has one.
fn explain(cache: &AddressCache, result: u32) -> Option<(String, Hint)> {
    let (object, named) = cache.subject(result);
    let names = match object.names.as_ref()? {
        Ok(names) => names,
        Err(miss) => return Some((miss.to_string(), Hint::Fixed(miss.hint()))),
    };
    let is_invented = |id| names.is_stripped() && is_placeholder(cache.strings.get(id));
    if named.func != NONE && !is_invented(named.func) {
        return None;
    }
    let (reason, hint) = match object.kind {
        ObjectKind::Jit => (
            "not in the JIT map",
            "have the runtime list all of its code there; if it does so late, save the table and \
             run psym on it again",
        ),
        ObjectKind::Vdso => ("stripped", "install the debug package of the kernel"),
        _ if names.is_stripped() => {
            return Some(("stripped".to_owned(), Hint::Stripped(object.id.clone())));
        }
        _ => ("no symbol holds the addresses", "`pagg -k dso,address` lists them"),
    };
    Some((reason.to_owned(), Hint::Fixed(hint)))
}
