//! The names of a recording's events: the core types of a hybrid CPU share one, and all others
//! differ.

use foldhash::{HashMap, HashSet};

use crate::attr::Attr;
use crate::core_type::{INTEL_CORE_TYPES, is_core_type, split_pmu};
use crate::events::Event;
use crate::generic::{EVENTS, HARDWARE, HARDWARE_CACHE, RAW};

/// The type of the PMU that a generic event is tied to, which only a hybrid CPU calls for.
fn core_type(attr: &Attr) -> Option<u32> {
    let pmu = (attr.config >> 32) as u32;
    (pmu != 0 && [HARDWARE, HARDWARE_CACHE].contains(&attr.kind)).then_some(pmu)
}

/// A name for an event whose recording gives it none.
pub(super) fn default_name(attr: &Attr) -> String {
    let config = if core_type(attr).is_some() { attr.config & 0xffff_ffff } else { attr.config };
    let known = EVENTS.iter().find(|event| (event.0, event.1) == (attr.kind, config));
    let name = match known {
        Some((_, _, names)) => names[0].to_owned(),
        None if attr.kind == RAW => format!("r{:x}", attr.config),
        None => format!("{}/config={config:#x}/", attr.kind),
    };
    let mode = match (attr.exclude_user, attr.exclude_kernel) {
        (false, true) => "u",
        (true, false) => "k",
        _ => "",
    };
    let modifiers = mode.to_owned() + &"p".repeat(attr.precise_ip.into());
    if modifiers.is_empty() { name } else { format!("{name}:{modifiers}") }
}

/// Gives the events their final names. `pmus` has the name of each type of event.
pub(super) fn make_unique(events: &mut [Event], pmus: &HashMap<u32, String>) {
    let mut seen: HashMap<(String, Option<String>), usize> = HashMap::default();
    // An Arm CPU with one type of core names its PMU in the same way.
    let named = events.iter().filter_map(|event| event.name.split('/').next());
    let all = named.chain(pmus.values().map(String::as_str));
    let is_hybrid = all.filter(|pmu| is_core_type(pmu)).collect::<HashSet<_>>().len() > 1;
    for event in events {
        move_core_type(event, pmus, is_hybrid);
        // Two events of one name would have their weights added.
        let times = seen.entry((event.name.clone(), event.pmu.clone())).or_default();
        *times += 1;
        if *times > 1 {
            event.name += &format!("#{times}");
        }
    }
}

/// Makes `cpu_core/cycles/u` the event `cycles:u` of the PMU `cpu_core`.
fn move_core_type(event: &mut Event, pmus: &HashMap<u32, String>, is_hybrid: bool) {
    let core_type = core_type(&event.attr);
    let is_core = |pmu: &str| INTEL_CORE_TYPES.contains(&pmu) || is_hybrid && is_core_type(pmu);
    // Without a PMU the slashes hold the event's terms, as in `cycles/period=1000/`.
    let is_pmu = |pmu: &str| {
        is_core(pmu) || core_type.is_some_and(|it| pmus.get(&it).is_none_or(|name| name == pmu))
    };
    if let Some((pmu, name)) = split_pmu(&event.name).filter(|it| is_pmu(it.0)) {
        (event.pmu, event.name) = (Some(pmu.to_owned()), name);
    } else {
        let own = pmus.get(&event.attr.kind).filter(|name| is_core(name));
        let name = |it| pmus.get(&it).cloned().unwrap_or_else(|| it.to_string());
        event.pmu = core_type.map(name).or(own.cloned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_core_types_share_a_name() {
        let cases = [
            ("cpu_core/cycles:ppp/", 0, 4 << 32, "cycles:ppp cpu_core"),
            ("cpu_atom/cycles/ppp", 0, 7 << 32, "cycles:ppp cpu_atom"),
            ("cpu_atom/cycles:ppp/", 0, 7 << 32, "cycles:ppp#2 cpu_atom"),
            ("cpu_atom/branches,period=9/u", 0, 7 << 32 | 4, "branches/period=9/u cpu_atom"),
            ("instructions/period=9/", 0, 4 << 32 | 1, "instructions/period=9/ cpu_core"),
            ("armv8_cortex_a53/cycles/", 0, 8 << 32, "cycles armv8_cortex_a53"),
            ("cpu_core/event=0x3c/", 4, 0x3c, "cpu_core/event=0x3c/ cpu_core"),
            ("armv8_cortex_a72/br_retired/u", 9, 0x21, "br_retired:u armv8_cortex_a72"),
            ("cpu/cycles/", 5, 0x3c, "cpu/cycles/ -"),
            ("cpu-clock", 1, 0, "cpu-clock -"),
        ];
        let mut events = cases.map(|(name, kind, config, _)| Event {
            name: name.into(),
            attr: Attr { kind, config, ..Default::default() },
            ..Default::default()
        });
        make_unique(&mut events, &[(4, "cpu_core".to_owned())].into_iter().collect());
        let found = events.map(|it| format!("{} {}", it.name, it.pmu.unwrap_or("-".into())));
        assert_eq!(found, cases.map(|case| case.3));
    }
}
