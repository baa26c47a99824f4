//! Writes the column `call_targets`: the functions that were really sampled below a call.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use perfpipe_table::CallTarget;
use perfpipe_table::view::Weight;

use crate::sampled_function::Hit;

/// More targets of one call are left out.
const MAX_TARGETS: usize = 16;

#[derive(Default)]
pub(crate) struct CallTargets {
    /// The `sym` and `dso` of each function.
    pub functions: Vec<(Option<Arc<str>>, Option<String>)>,
    /// For an event and a caller's frame, the functions that it called and the weight below each.
    pub by_frame: HashMap<(usize, usize), Vec<(usize, Weight)>>,
}

impl CallTargets {
    /// For the hits of one event at one instruction or line.
    pub fn describe<'a, P: 'a>(
        &self,
        hits: impl IntoIterator<Item = &'a Hit<P>>,
    ) -> Option<String> {
        let mut sums = HashMap::<_, Weight>::default();
        let targets = hits.into_iter().filter_map(|hit| self.by_frame.get(&(hit.event, hit.leaf)));
        for &(function, weight) in targets.flatten() {
            if let (Some(sym), dso) = &self.functions[function] {
                *sums.entry((sym, dso)).or_default() += weight;
            }
        }
        let mut sums = Vec::from_iter(sums);
        // A stub is on the way to the function, and no target of its own.
        sums.retain(|((sym, _), _)| !sym.ends_with("@plt"));
        sums.sort_unstable_by_key(|&(name, weight)| (Reverse(weight.period), name));
        let targets =
            sums.into_iter().take(MAX_TARGETS).map(|((sym, dso), Weight { count, period })| {
                CallTarget { sym: sym.to_string(), dso: dso.clone(), count, period }
            });
        CallTarget::write(&Vec::from_iter(targets))
    }
}
