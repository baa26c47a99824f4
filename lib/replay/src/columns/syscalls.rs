//! The names of the system calls that `raw_syscalls` gives by number.

use perfpipe_unwind::Arch;

use crate::plan::EventPlan;
use crate::processes::task::Process;

/// One way of numbering system calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SyscallAbi {
    X86_64,
    X86,
    Aarch64,
    Arm,
}

impl SyscallAbi {
    /// A 32-bit process has its own numbers under a 64-bit kernel too.
    pub fn new(kernel: Arch, is_32_bit: bool) -> Self {
        match (kernel, is_32_bit) {
            (Arch::X86_64, false) => SyscallAbi::X86_64,
            (Arch::X86_64, true) | (Arch::X86, _) => SyscallAbi::X86,
            (Arch::Aarch64, false) => SyscallAbi::Aarch64,
            (Arch::Aarch64, true) => SyscallAbi::Arm,
        }
    }

    pub fn name(self, number: i64) -> Option<&'static str> {
        let number = usize::try_from(number).ok()?;
        let name = match self {
            SyscallAbi::X86_64 => syscalls::x86_64::Sysno::new(number)?.name(),
            SyscallAbi::X86 => syscalls::x86::Sysno::new(number)?.name(),
            SyscallAbi::Aarch64 => syscalls::aarch64::Sysno::new(number)?.name(),
            SyscallAbi::Arm => syscalls::arm::Sysno::new(number)?.name(),
        };
        Some(match name {
            "r#break" => "break",
            // As the kernel and strace call it.
            "fstatat" => "newfstatat",
            name => name,
        })
    }
}

/// How the process numbers its system calls, if the event has such a number.
pub(crate) fn syscall_abi(
    plan: &EventPlan,
    arch: Option<Arch>,
    process: &Process,
) -> Option<SyscallAbi> {
    plan.format.as_ref()?.syscall_number()?;
    // No record tells, but a 64-bit process always has its vdso above 4 GiB.
    Some(SyscallAbi::new(arch?, process.maps.end().is_some_and(|end| end <= 1 << 32)))
}
