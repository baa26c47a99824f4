//! The sample record.

use crate::attr::Attr;
use crate::attr::sample_type::*;
use crate::cursor::{Cursor, Endian, Words};
use crate::data_source::DataSource;
use crate::record::{Header, Mode};

/// A sample's fields, borrowed from its record.
pub struct Sample<'a> {
    pub mode: Mode,
    pub ip: Option<u64>,
    /// The process and the thread.
    pub task: Option<(i32, i32)>,
    pub time: Option<u64>,
    /// The data address, or 0.
    pub addr: u64,
    pub id: u64,
    pub cpu: Option<i32>,
    pub period: u64,
    pub counters: CounterValues<'a>,
    pub chain: Words<'a>,
    /// A tracepoint's fields.
    pub raw: &'a [u8],
    /// Three words for each branch: from, to and flags.
    pub branches: Words<'a>,
    pub user: Option<UserState<'a>>,
    /// What [`capture_of`] gives for its record. [`Self::read`] leaves it alone.
    pub capture: &'a [u8],
    /// Left unread until [`Self::tail`], since most recordings need nothing of it.
    rest: Cursor<'a>,
}

/// The fields that follow the user stack.
#[derive(Default)]
pub struct SampleTail {
    pub weight: Option<u64>,
    pub source: Option<DataSource>,
    pub cgroup: Option<u64>,
}

/// A branch that was taken.
pub struct BranchEntry {
    pub from: u64,
    pub to: u64,
    pub mispredicted: Option<bool>,
    pub cycles: Option<u32>,
}

/// The registers and the top of the stack, as they were in user mode.
pub struct UserState<'a> {
    pub is_32_bit: bool,
    /// A word for each bit of the event's `sample_regs_user`.
    pub registers: Words<'a>,
    pub stack: &'a [u8],
    /// Whether the copy ended because it was full.
    pub stack_is_full: bool,
}

/// The counter values that a sample of a `:S` event carries.
#[derive(Default)]
pub struct CounterValues<'a> {
    words: Words<'a>,
    stride: usize,
    /// Where the id is within each counter's words, if the format has one.
    id_index: Option<usize>,
}

impl CounterValues<'_> {
    /// Each counter's id and running total.
    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        let firsts = (0..self.words.len()).step_by(self.stride.max(1));
        firsts.map_while(|first| {
            Some((self.words.get(first + self.id_index?)?, self.words.get(first)?))
        })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.id_index.is_none()
    }
}

