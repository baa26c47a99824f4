//! What to sample, and how.

use std::ffi::OsString;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};

use crate::{Branches, Cgroup, Group, WaitMode};

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// `cycles` unless told, or unless waits are asked for.
    pub events: Vec<Group>,
    /// Unless told, each tracepoint and breakpoint is sampled, and other events at 3917 Hz.
    pub rate: Option<Rate>,
    pub call_graph: Option<CallGraph>,
    /// Whether samples say what address was touched, and where the data came from.
    pub data: bool,
    /// Whether they say what the access cost. `data` implies it.
    pub weight: bool,
    pub branches: Option<Branches>,
    pub waiting: Option<WaitMode>,
    pub target: Target,
    /// The CPUs to sample on; all that are online unless told.
    pub cpus: Option<Vec<u32>>,
    /// A command to launch. Sampling ends with it, whatever the target is.
    pub command: Vec<OsString>,
    /// Whether the command keeps its standard output, as it can unless the table goes there.
    pub shares_stdout: bool,
    pub delay: Duration,
    /// How long to sample, after the delay.
    pub duration: Option<Duration>,
    pub tags: Vec<(String, String)>,
    /// Whether to keep copies of the sampled objects for later stages.
    pub cache: bool,
    /// How many threads empty the rings, and how many more turn their records into rows. Unless
    /// told, it follows the number of CPUs.
    pub threads: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Samples per second.
    Frequency(u64),
    /// Events per sample.
    Period(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    #[default]
    System,
    /// Whatever runs in these cgroups.
    Cgroups(Vec<Cgroup>),
    /// The launched command, with all its threads and children.
    Command,
    /// Whole processes with all that they start, and single threads.
    Tasks { processes: Vec<i32>, threads: Vec<i32> },
}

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
    pub(crate) const LARGEST_COPY: u32 = 65528;
}

impl FromStr for CallGraph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const LARGEST: u32 = CallGraph::LARGEST_COPY;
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

/// Reads a list of CPUs, such as `0,2-5`.
pub fn parse_cpus(text: &str) -> Result<Vec<u32>> {
    const MOST: u32 = 1 << 16;
    let mut cpus = Vec::new();
    for part in text.trim().split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let range = first.parse::<u32>().ok().zip(last.parse::<u32>().ok());
        let (first, last) = range.context("expected a list of CPUs such as 0,2-5")?;
        ensure!(first <= last && last < MOST, "`{part}` is no range of CPUs");
        cpus.extend(first..=last);
    }
    cpus.sort_unstable();
    cpus.dedup();
    Ok(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists() {
        assert_eq!(parse_cpus("5,0-2,1\n").unwrap(), [0, 1, 2, 5]);
        for bad in ["", "2-1", "a", "0-99999999"] {
            assert!(parse_cpus(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn stack_sizes_are_whole_words() {
        assert_eq!("dwarf,1001".parse::<CallGraph>().unwrap(), CallGraph::Dwarf(1008));
        assert!("dwarf,65536".parse::<CallGraph>().is_err());
    }
}
