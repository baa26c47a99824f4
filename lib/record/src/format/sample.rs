//! The sample record.

use super::sample_type::*;
use super::{Attr, Cursor, Header, Mode, Words};

/// A sample's fields, borrowed from its record.
pub(crate) struct Sample<'a> {
    pub mode: Mode,
    pub ip: Option<u64>,
    /// The process and the thread.
    pub task: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub id: u64,
    pub cpu: Option<i32>,
    pub period: u64,
    pub counters: Counters<'a>,
    pub chain: Words<'a>,
    /// Three words for each branch: from, to and flags.
    pub branches: Words<'a>,
    pub user: Option<UserState<'a>>,
}

/// The registers and the top of the stack, as they were in user mode.
pub(crate) struct UserState<'a> {
    pub is_32_bit: bool,
    /// A word for each bit of the event's `sample_regs_user`.
    pub registers: Words<'a>,
    pub stack: &'a [u8],
    /// Whether the copy ended because it was full.
    pub stack_is_full: bool,
}

/// The counter values that a sample of a `:S` event carries.
#[derive(Default)]
pub(crate) struct Counters<'a> {
    words: Words<'a>,
    stride: usize,
    /// Where the id is within each counter's words, if the format has one.
    id_place: Option<usize>,
}

impl Counters<'_> {
    /// Each counter's id and running total.
    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        let firsts = (0..self.words.len()).step_by(self.stride.max(1));
        firsts.map_while(|first| {
            Some((self.words.get(first + self.id_place?)?, self.words.get(first)?))
        })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.id_place.is_none()
    }
}

impl<'a> Sample<'a> {
    /// Fields after the user stack are left unread, since no column comes from them.
    #[inline]
    pub fn parse(attr: &Attr, header: Header, mut body: Cursor<'a>) -> Option<Self> {
        macro_rules! field {
            ($bit:expr, $read:expr) => {
                if attr.has($bit) { Some($read) } else { None }
            };
        }
        let identifier = field!(IDENTIFIER, body.u64()?);
        let ip = field!(IP, body.u64()?);
        let task = field!(TID, (body.i32()?, body.i32()?));
        let time = field!(TIME, body.u64()?);
        field!(ADDR, body.u64()?);
        let id = field!(ID, body.u64()?).or(identifier).unwrap_or(0);
        field!(STREAM_ID, body.u64()?);
        let cpu = field!(CPU, (body.i32()?, body.u32()?).0);
        let period = field!(PERIOD, body.u64()?).or(attr.period).unwrap_or(1);
        let counters = field!(READ, counters(attr, &mut body)?).unwrap_or_default();
        let chain = field!(CALLCHAIN, body.u64().and_then(|count| body.words(count))?);
        field!(RAW, body.u32().and_then(|length| body.take(length.into()))?);
        let branches = field!(BRANCH_STACK, branches(attr, &mut body)?).unwrap_or_default();
        let user = field!(REGS_USER, user_state(attr, &mut body)?).flatten();
        let (mode, chain) = (header.mode(), chain.unwrap_or_default());
        Some(Self { mode, ip, task, time, id, cpu, period, counters, chain, branches, user })
    }
}

fn counters<'a>(attr: &Attr, body: &mut Cursor<'a>) -> Option<Counters<'a>> {
    const TIMES: u64 = 0b11;
    const ID: u64 = 1 << 2;
    const GROUP: u64 = 1 << 3;
    const LOST: u64 = 1 << 4;
    let words = |bits: u64| u64::from((attr.read_format & bits).count_ones());
    let (count, stride, id_place) = if words(GROUP) == 1 {
        let count = body.u64()?;
        body.words(words(TIMES))?;
        (count, 1 + words(ID | LOST), 1)
    } else {
        (1, 1 + words(TIMES | ID | LOST), 1 + words(TIMES))
    };
    Some(Counters {
        words: body.words(count.checked_mul(stride)?)?,
        stride: stride as usize,
        id_place: (words(ID) == 1).then_some(id_place as usize),
    })
}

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
fn user_state<'a>(attr: &Attr, body: &mut Cursor<'a>) -> Option<Option<UserState<'a>>> {
    let abi = body.u64()?;
    if abi == 0 {
        return Some(None);
    }
    let registers = body.words(attr.sample_regs_user.count_ones().into())?;
    let room = if attr.has(STACK_USER) { body.u64()? } else { 0 };
    let copy = body.take(room)?;
    let used = if room > 0 { body.u64()?.min(room) } else { 0 };
    let stack = &copy[..used as usize];
    Some(Some(UserState { is_32_bit: abi == 1, registers, stack, stack_is_full: used == room }))
}
