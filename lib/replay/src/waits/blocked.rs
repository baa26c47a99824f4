//! The stack of a blocked thread that was read from outside, where no sample has it.

use perfpipe_perf::sample_type::{REGS_USER, STACK_USER};
use perfpipe_perf::{Attr, Mode, Sample, UserState, Words};
use perfpipe_unwind::Arch;

/// What `/proc` says about a blocked thread.
pub struct BlockedStack {
    /// The process and the thread.
    pub task: (i32, i32),
    /// When the reading began and ended.
    pub times: [u64; 2],
    /// The stack pointer and the program counter, in native byte order.
    pub registers: [[u8; 8]; 2],
    /// The memory from the stack pointer on.
    pub bytes: Vec<u8>,
    /// Whether the stack may go on beyond that.
    pub is_full: bool,
}

impl BlockedStack {
    /// The same as a sample, with the attributes that describe it.
    pub(crate) fn as_sample(&self, arch: Option<Arch>) -> (Attr, Sample<'_>) {
        let (mut attr, mut sample) = (Attr::default(), Sample::new(Mode::User));
        (attr.sample_type, attr.exclude_callchain_user) = (REGS_USER | STACK_USER, true);
        attr.sample_regs_user = arch.map_or(0, Arch::least_registers);
        let registers = Words::native(&self.registers);
        let is_32_bit = registers.iter().all(|it| it >> 32 == 0);
        sample.user = Some(UserState {
            is_32_bit,
            registers,
            stack: &self.bytes,
            stack_is_full: self.is_full,
        });
        (sample.task, sample.time, sample.ip) =
            (Some(self.task), Some(self.times[0]), registers.get(1));
        (attr, sample)
    }
}
