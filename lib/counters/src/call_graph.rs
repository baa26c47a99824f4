//! How the stack of a sample is recorded.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    FramePointers,
    /// Copies this many bytes of the stack with each sample, and unwinds them.
    Dwarf(u32),
    /// The calls that the processor's branch records hold.
    Lbr,
}

impl CallGraph {
    /// A record's size has 16 bits.
    pub(crate) const MAX_STACK_COPY: u32 = 65528;
}

impl FromStr for CallGraph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const LARGEST: u32 = CallGraph::MAX_STACK_COPY;
        match text.split_once(',') {
            None if text == "fp" => Ok(CallGraph::FramePointers),
            None if text == "lbr" => Ok(CallGraph::Lbr),
            None if text == "dwarf" => Ok(CallGraph::Dwarf(16 << 10)),
            Some(("dwarf", size)) => {
                let size = size.parse::<u32>().ok().filter(|size| (1..=LARGEST).contains(size));
                let size =
                    size.with_context(|| format!("the size is in bytes, from 8 to {LARGEST}"))?;
                Ok(CallGraph::Dwarf(size.next_multiple_of(8)))
            }
            _ => bail!("expected `fp`, `dwarf`, `dwarf,SIZE` or `lbr`"),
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
