//! Copies a sample without the part of its stack dump that the kernel left unwritten.

use crate::attr::sample_type::STACK_USER;
use crate::cursor::{Cursor, Endian};
use crate::events::Events;
use crate::record::{Header, kind};
use crate::sample::Sample;

/// Copying a shorter record takes less time than parsing it.
const MIN_SIZE_TO_TRIM: usize = 2048;

/// Appends a record that means the same as this one. A dump always has its full size, even if
/// the stack ends sooner, as most do.
#[inline]
pub fn append_trimmed(events: &Events, header: Header, record: &[u8], out: &mut Vec<u8>) {
    let is_dump = header.kind == kind::SAMPLE && record.len() >= MIN_SIZE_TO_TRIM;
    if !is_dump || trim(events, header, record, out).is_none() {
        out.extend_from_slice(record);
    }
}

fn trim(events: &Events, header: Header, record: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let attr = &events.list[events.of_sample(record)?].attr;
    if events.endian != Endian::Native || !attr.has(STACK_USER) {
        return None;
    }
    let body = Cursor::new(&record[Header::SIZE..], events.endian);
    let mut sample = Sample::new(header.mode());
    sample.read(attr, body)?;
    let stack = sample.user?.stack;
    let start = stack.as_ptr().addr().checked_sub(record.as_ptr().addr())?;
    let room = Cursor::new(record.get(start.checked_sub(8)?..)?, events.endian).u64()? as usize;
    // Some room stays, since a dump that has none left is taken for a stack that was truncated.
    let kept = (stack.len() + 1).next_multiple_of(8);
    let size = header.size - room.checked_sub(kept)?;
    let first = out.len();
    out.extend_from_slice(&record[..start + kept]);
    out.extend_from_slice(&record[start + room..]);
    out[first + 6..][..2].copy_from_slice(&(size as u16).to_ne_bytes());
    out[first + start - 8..][..8].copy_from_slice(&(kept as u64).to_ne_bytes());
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::literal::{record, words};
    use crate::sample_type::{CGROUP, IP, REGS_USER};
    use crate::{Attr, Event};

    const ROOM: usize = 4096;

    fn sample(used: usize) -> Vec<u8> {
        let dump = (0..ROOM).map(|it| it as u8).collect();
        let body =
            [words(&[0x1000, 2, 0x77, ROOM as u64]), dump, words(&[used as u64, 9])].concat();
        record(kind::SAMPLE, 0, &body)
    }

    #[test]
    fn a_trimmed_sample_means_the_same() {
        let sample_type = IP | REGS_USER | STACK_USER | CGROUP;
        let attr = Attr { sample_type, sample_regs_user: 1, ..Attr::default() };
        let mut events = Events::default();
        events.add(Event { attr: attr.clone(), ..Event::default() }, []);
        let header = |record: &[u8]| Header::parse(record, Endian::Native).unwrap();
        let meaning = |record: &[u8]| {
            assert_eq!(header(record).size, record.len());
            let body = Cursor::new(&record[Header::SIZE..], Endian::Native);
            let mut sample = Sample::new(header(record).mode());
            sample.read(&attr, body).unwrap();
            let (cgroup, user) = (sample.tail(&attr).unwrap().cgroup, sample.user.unwrap());
            (sample.ip, user.registers.get(0), user.stack.to_vec(), user.stack_is_full, cgroup)
        };
        for used in [0, 1, 7, 8, 1000, ROOM - 9, ROOM - 8, ROOM - 1, ROOM] {
            let (record, mut out) = (sample(used), vec![0; 8]);
            append_trimmed(&events, header(&record), &record, &mut out);
            assert_eq!(meaning(&out[8..]), meaning(&record), "{used}");
            assert!(out.len() <= used + 80, "{used}");
        }
    }
}
