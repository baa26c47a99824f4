//! How the stack of a sample is recorded.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// Every means there is, with a copy of the stack of this many bytes.
    Auto(u32),
    FramePointers,
    /// Copies this many bytes of the stack with each sample, and unwinds them.
    Dwarf(u32),
    /// The calls that the processor's branch records hold.
    Lbr,
}

impl CallGraph {
    /// A record's size has 16 bits.
    pub const MAX_STACK_COPY: u32 = 65528;

    /// What is copied beside frame pointers, to find the caller of a leaf that has no frame. A leaf
    /// has the red zone for its locals, so this reaches past the saved registers of nearly all.
    pub const LEAF_COPY: u32 = 256;

    /// What `-g` asks for. A session lowers the size where it can or must.
    pub const AUTO: Self = Self::Auto(Self::MAX_STACK_COPY);

    /// How many bytes of the stack each sample has.
    pub fn copy_size(self) -> Option<u32> {
        match self {
            Self::Auto(size) | Self::Dwarf(size) => Some(size),
            Self::FramePointers => Some(Self::LEAF_COPY),
            Self::Lbr => None,
        }
    }
}

impl fmt::Display for CallGraph {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto(_) => out.write_str("auto"),
            Self::FramePointers => out.write_str("fp"),
            Self::Dwarf(size) => write!(out, "dwarf,{size}"),
            Self::Lbr => out.write_str("lbr"),
        }
    }
}

impl FromStr for CallGraph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const LARGEST: u32 = CallGraph::MAX_STACK_COPY;
        match text.split_once(',') {
            None if text == "auto" => Ok(CallGraph::AUTO),
            None if text == "fp" => Ok(CallGraph::FramePointers),
            None if text == "lbr" => Ok(CallGraph::Lbr),
            None if text == "dwarf" => Ok(CallGraph::Dwarf(16 << 10)),
            Some(("dwarf", size)) => {
                let size = size.parse::<u32>().ok().filter(|size| (1..=LARGEST).contains(size));
                let size =
                    size.with_context(|| format!("the size is in bytes, from 8 to {LARGEST}"))?;
                Ok(CallGraph::Dwarf(size.next_multiple_of(8)))
            }
            _ => bail!("expected `auto`, `fp`, `dwarf`, `dwarf,SIZE` or `lbr`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stack_sizes_are_rounded_up_to_words() {
        assert_eq!("dwarf,1001".parse::<CallGraph>().unwrap(), CallGraph::Dwarf(1008));
        assert!("dwarf,65536".parse::<CallGraph>().is_err());
    }
}
