//! Tells a timeline's threads apart. Ids mean nothing outside their host and their recording.

use anyhow::Result;
use perfpipe_table::columns::STARTED;
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::{RecordBatch, RowSet, Value, Values};

/// The tag that the manual gives to tell machines apart.
const HOST: &str = "host";

#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Thread {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub ppid: Option<i32>,
    /// That of its process, for `FrameTable::text`.
    pub cmdline: u32,
    /// Its last name, for `FrameTable::text`.
    pub comm: u32,
    pub(super) origin: u32,
    pub(super) named_at: Option<i64>,
}

/// The threads of a timeline. A thread's origin is its host and the start of its recording.
pub(super) struct ThreadTable {
    pub threads: Vec<Thread>,
    /// The origin, `pid` and `tid` of each. Without a `tid`, the `comm` tells threads apart.
    ids: Distinct<(u32, Option<i32>, Option<i32>, u32)>,
    origins: RowSet,
    /// The host and the start of each origin.
    origin_names: Vec<[Option<String>; 2]>,
}

impl ThreadTable {
    pub fn new() -> Result<Self> {
        let origins = RowSet::new([HOST, STARTED])?;
        Ok(Self {
            threads: Vec::new(),
            ids: Distinct::default(),
            origins,
            origin_names: Vec::new(),
        })
    }

    /// When the first recording began.
    pub fn started(&self) -> Option<&str> {
        self.origin_names.iter().filter_map(|[_, started]| started.as_deref()).min()
    }

    /// The origin of each row.
    pub fn origins(&mut self, batch: &RecordBatch) -> Result<Vec<u32>> {
        let Self { origins, origin_names, .. } = self;
        let ids = origins.intern(batch)?;
        let new = origins.take(&Vec::from_iter(origin_names.len() as u32..origins.len() as u32));
        let values = [Values::new(HOST, new.column(0))?, Values::new(STARTED, new.column(1))?];
        for row in 0..new.num_rows() {
            let known =
                values.each_ref().map(|it| Some(it.get(row)).filter(|it| *it != Value::Null));
            origin_names.push(known.map(|it| it.as_ref().map(Value::to_string)));
        }
        Ok(ids)
    }

    /// The thread's index in [`Self::threads`].
    pub fn intern(&mut self, seen: Thread) -> u32 {
        let comm = if seen.tid.is_some() { NONE } else { seen.comm };
        let id = self.ids.intern((seen.origin, seen.pid, seen.tid, comm));
        match self.threads.get_mut(id as usize) {
            Some(known) if known.named_at > seen.named_at => {}
            Some(known) => *known = seen,
            None => self.threads.push(seen),
        }
        id
    }

    pub fn origin_suffixes(&self) -> Vec<String> {
        let origins =
            || self.threads.iter().map(|thread| &self.origin_names[thread.origin as usize]);
        let hosts: foldhash::HashSet<_> = origins().map(|[host, _]| host).collect();
        let recordings: foldhash::HashSet<_> = origins().collect();
        let part = |word, text: &Option<String>, tells: bool| match text {
            Some(text) if tells => format!(" {word} {text}"),
            _ => String::new(),
        };
        let describe = |[host, started]: &[_; 2]| {
            part("on", host, hosts.len() > 1)
                + &part("from", started, recordings.len() > hosts.len())
        };
        origins().map(describe).collect()
    }
}
