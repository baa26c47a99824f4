//! Where a call leads, going by the samples and else by the instruction.

use std::cmp::Reverse;

use foldhash::HashMap;
use perfpipe_table::view::Weight;

use super::figures::Figures;
use super::line::Link;
use super::model::{Instruction, Listing};

/// A function that was sampled below an instruction.
pub(super) struct Callee<'a> {
    pub sym: &'a str,
    pub dso: Option<&'a str>,
    /// For each column of figures.
    pub weights: Vec<Weight>,
}

impl Callee<'_> {
    pub fn link(&self) -> Link {
        Link::Function { sym: self.sym.to_owned(), dso: self.dso.map(str::to_owned), address: None }
    }
}

/// Heaviest first.
pub(super) fn callees<'a>(
    listing: &'a Listing,
    figures: &Figures,
    instruction: &Instruction,
) -> Vec<Callee<'a>> {
    let mut sums = HashMap::<_, Vec<Weight>>::default();
    for (column, event) in figures.columns_of_calls() {
        for target in listing.call_targets.get(&(instruction.id, event)).into_iter().flatten() {
            let none = || vec![Weight::default(); figures.totals.len()];
            let weights = sums.entry((&*target.sym, target.dso.as_deref())).or_insert_with(none);
            weights[column] += Weight { count: target.count, period: target.period };
        }
    }
    let mut callees =
        Vec::from_iter(sums.into_iter().map(|((sym, dso), weights)| Callee { sym, dso, weights }));
    callees.sort_by_key(|it| (Reverse(figures.heat(&it.weights).to_bits()), it.sym, it.dso));
    callees
}
