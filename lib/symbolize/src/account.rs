//! Counts the samples that got no name, to say where they are and why.

use std::collections::BTreeMap;
use std::fmt;

use perfpipe_binary::ObjectKind;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::STATE;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::{Text, Weights};

use crate::places::{Need, Places};

/// An object in which samples lack names.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Nameless {
    pub path: String,
    /// Those samples, in percent of all.
    pub percent: f64,
    pub reason: String,
    pub cure: &'static str,
}

impl fmt::Display for Nameless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, percent, reason, cure } = self;
        write!(f, "no names for {percent:.1}% of samples, in {path} ({reason}): {cure}")
    }
}

/// Samples by path, reason and cure.
type Counts = BTreeMap<(String, String, &'static str), f64>;

/// An object with a smaller share of the samples is not remembered.
const NEGLIGIBLE: f64 = 1e-4;

#[derive(Default)]
pub(crate) struct Account {
    total: f64,
    nowhere: f64,
    by_answer: Vec<f64>,
    /// The counts of places that are forgotten.
    settled: Counts,
}

impl Account {
    pub fn add(&mut self, batch: &RecordBatch, leaves: &[Need]) {
        let (weights, states) = (Weights::new(batch), Text::new(batch, STATE));
        for (row, need) in leaves.iter().enumerate() {
            let count = weights.get(row).count as f64;
            self.total += count;
            match *need {
                Need::Nothing | Need::Address | Need::Question(_) => {}
                // The source says which stretches of time have no place, and why.
                Need::Nowhere if states.key(row).is_some() => {}
                Need::Nowhere => self.nowhere += count,
                Need::Answer(answer) => {
                    if answer as usize >= self.by_answer.len() {
                        self.by_answer.resize(answer as usize + 1, 0.0);
                    }
                    self.by_answer[answer as usize] += count;
                }
            }
        }
    }

    /// Readies it for the places to be forgotten.
    pub fn settle(&mut self, places: &Places) {
        self.settled = self.counts(places);
        self.settled.retain(|_, count| *count > NEGLIGIBLE * self.total);
        self.by_answer.clear();
    }

    fn counts(&self, places: &Places) -> Counts {
        let mut counts = self.settled.clone();
        for (answer, count) in (0..).zip(&self.by_answer).filter(|(_, count)| **count != 0.0) {
            if let Some((reason, cure)) = explain(places, answer) {
                let path = places.subject(answer).0.id.path.clone();
                *counts.entry((path, reason, cure)).or_default() += count;
            }
        }
        counts
    }

    pub fn nameless(&self, places: &Places, least: f64) -> Vec<Nameless> {
        let mut counts = self.counts(places);
        counts.insert(("[unknown]".into(), "no object and offset".into(), UNMAPPED), self.nowhere);
        let nameless = counts.into_iter().map(|((path, reason, cure), count)| Nameless {
            path,
            percent: 100.0 * count / self.total,
            reason,
            cure,
        });
        let mut nameless: Vec<_> = nameless.filter(|it| it.percent > least).collect();
        nameless.sort_by(|a, b| b.percent.total_cmp(&a.percent));
        nameless
    }
}

const UNMAPPED: &str = "the input does not say what was at these addresses; record as root and \
                        from the program's start, and import perf.data rather than text";

/// Why the answer has no name that a person gave, and the cure. `None` if it has one.
fn explain(places: &Places, answer: u32) -> Option<(String, &'static str)> {
    let (object, named) = places.subject(answer);
    let names = match object.names.as_ref()? {
        Ok(names) => names,
        Err(miss) => return Some((miss.to_string(), miss.hint())),
    };
    let is_invented = |id| names.is_stripped() && places.strings.get(id).starts_with("sub_");
    if named.func != NONE && !is_invented(named.func) {
        return None;
    }
    let (reason, cure) = match object.kind {
        ObjectKind::Jit => ("not in the JIT map", "have the runtime list all of its code there"),
        ObjectKind::Vdso => ("stripped", "install the debug package of the kernel"),
        _ if names.is_stripped() => {
            ("stripped", "install its debug package, pass --debug-dir, or set DEBUGINFOD_URLS")
        }
        _ => ("no symbol holds the addresses", "`pagg -k dso,address` lists them"),
    };
    Some((reason.to_owned(), cure))
}
