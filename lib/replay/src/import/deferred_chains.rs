//! Joins deferred call chains to their samples.
//!
//! Since Linux 6.19 a sample's chain can end in a cookie. The user frames follow in a record with
//! the same cookie when the thread returns to user mode, and serve all samples since it left that.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use foldhash::HashMap;
use perfpipe_perf::{Cursor, Events, Header, SampleId, SideBand, Words, kind};

use crate::samples::AmendedSample;

/// The markers `PERF_CONTEXT_USER` and `PERF_CONTEXT_USER_DEFERRED`.
const USER: u64 = -512i64 as u64;
const DEFERRED: u64 = -640i64 as u64;

/// How many frames the kernel defers at most: as many as fit in a page.
const MAX_FRAMES: usize = 510;

/// The bytes that held records may take. Beyond that, the oldest sample goes without user frames.
const MAX_HELD: usize = 64 << 20;
/// Likewise for the threads' latest chains.
const MAX_LATEST: usize = 16 << 20;
/// About what an entry takes besides its bytes.
const OVERHEAD: usize = 128;

type UserFrames = Rc<[u64]>;

pub(super) struct HeldRecord {
    pub bytes: Vec<u8>,
    chain: ChainState,
}

enum ChainState {
    /// The record is no sample with a cookie.
    NotDeferred,
    Pending {
        tid: i32,
        cookie: u64,
    },
    Arrived(UserFrames),
    Missing,
}

#[derive(Default)]
pub(super) struct DeferredChains {
    /// Whether all other records wait behind a pending sample.
    keeps_order: bool,
    /// By their position in the recording.
    held: BTreeMap<u64, HeldRecord>,
    position: u64,
    held_bytes: usize,
    /// Samples that may overtake those that are held.
    released: VecDeque<HeldRecord>,
    /// The positions of each thread's pending samples.
    pending: HashMap<i32, Vec<u64>>,
    /// Each thread's latest cookie and frames. It can still be sampled on its way out of the kernel.
    latest: HashMap<i32, (u64, UserFrames)>,
    latest_bytes: usize,
}

fn cookie_of(chain: Words) -> Option<u64> {
    let last_two = chain.skip(chain.len().checked_sub(2)?);
    last_two.get(1).filter(|_| last_two.get(0) == Some(DEFERRED))
}

impl DeferredChains {
    /// Without `keeps_order`, a sleeping thread holds back nothing but its own samples.
    pub fn new(keeps_order: bool) -> Self {
        Self { keeps_order, ..Self::default() }
    }

    /// Takes the next record. Tells whether it is held, for [`Self::pop`] to give later.
    pub fn hold(&mut self, events: &Events, record: &[u8]) -> bool {
        let chain = self.state_of(events, record).unwrap_or(ChainState::NotDeferred);
        match chain {
            ChainState::Pending { tid, .. } => {
                self.pending.entry(tid).or_default().push(self.position);
            }
            ChainState::NotDeferred if !self.keeps_order || self.held.is_empty() => return false,
            _ => {}
        }
        let is_released = !self.keeps_order && matches!(chain, ChainState::Arrived(_));
        let held = HeldRecord { bytes: record.to_vec(), chain };
        self.held_bytes += held.size();
        if is_released {
            self.released.push_back(held);
        } else {
            self.held.insert(self.position, held);
            self.position += 1;
        }
        true
    }

