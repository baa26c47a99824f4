//! Why samples have no instructions to go with them.

use std::fmt;

use perfpipe_binary::{Miss, ObjectCode};
use perfpipe_flow::Architecture;

/// `Display` gives the column `code_fault`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CodeFault {
    Miss(Miss),
    /// The frame names no object.
    Unmapped,
    /// The frame has an object, but no offset in it.
    NoAddress,
    /// The frame has no identity to check, and the file has another function at its address.
    Unverified,
    OtherMachine,
    /// The file ends before the function does.
    Truncated,
}

impl CodeFault {
    /// The instruction set of some code, if it can be decoded.
    pub fn check_architecture(code: &ObjectCode) -> Result<Architecture, Self> {
        Architecture::from_elf_machine(code.elf_machine()).ok_or(Self::OtherMachine)
    }

    pub fn hint(&self) -> String {
        let hint = match self {
            Self::Miss(Miss::NoObject) => {
                "if this is generated code, have its runtime write a jitdump"
            }
            Self::Miss(miss) => miss.hint(),
            Self::Unmapped => {
                "record from the start of the program, and as root for the kernel's addresses"
            }
            Self::NoAddress => "keep the column dso_offset, and record as root for the kernel",
            Self::Unverified => "import the perf.data, which has build ids and offsets",
            Self::OtherMachine => {
                let known = Architecture::all_names();
                return format!("only {known} are decoded, so read `pagg -k sym,srcline` instead");
            }
            Self::Truncated => "pass --symfs or --debug-dir with a complete copy of the file",
        };
        hint.to_owned()
    }
}

impl fmt::Display for CodeFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Miss(miss) => return miss.fmt(f),
            Self::Unmapped => "no mapping",
            Self::NoAddress => "no address",
            Self::Unverified => "the file does not match, and there is no build id",
            Self::OtherMachine => "another instruction set",
            Self::Truncated => "the file is cut short",
        })
    }
}
