//! When to copy more of the stack, and when less. A truncated stack costs more than a large copy,
//! so the size rises at once, and falls only after many samples.

use perfpipe_counters::CallGraph;

/// The samples that are judged together: half a second of one thread.
const WINDOW: u32 = 2000;

/// How many of them may need more than a size, for it to be chosen and for it to be kept.
const MISSES_TO_CHOOSE: u32 = 4;
const MISSES_TO_KEEP: u32 = 10;

/// With crowded rings, one miss in this many samples is taken for none.
const FEW: u32 = 100;

/// The most windows to wait before a smaller size is tried again.
const MAX_PATIENCE: u32 = 256;

/// The nanoseconds for which crowded rings first hold the size down.
const FIRST_PAUSE: u64 = 500_000_000;

pub(super) struct SizeChoice {
    /// One, or the smallest, the middle and the largest.
    sizes: Vec<u32>,
    level: usize,
    /// The samples of this window, and how many of them need more than each size.
    seen: u32,
    misses: Vec<u32>,
    /// For how many windows a smaller size would have done, and the level that all of them needed.
    calm: Option<(u32, usize)>,
    patience: u32,
    /// Until when the size may not rise, and for how long it is held next time.
    held_until: u64,
    pause: u64,
    /// What to say when stacks need more than they can get.
    remedy: Option<&'static str>,
}

impl SizeChoice {
    pub fn new(sizes: Vec<u32>, level: usize, remedy: Option<&'static str>) -> Self {
        let (misses, calm, pause) = (vec![0; sizes.len()], None, FIRST_PAUSE);
        Self { sizes, level, seen: 0, misses, calm, patience: 1, held_until: 0, pause, remedy }
    }

    pub fn size(&self) -> u32 {
        self.sizes[self.level]
    }

    /// Gives a warning, once, if stacks need more than the rings have room for.
    pub fn add(&mut self, needs: &[u32], now: u64) -> Option<String> {
        let mut warning = None;
        for &need in needs {
            self.misses.iter_mut().zip(&self.sizes).for_each(|it| *it.0 += u32::from(need > *it.1));
            self.seen += 1;
            if self.misses[self.level] > MISSES_TO_KEEP {
                warning = warning.or(self.raise(now));
            } else if self.seen == WINDOW {
                self.lower();
            } else {
                continue;
            }
            self.seen = 0;
            self.misses.fill(0);
        }
        warning
    }

    /// A copy that was too small does not tell how much is missing, so this takes the largest.
    fn raise(&mut self, now: u64) -> Option<String> {
        self.calm = None;
        let largest = self.sizes.len() - 1;
        let allowed = if now < self.held_until { largest.min(1) } else { largest };
        if self.level < allowed {
            (self.level, self.patience) = (allowed, MAX_PATIENCE.min(4 * self.patience));
            return None;
        }
        let size = self.size();
        let remedy = self.remedy.take_if(|_| size < CallGraph::MAX_STACK_COPY)?;
        Some(format!(
            "only {size} bytes of each stack are copied, so that no samples are lost, and some \
             stacks are deeper; {remedy}"
        ))
    }

    fn lower(&mut self) {
        let enough = self.misses[..self.level].iter().position(|&it| it <= MISSES_TO_CHOOSE);
        let (windows, level) = self.calm.unwrap_or_default();
        self.calm = enough.map(|enough| (windows + 1, level.max(enough)));
        if let Some((_, level)) = self.calm.take_if(|it| it.0 >= self.patience) {
            self.level = level;
        }
    }

    /// Goes down to the middle size for a while, or to the smallest if that has been enough so far.
    /// Otherwise that would truncate most stacks, which is worse than the loss of a few.
    pub fn relieve(&mut self, now: u64) {
        let is_smallest_enough = self.seen >= FEW && self.misses[0] <= self.seen / FEW;
        let level = usize::from(!is_smallest_enough);
        if self.level > level {
            (self.level, self.calm) = (level, None);
            (self.held_until, self.pause) = (now + self.pause, self.pause.saturating_mul(2));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice() -> SizeChoice {
        SizeChoice::new(vec![256, 8192, 65528], 2, Some("lower the rate"))
    }

    fn size_after(choice: &mut SizeChoice, need: u32, samples: u32, now: u64) -> u32 {
        assert_eq!(choice.add(&vec![need; samples as usize], now), None);
        choice.size()
    }

    #[test]
    fn the_size_falls_to_what_is_needed_and_is_slower_to_fall_again() {
        let choice = &mut choice();
        assert_eq!(size_after(choice, 8, WINDOW - 1, 0), 65528);
        assert_eq!(size_after(choice, 8, 1, 0), 256);
        assert_eq!(size_after(choice, u32::MAX, MISSES_TO_KEEP + 1, 0), 65528);
        assert_eq!(size_after(choice, 3000, WINDOW, 0), 65528);
        assert_eq!(size_after(choice, 8, 3 * WINDOW, 0), 8192);
    }

    #[test]
    fn crowded_rings_hold_the_size_down_and_deeper_stacks_get_one_warning() {
        let choice = &mut choice();
        assert_eq!(size_after(choice, u32::MAX, 100, 0), 65528);
        choice.relieve(0);
        assert!(choice.add(&[u32::MAX; 100], 1).unwrap().starts_with("only 8192 bytes"));
        assert_eq!(size_after(choice, u32::MAX, 100, 2), 8192);
        assert_eq!(size_after(choice, u32::MAX, 100, FIRST_PAUSE), 65528);
    }
}
