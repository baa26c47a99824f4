//! A first look at a record, for a source that decides which to replay.

use super::{Cursor, Events, Header, Sample, SideBand, Trailer, kind};

/// What a record says about a thread's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// With a tracepoint's data.
    Sample(&'a [u8]),
    /// The thread started this process or, if that is its own, a thread.
    Fork(i32),
    Exec,
    Map,
    Exit,
    /// Any other record about the thread.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Glance<'a> {
    /// `None` if the counter that wrote it only tracks processes.
    pub event: Option<usize>,
    pub pid: i32,
    pub tid: i32,
    pub time: Option<u64>,
    pub cpu: Option<i32>,
    pub change: Change<'a>,
}

impl Events {
    /// `None` for a record that is damaged, or is about no thread.
    pub fn glance<'a>(&self, record: &'a [u8]) -> Option<Glance<'a>> {
        let header = Header::parse(record, self.endian)?;
        let body = Cursor::new(record.get(Header::SIZE..)?, self.endian);
        if header.kind == kind::SAMPLE {
            let (event, mut sample) = (self.of_sample(record)?, Sample::new(header.mode()));
            sample.read(&self.list[event].attr, body)?;
            let (Sample { time, cpu, .. }, (pid, tid)) = (&sample, sample.task?);
            let change = Change::Sample(sample.raw);
            return Some(Glance { event: Some(event), pid, tid, time: *time, cpu: *cpu, change });
        }
        let Trailer { task, time, id, cpu } = Trailer::parse(self.of_side_band(record)?, body)?;
        let (mut pid, tid) = task?;
        let change = match SideBand::parse(header, body)? {
            SideBand::Fork { pid, .. } => Change::Fork(pid),
            SideBand::Comm { exec: true, .. } => Change::Exec,
            SideBand::Mmap(_) => Change::Map,
            SideBand::Exit { pid: own, .. } => {
                // The trailer of a thread that is nearly gone can have -1.
                pid = own;
                Change::Exit
            }
            SideBand::Comm { .. } | SideBand::Switch { .. } => Change::Other,
            _ => return None,
        };
        Some(Glance { event: self.with_id(id), pid, tid, time, cpu, change })
    }
}
