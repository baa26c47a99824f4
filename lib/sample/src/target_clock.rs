//! The target's CPU time, which its counters should add up to.

use perfpipe_counters::proc;

use crate::command::tree::{SharedTree, tree_time};

pub(crate) enum TargetClock {
    None,
    Command(SharedTree),
    /// Processes with all that they start.
    Attached {
        pids: Vec<i32>,
        /// The children that they had before, which are not sampled and so must not count. Each has
        /// the time last seen of it, which goes to its parent when it ends.
        earlier: Vec<(i32, u64)>,
    },
}

impl TargetClock {
    pub fn attached(mut pids: Vec<i32>) -> Self {
        let children: Vec<i32> = pids.iter().flat_map(|&pid| proc::children(pid)).collect();
        let earlier = children.iter().filter(|it| !pids.contains(it)).map(|&it| (it, 0)).collect();
        // A target that is another's child is in that one's tree.
        pids.retain(|pid| !children.contains(pid));
        Self::Attached { pids, earlier }
    }

    pub fn read(&mut self) -> u64 {
        match self {
            Self::None => 0,
            Self::Command(tree) => tree.lock().cpu_time(),
            Self::Attached { pids, earlier } => {
                let all = tree_time(pids.clone());
                earlier.iter_mut().for_each(|(pid, time)| *time = tree_time(vec![*pid]).max(*time));
                all.saturating_sub(earlier.iter().map(|it| it.1).sum())
            }
        }
    }
}
