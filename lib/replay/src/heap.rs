//! Gives each sampled allocation its rows, once its lifetime is known.

use std::collections::BTreeMap;

use perfpipe_heap::{Event, EventKind, REGISTER_MASK};
use perfpipe_perf::sample_type::{REGS_USER, STACK_USER};
use perfpipe_perf::{Attr, Mode, Sample, UserState, Words};
use perfpipe_table::stack::Quality;
use perfpipe_unwind::Arch;

use crate::columns::batch::BatchBuilder;
use crate::columns::row::{OptionalValues, Row, Scalars, saturate};
use crate::id_ref::IdRef;
use crate::plan::ALLOCATED;

/// A sampled block that has not been freed.
pub(crate) struct Block {
    pub row: Row,
    pub stack: Vec<u32>,
    pub quality: Quality,
    pub scalars: Scalars,
    pub time: u64,
    pub size: u64,
}

pub(crate) struct Heap {
    interval: f64,
    /// By process and address. A child does not inherit its parent's.
    live: BTreeMap<(i32, u64), Block>,
    /// The estimated bytes of those whose processes still run.
    live_bytes: f64,
    /// The most that those have been, and the `time` of that.
    pub peak: (u64, i64),
}

/// An allocation as a sample, with the attributes that describe it.
pub(crate) fn as_sample(event: &Event, arch: Option<Arch>) -> Option<(Attr, Sample<'_>)> {
    let EventKind::Allocation { registers, stack, is_full, .. } = &event.kind else { return None };
    let (mut attr, mut sample) = (Attr::default(), Sample::new(Mode::User));
    (attr.sample_type, attr.exclude_callchain_user) = (REGS_USER | STACK_USER, true);
    attr.sample_regs_user = REGISTER_MASK;
    let registers = Words::native(registers);
    let pc = 1 << arch?.least_registers().ilog2();
    sample.ip = registers.get((REGISTER_MASK & (pc - 1)).count_ones() as usize);
    sample.user = Some(UserState { is_32_bit: false, registers, stack, stack_is_full: *is_full });
    (sample.task, sample.time, sample.cpu) = (Some(event.task), Some(event.time), Some(event.cpu));
    Some((attr, sample))
}

impl Heap {
    pub fn new(interval: u64) -> Self {
        Self { interval: interval as f64, live: BTreeMap::new(), live_bytes: 0.0, peak: (0, 0) }
    }

    /// How many blocks of this size a sampled one stands for: 1 over its chance of being sampled.
    fn objects(&self, size: u64) -> f64 {
        -1.0 / (-(size as f64) / self.interval).exp_m1()
    }

    fn bytes(&self, block: &Block) -> f64 {
        self.objects(block.size) * block.size as f64
    }

    pub fn allocate(&mut self, batch: &mut BatchBuilder, key: (i32, u64), block: Block) {
        // The free of the last block at this address may be on its way still.
        self.release(batch, key, block.time);
        self.live_bytes += self.bytes(&block);
        if self.live_bytes as u64 > self.peak.0 {
            self.peak = (self.live_bytes as u64, block.row.time.unwrap_or(0));
        }
        self.live.insert(key, block);
    }

    pub fn release(&mut self, batch: &mut BatchBuilder, key: (i32, u64), time: u64) {
        if self.live.get(&key).is_some_and(|it| it.time <= time)
            && let Some(block) = self.live.remove(&key)
        {
            self.add_rows(batch, &block, Some(time));
        }
    }

    /// Ends the blocks of a process, or of all, until the batch is full. An exec frees them at its
    /// time, and an exit does not. Tells whether none is left.
    pub fn end(
        &mut self,
        batch: &mut BatchBuilder,
        pid: Option<i32>,
        freed_at: Option<u64>,
    ) -> bool {
        let keys = (pid.unwrap_or(i32::MIN), 0)..=(pid.unwrap_or(i32::MAX), u64::MAX);
        while let Some(&key) = self.live.range(keys.clone()).next().map(|it| it.0) {
            if pid.is_none() && batch.is_full() {
                return false;
            }
            self.live.remove(&key).inspect(|block| self.add_rows(batch, block, freed_at));
        }
        true
    }

    fn add_rows(&mut self, batch: &mut BatchBuilder, block: &Block, freed_at: Option<u64>) {
        self.live_bytes -= self.bytes(block);
        // Rounded up by chance, so that the sum has no bias.
        let chance =
            (block.time.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as f64 / f64::from(1 << 24);
        let periods =
            [self.bytes(block).round(), self.objects(block.size) + chance].map(|it| it as i64);
        let lifetime = freed_at.map(|time| saturate(time.saturating_sub(block.time)));
        let scalars = Scalars { size: Some(saturate(block.size)), lifetime, ..block.scalars };
        let optional = OptionalValues { scalars, ..OptionalValues::default() };
        let events = if freed_at.is_some() { 2 } else { 4 };
        for index in 0..events {
            let row = Row { event: ALLOCATED - index, period: periods[index % 2], ..block.row };
            batch.push(&row, Some(&block.stack), block.quality, &optional);
        }
        batch.samples -= events as u64 - 1;
    }

    /// Gives `visit` every id that the live blocks hold.
    pub fn visit(&mut self, visit: &mut impl FnMut(IdRef)) {
        for Block { row, stack, scalars, .. } in self.live.values_mut() {
            stack.iter_mut().chain([&mut row.leaf]).for_each(|frame| visit(IdRef::Frame(frame)));
            let names =
                [&mut row.comm].into_iter().chain(&mut scalars.cmdline).chain(&mut scalars.cgroup);
            names.for_each(|name| visit(IdRef::Name(name)));
        }
    }
}