    /// Also resolves the samples that the record decides. `None` unless it has a cookie.
    fn state_of(&mut self, events: &Events, record: &[u8]) -> Option<ChainState> {
        let header = Header::parse(record, events.endian)?;
        let mut body = Cursor::new(&record[Header::SIZE..], events.endian);
        match header.kind {
            kind::SAMPLE => {
                let sample = AmendedSample::read(events, record)?.sample;
                let (tid, cookie) = (sample.task.map_or(-1, |it| it.1), cookie_of(sample.chain)?);
                return Some(match self.latest.get(&tid).filter(|it| it.0 == cookie) {
                    Some((_, frames)) => ChainState::Arrived(frames.clone()),
                    None => ChainState::Pending { tid, cookie },
                });
            }
            kind::CALLCHAIN_DEFERRED => {
                let id = SampleId::parse(events.of_side_band(record)?, body).unwrap_or_default();
                let (cookie, count) = (body.u64()?, body.u64()?);
                let frames = body.words(count)?.iter().collect();
                self.resolve(id.task.map_or(-1, |it| it.1), Some((cookie, frames)));
            }
            // The frames that follow an exec are those of the new program.
            kind::COMM | kind::EXIT => match SideBand::parse(header, body)? {
                SideBand::Comm { tid, exec: true, .. } | SideBand::Exit { tid, .. } => {
                    self.resolve(tid, None)
                }
                _ => {}
            },
            _ => {}
        }
        None
    }

    /// Ends the wait of all the thread's samples. The record of any other cookie has been lost.
    fn resolve(&mut self, tid: i32, chain: Option<(u64, UserFrames)>) {
        for position in self.pending.remove(&tid).unwrap_or_default() {
            let Some(held) = self.held.get_mut(&position) else { continue };
            let size = held.size();
            held.chain = match (&held.chain, &chain) {
                (ChainState::Pending { cookie, .. }, Some((own, frames))) if cookie == own => {
                    ChainState::Arrived(frames.clone())
                }
                _ => ChainState::Missing,
            };
            self.held_bytes += held.size() - size;
            if !self.keeps_order {
                self.released.extend(self.held.remove(&position));
            }
        }
        let size = |it: &(u64, UserFrames)| OVERHEAD + size_of_val(&*it.1);
        self.latest_bytes -= self.latest.remove(&tid).as_ref().map_or(0, size);
        if self.latest_bytes > MAX_LATEST {
            (self.latest, self.latest_bytes) = Default::default();
        }
        self.latest_bytes += chain.as_ref().map_or(0, size);
        self.latest.extend(chain.map(|chain| (tid, chain)));
    }

    /// The next record that need not wait, or cannot. At the end of the recording none can.
    pub fn pop(&mut self, is_end: bool) -> Option<HeldRecord> {
        if self.released.is_empty()
            && let ChainState::Pending { tid, .. } = self.held.first_key_value()?.1.chain
        {
            (is_end || self.held_bytes > MAX_HELD).then(|| self.resolve(tid, None))?;
        }
        let held = self.released.pop_front().or_else(|| Some(self.held.pop_first()?.1))?;
        self.held_bytes -= held.size();
        Some(held)
    }
}

impl HeldRecord {
    fn size(&self) -> usize {
        let frames = if let ChainState::Arrived(it) = &self.chain { &it[..] } else { &[] };
        OVERHEAD + self.bytes.len() + size_of_val(frames)
    }

    /// The sample with its user frames in place of its cookie, if it had one. `chain` lends the
    /// memory.
    pub fn joined<'a>(
        &'a self,
        events: &Events,
        chain: &'a mut Vec<[u8; 8]>,
    ) -> Option<AmendedSample<'a>> {
        let frames = match &self.chain {
            ChainState::NotDeferred => return None,
            ChainState::Arrived(frames) => &frames[..],
            ChainState::Pending { .. } | ChainState::Missing => &[],
        };
        let mut joined = AmendedSample::read(events, &self.bytes)?;
        let own = joined.sample.chain.take(joined.sample.chain.len().saturating_sub(2));
        chain.clear();
        chain.extend(own.iter().chain([USER]).chain(frames.iter().copied()).map(u64::to_ne_bytes));
        // The event's own limit does not apply to deferred frames.
        let depth = own.iter().filter(|&it| it < -4095i64 as u64).count() + MAX_FRAMES;
        joined.attr.sample_max_stack = depth.try_into().unwrap_or(u16::MAX);
        (joined.sample.chain, joined.is_truncated) = (Words::native(chain), frames.is_empty());
        Some(joined)
    }
}
