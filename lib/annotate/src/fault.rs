//! Why samples have no instructions to go with them.

use std::fmt;

use perfpipe_binary::{Machine, Miss};

/// `Display` gives the column `code_fault`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    Miss(Miss),
    /// The frame names no object.
    Unmapped,
    /// The frame has an object, but no place in it.
    NoAddress,
    /// The frame has no identity to check, and the file has another function at its address.
    Unverified,
    Aarch64,
    OtherMachine,
    /// The file ends before the function does.
    Cut,
}

impl Fault {
    /// The decoder for an instruction set.
    pub fn decoder(machine: Machine) -> Result<perfpipe_flow::Machine, Self> {
        match machine {
            Machine::X86_64 => Ok(perfpipe_flow::Machine::X86_64),
            Machine::X86 => Ok(perfpipe_flow::Machine::X86),
            Machine::Aarch64 => Err(Self::Aarch64),
            Machine::Other => Err(Self::OtherMachine),
        }
    }

    pub fn cure(&self) -> &'static str {
        match self {
            Self::Miss(Miss::NoObject) => {
                "if this is generated code, have its runtime write a jitdump"
            }
            Self::Miss(miss) => miss.hint(),
            Self::Unmapped => {
                "record from the start of the program, and as root for the kernel's addresses"
            }
            Self::NoAddress => "keep the column dso_offset, and record as root for the kernel",
            Self::Unverified => "import the perf.data, which has build ids and offsets",
            Self::Aarch64 | Self::OtherMachine => {
                "only x86-64 and 32-bit x86 are decoded, so read `pagg -k sym,srcline` instead"
            }
            Self::Cut => "pass --symfs or --debug-dir with a whole copy of the file",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Miss(miss) => return miss.fmt(f),
            Self::Unmapped => "no mapping",
            Self::NoAddress => "no address",
            Self::Unverified => "the file does not match, and there is no build id",
            Self::Aarch64 => "aarch64 code",
            Self::OtherMachine => "not x86 code",
            Self::Cut => "the file is cut short",
        })
    }
}
