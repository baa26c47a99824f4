//! What differs between processors: register numbers, and a few instruction sequences.

use perfpipe_binary::Machine;

/// A processor whose stacks can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    X86,
    Aarch64,
}

/// One more than the highest DWARF register number that is followed.
pub(crate) const REGISTERS: usize = 33;

/// The DWARF numbers of the registers that every step needs.
#[derive(Clone, Copy)]
pub(crate) struct SpecialRegisters {
    pub pc: u8,
    pub sp: u8,
    pub fp: u8,
    /// Where a return address is found after a step.
    pub ra: u8,
}

impl Arch {
    /// From the name that `uname -m` prints.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "x86_64" => Some(Arch::X86_64),
            "x86" | "i386" | "i486" | "i586" | "i686" => Some(Arch::X86),
            "aarch64" | "arm64" => Some(Arch::Aarch64),
            _ => None,
        }
    }

    /// The processor that this program runs on.
    pub fn native() -> Option<Self> {
        Self::from_name(std::env::consts::ARCH)
    }

    pub(crate) fn of_machine(machine: Machine) -> Option<Self> {
        match machine {
            Machine::X86_64 => Some(Arch::X86_64),
            Machine::X86 => Some(Arch::X86),
            Machine::Aarch64 => Some(Arch::Aarch64),
            _ => None,
        }
    }

    /// What a 32-bit process runs on under this kernel, if its stacks can be unwound.
    pub fn in_32_bit_mode(self) -> Option<Self> {
        (self != Arch::Aarch64).then_some(Arch::X86)
    }

    /// The `sample_regs_user` that unwinding needs.
    pub fn all_registers(self) -> u64 {
        self.mask(|_| true)
    }

    /// The `sample_regs_user` that finding the caller of a leaf needs.
    pub fn leaf_registers(self) -> u64 {
        let SpecialRegisters { pc, sp, fp, ra } = self.special_registers();
        self.mask(|register| [pc, sp, fp, ra].contains(&register))
    }

    /// The `sample_regs_user` of the stack pointer and the program counter, which come in that order.
    pub fn least_registers(self) -> u64 {
        let SpecialRegisters { pc, sp, .. } = self.special_registers();
        self.mask(|register| [pc, sp].contains(&register))
    }

    fn mask(self, wanted: impl Fn(u8) -> bool) -> u64 {
        (0..64).filter(|&bit| self.dwarf_number(bit).is_some_and(&wanted)).map(|bit| 1 << bit).sum()
    }

    /// The DWARF number of the register that perf gives this bit.
    #[inline]
    pub(crate) fn dwarf_number(self, bit: u32) -> Option<u8> {
        // perf's order on x86 is ax, bx, cx, dx, si, di, bp, sp, ip; r8 is bit 16.
        match (self, bit) {
            (Arch::X86_64, 0..=8) => Some([0, 3, 2, 1, 4, 5, 6, 7, 16][bit as usize]),
            (Arch::X86_64, 16..=23) => Some(bit as u8 - 8),
            (Arch::X86, 0..=8) => Some([0, 3, 1, 2, 6, 7, 5, 4, 8][bit as usize]),
            (Arch::Aarch64, 0..=32) => Some(bit as u8),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn special_registers(self) -> SpecialRegisters {
        match self {
            Arch::X86_64 => SpecialRegisters { pc: 16, sp: 7, fp: 6, ra: 16 },
            Arch::X86 => SpecialRegisters { pc: 8, sp: 4, fp: 5, ra: 8 },
            Arch::Aarch64 => SpecialRegisters { pc: 32, sp: 31, fp: 29, ra: 30 },
        }
    }

    pub(crate) fn word_size(self) -> u8 {
        if self == Arch::X86 { 4 } else { 8 }
    }

    /// By how much a call lowers the stack pointer.
    pub fn pushed_by_call(self) -> u64 {
        if self == Arch::Aarch64 { 0 } else { self.word_size().into() }
    }

    /// Code that only returns. At its entry, any function has the rule of that.
    pub fn return_instruction(self) -> &'static [u8] {
        if self == Arch::Aarch64 { &[0xc0, 0x03, 0x5f, 0xd6] } else { &[0xc3] }
    }

    /// The bits of a return address that are address. aarch64 signs pointers in the others.
    #[inline]
    pub(crate) fn address_mask(self) -> u64 {
        if self == Arch::Aarch64 { (1 << 48) - 1 } else { u64::MAX }
    }

    /// The code of the `rt_sigreturn` trampoline, which is alike in every C library and runtime.
    pub(crate) fn signal_return(self) -> &'static [u8] {
        match self {
            Arch::X86_64 => &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05],
            Arch::X86 => &[0xb8, 0xad, 0, 0, 0, 0xcd, 0x80],
            Arch::Aarch64 => &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4],
        }
    }

    /// At that trampoline: how far above the stack pointer the kernel saved the first register,
    /// and the DWARF numbers of the registers in the order of `struct sigcontext`.
    pub(crate) fn signal_context(self) -> (i64, Vec<u8>) {
        match self {
            Arch::X86_64 => (40, vec![8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]),
            // `trapno` and `err`, which have no number, stand between `eax` and `eip`.
            Arch::X86 => (176, vec![7, 6, 5, 4, 3, 2, 1, 0, 32, 32, 8]),
            Arch::Aarch64 => (312, (0..=32).collect()),
        }
    }

    /// Whether the code is a PLT stub's, which some linkers give no unwind entry.
    pub(crate) fn is_stub(self, code: &[u8]) -> bool {
        if self == Arch::Aarch64 {
            // `br x17` ends every stub, which has four instructions.
            return code.as_chunks().0.iter().take(4).any(|it| *it == [0x20, 0x02, 0x1f, 0xd6]);
        }
        let code = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code);
        match code {
            // mold loads the symbol's index into r11d first.
            [0x41, 0xbb, _, _, _, _, rest @ ..] | [0xf2, rest @ ..] | rest => {
                matches!(rest, [0xff, 0x25 | 0xa3, ..])
            }
        }
    }
}
