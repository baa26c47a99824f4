//! Finds the object behind code that is not mapped from the start of its own file.
//!
//! This reads files and memory, so it waits until a mapping is first sampled. By then a copy of
//! code is also complete.

use perfpipe_binary::{CodeOffset, Member};

use super::objects::{ObjectRole, Objects, Searches};
use crate::host::{HUGE_PAGE, Host};
use crate::processes::maps::Mapping;
use crate::processes::task::Process;

/// Replaces a provisional mapping by what is really there, and gives the part around the address.
#[cold]
pub(super) fn confirm(
    objects: &mut Objects,
    host: &mut dyn Host,
    process: &mut Process,
    mapping: Mapping,
    address: u64,
) -> Mapping {
    let (pid, own) = (process.pid, Mapping { is_provisional: false, ..mapping });
    let mut parts = process.maps.replaced_by(&own);
    parts.retain(|original| is_copied(objects, host, pid, original));
    let member = parts.is_empty().then(|| member(objects, host, pid, &own, address)).flatten();
    // Beside one member, the mapping may hold others.
    for part in [member.unwrap_or(own)].into_iter().chain(parts) {
        process.maps.insert(Mapping { is_provisional: false, ..part });
    }
    process.maps.find(address).copied().unwrap_or(own)
}

/// Whether the code that this mapping had is still at its addresses.
fn is_copied(objects: &mut Objects, host: &mut dyn Host, pid: i32, original: &Mapping) -> bool {
    let object = &mut objects.list[original.object as usize];
    if !object.searches.may_be_copied() {
        return false;
    }
    let answer = host.is_copy(&object.id, pid, original.start..original.end, original.offset);
    // Unlike a library, a program is never unloaded to make room for other code.
    let is_copy = answer.unwrap_or(object.is_program && original.end - original.start >= HUGE_PAGE);
    object.searches.mismatches += usize::from(answer == Some(false));
    if is_copy {
        // Its addresses would lead the host to the copy, which may have the same build id.
        object.preserve(host, pid, &Mapping { start: 0, end: 0, ..*original });
    }
    is_copy
}

/// The part of the mapping that belongs to the member of an archive at this address.
fn member(
    objects: &mut Objects,
    host: &mut dyn Host,
    pid: i32,
    mapping: &Mapping,
    address: u64,
) -> Option<Mapping> {
    let archive = &mut objects.list[mapping.object as usize];
    if mapping.area.is_some() || !archive.searches.may_have_member(mapping.offset) {
        return None;
    }
    // The host then has the file open already.
    archive.preserve(host, pid, mapping);
    let code = CodeOffset { mapped: mapping.offset, sampled: mapping.offset_of(address) };
    let Searches { members, plain_offsets, .. } = &mut archive.searches;
    let holds_code = |member: &Member| member.offsets.contains(&code.sampled);
    if !members.iter().any(holds_code) {
        match host.find_member(&archive.id, pid, mapping.start..mapping.end, code) {
            Some(member) => members.push(member),
            None => plain_offsets.push(mapping.offset),
        }
    }
    let Member { id, offsets } = members.iter().find(|it| holds_code(it))?.clone();
    let name = archive.name.clone();
    let object = objects.intern(id, ObjectRole::Plain, |_| name);
    objects.list[object as usize].not_preserved_in = None;
    let start = address.saturating_sub(code.sampled - offsets.start);
    let part = mapping.within(start, address.saturating_add(offsets.end - code.sampled));
    Some(Mapping { object, offset: part.offset.wrapping_sub(offsets.start), ..part })
}
