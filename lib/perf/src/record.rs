//! Record headers, and the records other than samples.

use std::borrow::Cow;

use crate::attr::Attr;
use crate::attr::sample_type::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
use crate::cursor::{Cursor, Endian};

/// The `PERF_RECORD_*` types that the kernel writes and perfpipe reads.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const CGROUP: u32 = 19;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: u32,
    pub misc: u16,
    /// The record's length, with this header.
    pub size: usize,
}

impl Header {
    pub const SIZE: usize = 8;

    #[inline]
    pub fn parse(bytes: &[u8], endian: Endian) -> Option<Self> {
        let mut cursor = Cursor::new(bytes, endian);
        Some(Self { kind: cursor.u32()?, misc: cursor.u16()?, size: cursor.u16()?.into() })
    }

    #[inline]
    pub fn mode(self) -> Mode {
        match self.misc & 7 {
            1 => Mode::Kernel,
            2 => Mode::User,
            3 => Mode::Hypervisor,
            4 => Mode::Guest,
            5 => Mode::GuestUser,
            _ => Mode::Unknown,
        }
    }

    /// Bits 13 to 15 of `misc` mean something else in each type of record.
    fn flag(self, bit: u32) -> bool {
        self.misc >> bit & 1 == 1
    }
}

/// The processor's mode, which tells the address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Unknown,
    Kernel,
    User,
    Hypervisor,
    Guest,
    GuestUser,
}

impl Mode {
    /// The value of the column `mode`.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Mode::Unknown => None,
            Mode::Kernel => Some("kernel"),
            Mode::User => Some("user"),
            Mode::Hypervisor => Some("hypervisor"),
            Mode::Guest => Some("guest"),
            Mode::GuestUser => Some("guest_user"),
        }
    }
}

/// A new mapping.
#[derive(Clone, Debug)]
pub struct Mmap<'a> {
    pub mode: Mode,
    pub pid: i32,
    pub start: u64,
    pub length: u64,
    /// The offset in the file; for the kernel, the address of the symbol that `path` ends in.
    pub offset: u64,
    pub executable: bool,
    /// With escapes for the bytes that are not UTF-8.
    pub path: Cow<'a, str>,
    pub backing: Backing,
    /// When it was mapped, or 0 if that was before the recording.
    pub time: u64,
}

/// What a record says about the file behind a mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backing {
    Unknown,
    Inode { inode: u64, generation: u64 },
    BuildId(String),
}

