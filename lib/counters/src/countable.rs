//! Finds which events can be counted here.

use anyhow::Result;

use crate::diagnose::diagnose;
use crate::event::spec::Group;
use crate::event::terms::Terms;
use crate::refusal::{is_denial, is_unsupported};
use crate::trial::TrialOpener;

/// The groups to open in place of this one, and the names of the members that the machine lacks. A
/// member that may not count the kernel counts user mode, and its name says so.
pub fn countable(opener: &TrialOpener, mut group: Group) -> Result<(Vec<Group>, Vec<String>)> {
    let no_inherit = group.leader().terms.no_inherit;
    for (index, event) in group.members.iter_mut().enumerate() {
        event.terms = Terms { name: event.terms.name.take(), no_inherit, ..Terms::default() };
        event.modifiers.pinned &= index == 0;
        event.modifiers.exclusive &= index == 0;
        event.modifiers.read = false;
    }
    let mut lacking = Vec::new();
    while !group.members.is_empty() && opener.runs(&group) {
        let Err(refused) = opener.open_leniently(&mut group) else {
            return Ok((vec![group], lacking));
        };
        let (event, is_invalid) =
            (&group.members[refused.member], refused.error.raw_os_error() == Some(libc::EINVAL));
        let fits_alone = || refused.member > 0 && opener.opens_alone(&group, event.clone());
        if let Some(own) = event.in_user_mode().filter(|_| is_denial(&refused.error)) {
            group.members[refused.member] = own;
        } else if group.members.iter().any(|it| it.modifiers.weak) && fits_alone() {
            let mut groups = Vec::new();
            for event in &group.members {
                let (own, missing) =
                    countable(opener, Group { members: vec![event.clone()], ..group.clone() })?;
                groups.extend(own);
                lacking.extend(missing);
            }
            return Ok((groups, lacking));
        } else if (is_unsupported(&refused.error) || is_invalid)
            && event.code.is_hardware()
            && !fits_alone()
        {
            lacking.push(group.members.remove(refused.member).name());
        } else {
            return Err(diagnose(opener, &group, &refused));
        }
    }
    Ok((Vec::new(), lacking))
}
