//! Lists of CPUs.

use anyhow::{Context, Result, ensure};

use crate::proc;

/// Reads a list of CPUs, such as `0,2-5`.
pub fn parse_cpus(text: &str) -> Result<Vec<u32>> {
    const MAX_CPUS: u32 = 1 << 16;
    let mut cpus = Vec::new();
    for part in text.trim().split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let range = first.parse::<u32>().ok().zip(last.parse::<u32>().ok());
        let (first, last) = range.context("expected a list of CPUs such as 0,2-5")?;
        ensure!(first <= last && last < MAX_CPUS, "`{part}` is no range of CPUs");
        cpus.extend(first..=last);
    }
    cpus.sort_unstable();
    cpus.dedup();
    Ok(cpus)
}

pub fn online_cpus() -> Result<Vec<u32>> {
    const LIST: &str = "/sys/devices/system/cpu/online";
    parse_cpus(&proc::read(LIST).with_context(|| format!("cannot read {LIST}; mount sysfs"))?)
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
}