impl<'a> Sample<'a> {
    /// A sample without fields, for [`Self::read`] to fill.
    #[inline]
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            ip: None,
            task: None,
            time: None,
            addr: 0,
            id: 0,
            cpu: None,
            period: 1,
            counters: CounterValues::default(),
            chain: Words::default(),
            raw: &[],
            branches: Words::default(),
            user: None,
            capture: &[],
            rest: Cursor::default(),
        }
    }

    /// Fills in the fields from the body of a record. It works in place, because moving a sample
    /// whose fields were just written stalls the processor for longer than reading them takes.
    #[inline(always)]
    pub fn read(&mut self, attr: &Attr, mut body: Cursor<'a>) -> Option<()> {
        macro_rules! field {
            ($bit:expr, $read:expr) => {
                if attr.has($bit) {
                    $read;
                }
            };
        }
        self.period = attr.period.unwrap_or(1);
        field!(IDENTIFIER, self.id = body.u64()?);
        field!(IP, self.ip = Some(body.u64()?));
        field!(TID, self.task = Some((body.i32()?, body.i32()?)));
        field!(TIME, self.time = Some(body.u64()?));
        field!(ADDR, self.addr = body.u64()?);
        field!(ID, self.id = body.u64()?);
        field!(STREAM_ID, body.u64()?);
        field!(CPU, self.cpu = Some((body.i32()?, body.u32()?).0));
        field!(PERIOD, self.period = body.u64()?);
        field!(READ, self.counters = counters(attr, &mut body)?);
        field!(CALLCHAIN, self.chain = body.u64().and_then(|count| body.words(count))?);
        field!(RAW, self.raw = body.u32().and_then(|length| body.take(length.into()))?);
        field!(BRANCH_STACK, self.branches = branches(attr, &mut body)?);
        field!(REGS_USER | STACK_USER, self.user = user_state(attr, &mut body)?);
        self.rest = body;
        Some(())
    }

    /// Reads the fields that follow the user stack. `None` if the record is too short.
    #[inline]
    pub fn tail(&self, attr: &Attr) -> Option<SampleTail> {
        let mut body = self.rest;
        let mut word = |bits| {
            if attr.has(bits) { body.u64().map(Some) } else { Some(None) }
        };
        // The structure has the total latency in its low half, and parts of it above.
        let mask = if attr.has(WEIGHT_STRUCT) { 0xffff_ffff } else { u64::MAX };
        let weight = word(WEIGHT | WEIGHT_STRUCT)?.map(|weight| weight & mask);
        let source = word(DATA_SRC)?.map(DataSource);
        word(TRANSACTION)?;
        if word(REGS_INTR)?.is_some_and(|abi| abi != 0) {
            body.words(attr.sample_regs_intr.count_ones().into())?;
        }
        body.words(attr.words(PHYS_ADDR) as u64)?;
        let cgroup = if attr.has(CGROUP) { Some(body.u64()?) } else { None };
        Some(SampleTail { weight, source, cgroup })
    }

    /// Since Linux 6.16, `perf record --off-cpu` describes a wait in the raw data. The sample's own
    /// fields are those of whichever task was running, so this replaces them.
    pub fn read_off_cpu_data(&mut self) -> Option<()> {
        let mut raw = Cursor::new(self.raw, self.rest.endian);
        let ids = raw.u64()?;
        (self.task, self.period) = (Some((ids as i32, (ids >> 32) as i32)), raw.u64()?);
        self.chain = raw.u64().and_then(|count| raw.words(count))?;
        // The cgroup follows, which is all that this event has in its tail.
        self.rest = raw;
        Some(())
    }

    /// The branch records, newest first.
    pub fn branch_entries(&self) -> impl Iterator<Item = BranchEntry> {
        let (mut words, is_big) = (self.branches.iter(), self.rest.endian.is_big());
        std::iter::from_fn(move || {
            let (from, to, flags) = (words.next()?, words.next()?, words.next()?);
            // A big-endian compiler fills bit fields from the top.
            let bits = |first: u32, count: u32| {
                flags >> (if is_big { 64 - first - count } else { first }) & ((1 << count) - 1)
            };
            let (missed, predicted, cycles) = (bits(0, 1) == 1, bits(1, 1) == 1, bits(4, 16));
            let mispredicted = (missed || predicted).then_some(missed);
            Some(BranchEntry {
                from,
                to,
                mispredicted,
                cycles: (cycles > 0).then_some(cycles as u32),
            })
        })
    }
}

/// What a BPF program copied at a sample. A live source puts that right after the record.
pub fn capture_of(record: &[u8], endian: Endian) -> &[u8] {
    Header::parse(record, endian).and_then(|header| record.get(header.size..)).unwrap_or_default()
}

#[inline(always)]
fn counters<'a>(attr: &Attr, body: &mut Cursor<'a>) -> Option<CounterValues<'a>> {
    const TIMES: u64 = 0b11;
    const ID: u64 = 1 << 2;
    const GROUP: u64 = 1 << 3;
    const LOST: u64 = 1 << 4;
    let words = |bits: u64| u64::from((attr.read_format & bits).count_ones());
    let (count, stride, id_index) = if words(GROUP) == 1 {
        let count = body.u64()?;
        body.words(words(TIMES))?;
        (count, 1 + words(ID | LOST), 1)
    } else {
        (1, 1 + words(TIMES | ID | LOST), 1 + words(TIMES))
    };
    Some(CounterValues {
        words: body.words(count.checked_mul(stride)?)?,
        stride: stride as usize,
        id_index: (words(ID) == 1).then_some(id_index as usize),
    })
}

