//! Keeps the names of events distinct, since weights are summed by name.

use crate::event::spec::{EventSpec, Group};

/// Whether the two could count the same thing at the same time.
fn overlaps(one: &Group, other: &Group) -> bool {
    let is_nested = match (&one.cgroup, &other.cgroup) {
        (Some(one), Some(other)) => one.contains(other) || other.contains(one),
        _ => true,
    };
    let (own, others) = (&one.leader().core, &other.leader().core);
    is_nested && (own.is_none() || others.is_none() || own == others)
}

/// Whether both are the same lone event, and could count at the same time.
pub fn is_duplicate(one: &Group, other: &Group) -> bool {
    let is_same = |one: &EventSpec, other: &EventSpec| {
        one.code == other.code && one.filter == other.filter && one.name() == other.name()
    };
    matches!((&one.members[..], &other.members[..]), ([one], [other]) if is_same(one, other))
        && overlaps(one, other)
}

/// Drops a lone event that is there already. Any other event whose name is taken gets `#2`.
pub fn make_names_unique(groups: Vec<Group>) -> Vec<Group> {
    let (mut kept, mut names) = (Vec::<Group>::new(), Vec::<Vec<String>>::new());
    for mut group in groups {
        if kept.iter().any(|other| is_duplicate(&group, other)) {
            continue;
        }
        let overlapping = kept.iter().zip(&names).filter(|it| overlaps(&group, it.0));
        let mut taken: Vec<&String> = overlapping.flat_map(|it| it.1).collect();
        taken.sort_unstable();
        let mut own = Vec::new();
        for event in &mut group.members {
            let first = event.name();
            for number in 2.. {
                let name = event.name();
                if taken.binary_search(&&name).is_err() && !own.contains(&name) {
                    own.push(name);
                    break;
                }
                event.terms.name = Some(format!("{first}#{number}"));
            }
        }
        kept.push(group);
        names.push(own);
    }
    kept
}