impl Backing {
    pub(crate) fn hex(build_id: &[u8]) -> String {
        build_id.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// A side-band record: any but a sample.
pub enum SideBand<'a> {
    Mmap(Mmap<'a>),
    Comm {
        pid: i32,
        tid: i32,
        name: Cow<'a, str>,
        exec: bool,
    },
    /// `existing` marks one that perf made up for a process that was already running.
    Fork {
        pid: i32,
        tid: i32,
        parent_pid: i32,
        parent_tid: i32,
        existing: bool,
    },
    Exit {
        pid: i32,
        tid: i32,
    },
    Lost {
        id: u64,
        count: u64,
    },
    LostSamples {
        count: u64,
    },
    Throttle,
    /// The thread of the [`SampleId`] entered its CPU, or left it.
    Switch {
        leaves: bool,
        preempted: bool,
    },
    Cgroup {
        id: u64,
        path: Cow<'a, str>,
    },
    KernelSymbol {
        start: u64,
        length: u64,
        name: Cow<'a, str>,
        removed: bool,
    },
    Other,
}

impl<'a> SideBand<'a> {
    pub fn parse(header: Header, mut body: Cursor<'a>) -> Option<Self> {
        Some(match header.kind {
            kind::MMAP | kind::MMAP2 => SideBand::Mmap(parse_mmap(header, body)?),
            kind::COMM => {
                let (pid, tid) = (body.i32()?, body.i32()?);
                SideBand::Comm { pid, tid, name: body.text(), exec: header.flag(13) }
            }
            kind::FORK | kind::EXIT => {
                let [pid, parent_pid, tid, parent_tid] =
                    [body.i32()?, body.i32()?, body.i32()?, body.i32()?];
                match header.kind {
                    kind::EXIT => SideBand::Exit { pid, tid },
                    _ => SideBand::Fork {
                        pid,
                        tid,
                        parent_pid,
                        parent_tid,
                        existing: header.flag(13),
                    },
                }
            }
            kind::LOST => SideBand::Lost { id: body.u64()?, count: body.u64()? },
            // Samples that the user's own BPF filter dropped do not count as lost.
            kind::LOST_SAMPLES if !header.flag(15) => SideBand::LostSamples { count: body.u64()? },
            kind::THROTTLE => SideBand::Throttle,
            kind::SWITCH | kind::SWITCH_CPU_WIDE => {
                SideBand::Switch { leaves: header.flag(13), preempted: header.flag(14) }
            }
            kind::CGROUP => SideBand::Cgroup { id: body.u64()?, path: body.text() },
            kind::KSYMBOL => {
                let (start, length, _type, flags) =
                    (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
                let removed = flags & 1 == 1;
                SideBand::KernelSymbol { start, length: length.into(), name: body.text(), removed }
            }
            _ => SideBand::Other,
        })
    }
}

fn parse_mmap(header: Header, mut body: Cursor<'_>) -> Option<Mmap<'_>> {
    const PROT_EXEC: u32 = 4;
    let (pid, _tid) = (body.i32()?, body.i32()?);
    let (start, length, offset) = (body.u64()?, body.u64()?, body.u64()?);
    let (mut backing, mut executable) = (Backing::Unknown, !header.flag(13));
    if header.kind == kind::MMAP2 {
        backing = if header.flag(14) {
            let field = body.take(24)?;
            Backing::BuildId(Backing::hex(&field[4..][..usize::from(field[0]).min(20)]))
        } else {
            let _device = body.u64()?;
            Backing::Inode { inode: body.u64()?, generation: body.u64()? }
        };
        let (protection, _flags) = (body.u32()?, body.u32()?);
        executable |= protection & PROT_EXEC != 0;
    }
    let mode = header.mode();
    Some(Mmap { mode, pid, start, length, offset, executable, path: body.path(), backing, time: 0 })
}

/// The `sample_id` at the end of a side-band record.
#[derive(Default)]
pub struct SampleId {
    pub task: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub id: u64,
    pub cpu: Option<i32>,
}

impl SampleId {
    pub fn parse(attr: &Attr, body: Cursor<'_>) -> Option<Self> {
        let length = 8 * attr.words(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        let start = body.bytes.len().checked_sub(length).filter(|_| attr.sample_id_all)?;
        let mut cursor = Cursor { bytes: &body.bytes[start..], ..body };
        let mut field = |bit| attr.has(bit).then(|| cursor.words(1)).flatten();
        let [task, time, id, _, cpu, identifier] =
            [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER].map(&mut field).map(|it| it?.get(0));
        // The CPU is the first of two 32-bit halves.
        let half = |word: u64| (if body.endian.is_big() { word >> 32 } else { word }) as i32;
        let task = task.map(|word| (half(word), half(word.rotate_left(32))));
        Some(Self { task, time, id: identifier.or(id).unwrap_or(0), cpu: cpu.map(half) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::literal::{pair, record, words};

    fn parse(record: &[u8]) -> Option<SideBand<'_>> {
        let header = Header::parse(record, Endian::Native)?;
        SideBand::parse(header, Cursor::new(&record[Header::SIZE..], Endian::Native))
    }

    #[test]
    fn a_mapping_has_an_inode_or_a_build_id() {
        const USER: u16 = 2;
        let mapping = |misc, backing: &[u8]| {
            let (range, protection) =
                (words(&[pair(7, 8), 0x1000, 0x2000, 0x30]), words(&[pair(5, 0)]));
            let record =
                record(kind::MMAP2, misc, &[&range, backing, &protection, b"/bin/a\0\0"].concat());
            let Some(SideBand::Mmap(mmap)) = parse(&record) else { panic!("not a mapping") };
            assert_eq!((mmap.pid, mmap.start, mmap.length, mmap.offset), (7, 0x1000, 0x2000, 0x30));
            assert_eq!((mmap.mode, mmap.executable, &*mmap.path), (Mode::User, true, "/bin/a"));
            mmap.backing
        };
        assert_eq!(mapping(USER, &words(&[0, 42, 3])), Backing::Inode { inode: 42, generation: 3 });
        let build_id = [&[2, 0, 0, 0, 0xab, 0x01][..], &[0xff; 18]].concat();
        assert_eq!(mapping(USER | 1 << 14, &build_id), Backing::BuildId("ab01".into()));
    }

    #[test]
    fn a_fork_gives_both_pids_before_both_tids() {
        let fork = record(kind::FORK, 0, &words(&[pair(1, 2), pair(3, 4)]));
        assert!(matches!(
            parse(&fork),
            Some(SideBand::Fork { pid: 1, parent_pid: 2, tid: 3, parent_tid: 4, existing: false })
        ));
        assert!(parse(&fork[..20]).is_none());
    }

    #[test]
    fn the_sample_id_is_read_from_the_end() {
        let attr = Attr {
            sample_type: TID | TIME | CPU | IDENTIFIER,
            sample_id_all: true,
            ..Attr::default()
        };
        let body = words(&[0xdead, pair(7, 8), 500, pair(3, 0), 9]);
        let parse = |bytes| SampleId::parse(&attr, Cursor::new(bytes, Endian::Native));
        let SampleId { task, time, id, cpu } = parse(&body).unwrap();
        assert_eq!((task, time, id, cpu), (Some((7, 8)), Some(500), 9, Some(3)));
        assert!(parse(&body[16..]).is_none());
    }

    #[test]
    fn a_header_is_read_in_the_other_byte_order() {
        let bytes = [
            &9u32.swap_bytes().to_ne_bytes()[..],
            &0x100u16.to_ne_bytes(),
            &0x2800u16.to_ne_bytes(),
        ];
        let header = Header::parse(&bytes.concat(), Endian::Swapped).unwrap();
        assert_eq!((header.kind, header.mode(), header.size), (kind::SAMPLE, Mode::Kernel, 40));
    }
}
