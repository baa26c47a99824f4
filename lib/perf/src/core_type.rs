//! The names that perf gives to the events of a hybrid CPU, which has a PMU for each core type.

use crate::generic::{EVENTS, HARDWARE};

/// Intel's core types, which only a hybrid CPU has.
pub(crate) const INTEL_CORE_TYPES: [&str; 3] = ["cpu_core", "cpu_atom", "cpu_lowpower"];

/// How the names of the generic cache events start.
const CACHES: [&str; 6] = ["L1-", "LLC-", "dTLB-", "iTLB-", "branch-", "node-"];

/// Whether a PMU of this name can be one of several core types. Arm's are named after their core,
/// as `armv8_cortex_a53` is, or numbered, as `armv8_pmuv3_1` is.
pub(crate) fn is_core_type(pmu: &str) -> bool {
    let is_arm = ["armv7_", "armv8_", "armv9_"].iter().any(|it| pmu.starts_with(it));
    INTEL_CORE_TYPES.contains(&pmu)
        || is_arm && pmu != "armv8_pmuv3"
        || pmu.starts_with("apple_") && pmu.ends_with("_pmu")
}

/// The PMU in a name such as `cpu_core/cycles/u`, if it is a core type, and the name that all core
/// types share: `cycles:u`.
pub fn split_core_type(event: &str) -> Option<(&str, String)> {
    split_pmu(event).filter(|(pmu, _)| is_core_type(pmu))
}

/// Like [`split_core_type`], for any PMU.
pub(crate) fn split_pmu(event: &str) -> Option<(&str, String)> {
    let (pmu, rest) = event.split_once('/')?;
    let (terms, modifiers) = rest.rsplit_once('/')?;
    let modifiers = modifiers.trim_start_matches(':');
    let shared = match terms.split_once(',') {
        Some((name, terms)) if is_generic(name) => format!("{name}/{terms}/{modifiers}"),
        // Such terms mean something else on each core type.
        _ if terms.is_empty() || terms.contains([',', '=']) => event.to_owned(),
        // perf puts modifiers inside the slashes, after them, or both.
        _ if modifiers.is_empty() || terms.contains(':') => format!("{terms}{modifiers}"),
        _ => format!("{terms}:{modifiers}"),
    };
    Some((pmu, shared))
}

fn is_generic(name: &str) -> bool {
    EVENTS.iter().any(|event| event.0 == HARDWARE && event.2.contains(&name))
        || CACHES.iter().any(|cache| name.starts_with(cache))
}
