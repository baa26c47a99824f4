//! The names of the system calls that `raw_syscalls` gives by number.

use perfpipe_unwind::Arch;

/// One way of numbering system calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Abi {
    X86_64,
    X86,
    Aarch64,
    Arm,
}

impl Abi {
    /// A 32-bit process has its own numbers under a 64-bit kernel too.
    pub fn new(kernel: Arch, is_32_bit: bool) -> Self {
        match (kernel, is_32_bit) {
            (Arch::X86_64, false) => Abi::X86_64,
            (Arch::X86_64, true) | (Arch::X86, _) => Abi::X86,
            (Arch::Aarch64, false) => Abi::Aarch64,
            (Arch::Aarch64, true) => Abi::Arm,
        }
    }

    pub fn name(self, number: i64) -> Option<&'static str> {
        let number = usize::try_from(number).ok()?;
        let name = match self {
            Abi::X86_64 => syscalls::x86_64::Sysno::new(number)?.name(),
            Abi::X86 => syscalls::x86::Sysno::new(number)?.name(),
            Abi::Aarch64 => syscalls::aarch64::Sysno::new(number)?.name(),
            Abi::Arm => syscalls::arm::Sysno::new(number)?.name(),
        };
        Some(match name {
            "r#break" => "break",
            // As the kernel and strace call it.
            "fstatat" => "newfstatat",
            name => name,
        })
    }
}
