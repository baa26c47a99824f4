//! What the hardware says about a load or store: `perf_mem_data_src`, in perf's words.

/// Each method gives `None` where perf prints `N/A`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataSource(pub u64);

/// In the masks of levels and of the TLB, bit 0 is "not available" and names start at bit 3.
const HIT: u64 = 1 << 1;
const MISS: u64 = 1 << 2;

impl DataSource {
    fn bits(self, shift: u32, count: u32) -> u64 {
        self.0 >> shift & ((1 << count) - 1)
    }

    pub fn operation(self) -> Option<String> {
        either(self.bits(1, 4), &["LOAD", "STORE", "PFETCH", "EXEC"])
    }

    pub fn level(self) -> Option<String> {
        const LEVELS: [&str; 11] = [
            "L1",
            "LFB/MAB",
            "L2",
            "L3",
            "Local RAM",
            "Remote RAM (1 hop)",
            "Remote RAM (2 hops)",
            "Remote Cache (1 hop)",
            "Remote Cache (2 hops)",
            "I/O",
            "Uncached",
        ];
        let mask = self.bits(5, 14);
        // Newer kernels fill in both the number and the mask, and the number says more.
        let level = self.numbered_level().or_else(|| either(mask >> 3, &LEVELS))?;
        Some(level + outcome(mask))
    }

    fn numbered_level(self) -> Option<String> {
        let level = match self.bits(33, 4) {
            0 | 15 => return None,
            5 => "L2 MHB",
            6 => "Memory-side Cache",
            7 => "L0",
            8 => "Uncached",
            9 => "CXL",
            10 => "I/O",
            11 => "Any cache",
            12 => "LFB/MAB",
            13 => "RAM",
            14 => "PMEM",
            cache => &format!("L{cache}"),
        };
        let remote = if self.bits(37, 1) == 1 { "Remote " } else { "" };
        let hops = match self.bits(43, 3) {
            1 => "core, same node ",
            2 => "node, same socket ",
            3 => "socket, same board ",
            4 => "board ",
            _ => "",
        };
        Some(format!("{remote}{hops}{level}"))
    }

    pub fn snoop(self) -> Option<String> {
        let mask = self.bits(20, 4) | self.bits(38, 2) << 4;
        either(mask, &["None", "Hit", "Miss", "HitM", "Fwd", "Peer"])
    }

    pub fn tlb(self) -> Option<String> {
        let mask = self.bits(26, 7);
        match (either(mask >> 3, &["L1", "L2", "Walker", "Fault"]), outcome(mask)) {
            (Some(levels), outcome) => Some(levels + outcome),
            (None, outcome) => outcome.strip_prefix(' ').map(str::to_owned),
        }
    }
}

/// The names of the bits that are set.
fn either(mask: u64, names: &[&str]) -> Option<String> {
    let set = names.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
    Some(set.map(|(_, name)| *name).collect::<Vec<_>>().join(" or ")).filter(|it| !it.is_empty())
}

fn outcome(mask: u64) -> &'static str {
    match mask {
        _ if mask & HIT != 0 => " hit",
        _ if mask & MISS != 0 => " miss",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(source: u64) -> String {
        let source = DataSource(source);
        let words = [source.operation(), source.level(), source.snoop(), source.tlb()];
        words.map(|it| it.unwrap_or("-".into())).join("|")
    }

    #[test]
    fn sources_in_words() {
        assert_eq!(words(0x1e05080021), "-|-|-|-");
        assert_eq!(words(0), "-|-|-|-");
        assert_eq!(words(0x10650100842), "LOAD|L3 hit|None|L2 miss");
        // A store, from a kernel that has no level numbers.
        assert_eq!(words(0x68080184), "STORE|L1 miss|-|L1 or L2 hit");
        let remote = 2 | HIT << 5 | 0x10 << 19 | 11 << 33 | 1 << 37 | 3 << 43;
        assert_eq!(words(remote), "LOAD|Remote socket, same board Any cache hit|HitM|-");
    }
}
