//! Which thread a record is about, for a source that decides which records to keep.

use crate::cursor::Cursor;
use crate::events::Events;
use crate::record::{Header, SampleId, SideBand, kind};
use crate::sample::Sample;

/// What a record says about a thread's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadChange<'a> {
    /// With a tracepoint's data.
    Sample(&'a [u8]),
    /// The thread started this process or, if that is its own, a thread.
    Fork(i32),
    Exec,
    Map,
    Exit,
    /// It left its CPU to wait for more than that CPU.
    Blocked,
    /// It entered a CPU, or was preempted.
    Switch,
    /// Any other record about the thread.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct ThreadRecord<'a> {
    /// `None` if the counter that wrote it only tracks processes.
    pub event: Option<usize>,
    pub pid: i32,
    pub tid: i32,
    pub time: Option<u64>,
    pub cpu: Option<i32>,
    pub change: ThreadChange<'a>,
}

impl<'a> ThreadRecord<'a> {
    /// `None` for a record that is damaged, or is about no thread.
    pub fn parse(events: &Events, record: &'a [u8]) -> Option<Self> {
        let header = Header::parse(record, events.endian)?;
        let body = Cursor::new(record.get(Header::SIZE..)?, events.endian);
        if header.kind == kind::SAMPLE {
            let (event, mut sample) = (events.of_sample(record)?, Sample::new(header.mode()));
            sample.read(&events.list[event].attr, body)?;
            let (Sample { time, cpu, .. }, (pid, tid)) = (&sample, sample.task?);
            let change = ThreadChange::Sample(sample.raw);
            return Some(Self { event: Some(event), pid, tid, time: *time, cpu: *cpu, change });
        }
        let SampleId { task, time, id, cpu } = SampleId::parse(events.of_side_band(record)?, body)?;
        let (mut pid, tid) = task?;
        let change = match SideBand::parse(header, body)? {
            SideBand::Fork { pid, .. } => ThreadChange::Fork(pid),
            SideBand::Comm { exec: true, .. } => ThreadChange::Exec,
            SideBand::Mmap(_) => ThreadChange::Map,
            SideBand::Exit { pid: own, .. } => {
                // The `sample_id` of a thread that is nearly gone can have -1.
                pid = own;
                ThreadChange::Exit
            }
            SideBand::Switch { leaves: true, preempted: false } => ThreadChange::Blocked,
            SideBand::Switch { .. } => ThreadChange::Switch,
            SideBand::Comm { .. } => ThreadChange::Other,
            _ => return None,
        };
        Some(Self { event: events.with_id(id), pid, tid, time, cpu, change })
    }
}