#[inline(always)]
fn branches<'a>(attr: &Attr, body: &mut Cursor<'a>) -> Option<Words<'a>> {
    const HW_INDEX: u64 = 1 << 17;
    const COUNTERS: u64 = 1 << 19;
    let has = |bit| attr.branch_sample_type & bit != 0;
    let count = body.u64()?;
    body.words(has(HW_INDEX).into())?;
    let entries = body.words(count.checked_mul(3)?)?;
    body.words(if has(COUNTERS) { count } else { 0 })?;
    Some(entries)
}

/// The inner `None` is a kernel thread, which has no user mode.
#[inline(always)]
fn user_state<'a>(attr: &Attr, body: &mut Cursor<'a>) -> Option<Option<UserState<'a>>> {
    let abi = if attr.has(REGS_USER) { body.u64()? } else { 0 };
    let count = if abi == 0 { 0 } else { attr.sample_regs_user.count_ones() };
    let registers = body.words(count.into())?;
    let room = if attr.has(STACK_USER) { body.u64()? } else { 0 };
    let copy = body.take(room)?;
    let used = if room > 0 { body.u64()?.min(room) } else { 0 };
    let stack = &copy[..used as usize];
    let state = UserState { is_32_bit: abi == 1, registers, stack, stack_is_full: used == room };
    Some((abi != 0).then_some(state))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::literal::{pair, words};

    fn read<'a>(attr: &Attr, body: &'a [u8]) -> Option<Sample<'a>> {
        let mut sample = Sample::new(Mode::User);
        sample.read(attr, Cursor::new(body, Endian::Native)).map(|()| sample)
    }

    #[test]
    fn fields_come_in_the_kernels_order() {
        let sample_type = IDENTIFIER | IP | TID | TIME | CPU | PERIOD | CALLCHAIN;
        let attr = Attr { sample_type, ..Attr::default() };
        let body = words(&[9, 0x1000, pair(7, 8), 500, pair(3, 0), 250, 2, 0x1000, 0x2000]);
        let sample = read(&attr, &body).unwrap();
        assert_eq!((sample.id, sample.ip, sample.task), (9, Some(0x1000), Some((7, 8))));
        assert_eq!((sample.time, sample.cpu, sample.period), (Some(500), Some(3), 250));
        assert!(sample.chain.iter().eq([0x1000, 0x2000]));
        assert!((0..body.len()).all(|length| read(&attr, &body[..length]).is_none()));
    }

    #[test]
    fn a_fixed_period_comes_from_the_event() {
        let attr = Attr { sample_type: IP, period: Some(1000), ..Attr::default() };
        assert_eq!(read(&attr, &words(&[0x1000])).unwrap().period, 1000);
    }

    #[test]
    fn a_group_has_a_value_for_each_member() {
        const TIME_ENABLED_ID_GROUP: u64 = 0b1101;
        let attr =
            Attr { sample_type: READ, read_format: TIME_ENABLED_ID_GROUP, ..Attr::default() };
        let body = words(&[2, 999, 100, 11, 200, 12]);
        assert!(read(&attr, &body).unwrap().counters.iter().eq([(11, 100), (12, 200)]));
    }

    #[test]
    fn the_tail_follows_the_unused_part_of_the_stack_copy() {
        let sample_type = REGS_USER | STACK_USER | WEIGHT_STRUCT | CGROUP;
        let attr = Attr { sample_type, sample_regs_user: 0b11, ..Attr::default() };
        let body = words(&[2, 0xa, 0xb, 16, 0x55, 0x66, 8, 5 << 32 | 40, 77]);
        let sample = read(&attr, &body).unwrap();
        let (tail, user) = (sample.tail(&attr).unwrap(), sample.user.unwrap());
        assert_eq!((tail.weight, tail.cgroup), (Some(40), Some(77)));
        assert_eq!((user.stack, user.stack_is_full), (&words(&[0x55])[..], false));
        assert!(user.registers.iter().eq([0xa, 0xb]));
    }
}
