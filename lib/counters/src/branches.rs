//! Which branches the processor records with each sample.

use std::str::FromStr;

use anyhow::{Context, Error, Result};
use perf_event_open::config::{BranchType, EntryFormat, Lbr, TargetPriv};

/// perf's words, in the order of the kernel's `PERF_SAMPLE_BRANCH_*` bits.
const WORDS: [&str; 18] = [
    "u",
    "k",
    "hv",
    "any",
    "any_call",
    "any_ret",
    "ind_call",
    "abort_tx",
    "in_tx",
    "no_tx",
    "cond",
    "stack",
    "ind_jmp",
    "call",
    "no_flags",
    "no_cycles",
    "save_type",
    "hw_index",
];

const MODES: u64 = 0b111;

/// A `branch_sample_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branches(pub u64);

impl Branches {
    /// Every taken branch.
    pub const ANY: Self = Self(1 << 3);

    pub fn call_stack() -> Self {
        "u,stack,no_flags,no_cycles".parse().expect("they are among the words")
    }

    pub fn options(self) -> Lbr {
        let has = |word| WORDS.iter().zip(0..).any(|it| *it.0 == word && self.0 >> it.1 & 1 == 1);
        Lbr {
            target_priv: Some(TargetPriv { user: has("u"), kernel: has("k"), hv: has("hv") }),
            branch_type: BranchType {
                any: has("any"),
                any_return: has("any_ret"),
                cond: has("cond"),
                ind_jump: has("ind_jmp"),
                call_stack: has("stack"),
                call: has("call"),
                ind_call: has("ind_call"),
                any_call: has("any_call"),
                in_tx: has("in_tx"),
                no_tx: has("no_tx"),
                abort_tx: has("abort_tx"),
            },
            hw_index: has("hw_index"),
            entry_format: EntryFormat {
                flags: !has("no_flags"),
                cycles: !has("no_cycles"),
                counter: false,
                branch_type: has("save_type"),
                branch_priv: false,
            },
        }
    }
}

impl FromStr for Branches {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut bits = 0;
        for word in text.split(',') {
            let bit = WORDS.iter().position(|known| known.eq_ignore_ascii_case(word));
            bits |= 1 << bit.with_context(|| format!("expected some of {}", WORDS.join(", ")))?;
        }
        Ok(Self(if bits & !MODES == 0 { bits | Self::ANY.0 } else { bits }))
    }
}
