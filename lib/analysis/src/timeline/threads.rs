//! Tells a timeline's threads apart. Ids mean nothing outside their host and their recording.

use anyhow::Result;
use perfpipe_table::columns::STARTED;
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::{RecordBatch, RowSet, Value, Values};

use super::Timeline;

/// The tag that the manual gives to tell machines apart.
const HOST: &str = "host";

#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Thread {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// Its last name, for [`super::Steps::text`].
    pub comm: u32,
    pub(super) origin: u32,
    pub(super) named_at: Option<i64>,
}

pub(super) struct ThreadIds {
    /// The origin, `pid` and `tid`. Without a `tid`, the `comm` tells threads apart.
    threads: Distinct<(u32, Option<i32>, Option<i32>, u32)>,
    origins: RowSet,
    /// The host and the start of each origin.
    spelled: Vec<[Option<String>; 2]>,
}

impl ThreadIds {
    pub fn new() -> Result<Self> {
        let origins = RowSet::new([HOST, STARTED])?;
        Ok(Self { threads: Distinct::default(), origins, spelled: Vec::new() })
    }
}

impl Timeline {
    /// The origin of each row.
    pub(super) fn origins(&mut self, batch: &RecordBatch) -> Result<Vec<u32>> {
        let ThreadIds { origins, spelled, .. } = &mut self.thread_ids;
        let ids = origins.intern(batch)?;
        let new = origins.take(&Vec::from_iter(spelled.len() as u32..origins.len() as u32));
        let values = [Values::new(HOST, new.column(0))?, Values::new(STARTED, new.column(1))?];
        for row in 0..new.num_rows() {
            let known =
                values.each_ref().map(|it| Some(it.get(row)).filter(|it| *it != Value::Null));
            let [host, started] = known.map(|it| it.as_ref().map(Value::to_string));
            self.started = self.started.take().into_iter().chain(started.clone()).min();
            spelled.push([host, started]);
        }
        Ok(ids)
    }

    /// The thread's place in [`Self::threads`].
    pub(super) fn thread(&mut self, seen: Thread) -> u32 {
        let comm = if seen.tid.is_some() { NONE } else { seen.comm };
        let id = self.thread_ids.threads.intern((seen.origin, seen.pid, seen.tid, comm));
        match self.threads.get_mut(id as usize) {
            Some(known) if known.named_at > seen.named_at => {}
            Some(known) => *known = seen,
            None => self.threads.push(seen),
        }
        id
    }

    /// For each thread, what follows its name to tell it from those of other hosts and recordings:
    /// ` on HOST`, ` from START`, both, or nothing.
    pub fn thread_origins(&self) -> Vec<String> {
        let spelled = &self.thread_ids.spelled;
        let origins = || self.threads.iter().map(|thread| &spelled[thread.origin as usize]);
        let hosts: foldhash::HashSet<_> = origins().map(|[host, _]| host).collect();
        let recordings: foldhash::HashSet<_> = origins().collect();
        let part = |word, text: &Option<String>, tells: bool| match text {
            Some(text) if tells => format!(" {word} {text}"),
            _ => String::new(),
        };
        let spell = |[host, started]: &[_; 2]| {
            part("on", host, hosts.len() > 1)
                + &part("from", started, recordings.len() > hosts.len())
        };
        origins().map(spell).collect()
    }
}
