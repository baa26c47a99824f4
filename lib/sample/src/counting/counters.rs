//! Opens a counter for each event on each thread or CPU, and reads their sums.

use anyhow::Result;
use perfpipe_counters::{
    ANY_CPU, CounterOptions, Group, OpenAttempt, OpenGroup, Placement, StartMode, explain,
};

/// What a counter has read. Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Reading {
    value: u64,
    enabled: u64,
    running: u64,
}

/// One event since the last reading.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Count {
    /// Scaled up to the whole time. `None` if it never had a counter.
    pub value: Option<u64>,
    pub counted_share: f64,
}

struct OpenCounters {
    group: OpenGroup,
    /// The index of each member's event, and its last reading.
    members: Vec<(usize, Reading)>,
    /// Counters with one number here watch the same thread, or the same CPU and cgroup.
    subject: usize,
}

pub(super) struct Counters {
    all: Vec<OpenCounters>,
    events: usize,
}

/// A thread, or every task on a CPU.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    pub task: Option<i32>,
    pub cpu: Option<u32>,
    pub start: StartMode,
    pub inherited: bool,
}

impl Counters {
    /// Each group comes with the index of each member among the events. A thread that has gone is left out.
    pub fn open(
        groups: &[(Group, Vec<usize>)],
        events: usize,
        subjects: &[Subject],
        options: &CounterOptions,
    ) -> Result<Self> {
        let mut all = Vec::new();
        for (index, &Subject { task, cpu, start, inherited }) in subjects.iter().enumerate() {
            for (group, members) in
                groups.iter().filter(|it| cpu.is_none_or(|cpu| it.0.runs_on(cpu)))
            {
                let placement = Placement { task, cpu: cpu.unwrap_or(ANY_CPU), start, inherited };
                match OpenGroup::new(group, options, placement, false) {
                    Ok(group) => {
                        let members = members.iter().map(|&it| (it, Reading::default())).collect();
                        all.push(OpenCounters { group, members, subject: index });
                    }
                    Err(refused) if refused.error.raw_os_error() == Some(libc::ESRCH) => break,
                    Err(refused) => {
                        let event = Some(&group.members[refused.member]);
                        return Err(explain(&refused.error, OpenAttempt { event, task }));
                    }
                }
            }
        }
        Ok(Self { all, events })
    }

    pub fn enable(&self) -> Result<()> {
        Ok(self.all.iter().try_for_each(|it| it.group.leader().enable())?)
    }

    /// For each event, what it has counted since the last call.
    pub fn read(&mut self) -> Vec<Count> {
        let mut by_event = vec![Vec::new(); self.events];
        for OpenCounters { group, members, subject } in &mut self.all {
            for (counter, (event, last)) in group.counters().zip(members) {
                // A pinned event that found no counter cannot be read.
                let now =
                    counter.stat().map_or(Reading { enabled: last.enabled + 1, ..*last }, |it| {
                        Reading {
                            value: it.count,
                            enabled: it.time_enabled.unwrap_or(0),
                            running: it.time_running.unwrap_or(0),
                        }
                    });
                let since = Reading {
                    value: now.value.saturating_sub(last.value),
                    enabled: now.enabled.saturating_sub(last.enabled),
                    running: now.running.saturating_sub(last.running),
                };
                by_event[*event].push((*subject, since));
                *last = now;
            }
        }
        by_event.iter().map(|it| scaled(it)).collect()
    }
}

/// On a hybrid CPU a thread has a counter for each type of core. All are enabled throughout, and each
/// runs only while the thread is on its type. So they are added before they are scaled.
fn scaled(readings: &[(usize, Reading)]) -> Count {
    let (mut value, mut enabled, mut running, mut covered) = (0.0, 0, 0, 0);
    for of_subject in readings.chunk_by(|a, b| a.0 == b.0) {
        let all = || of_subject.iter().map(|it| it.1);
        let own_enabled = all().map(|it| it.enabled).max().unwrap_or(0);
        let own_running = all().map(|it| it.running).sum::<u64>().min(own_enabled);
        let counted = all().map(|it| it.value).sum::<u64>() as f64;
        value += counted * (own_enabled as f64 / own_running.max(1) as f64).max(1.0);
        covered += if own_running > 0 { own_enabled } else { 0 };
        (enabled, running) = (enabled + own_enabled, running + own_running);
    }
    match (enabled, running) {
        // Nothing ran, so nothing happened.
        (0, _) => Count { value: Some(value as u64), counted_share: 1.0 },
        (_, 0) => Count { value: None, counted_share: 0.0 },
        _ => Count {
            value: Some((value * (enabled as f64 / covered as f64)).round() as u64),
            counted_share: running as f64 / enabled as f64,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(readings: &[(usize, [u64; 3])]) -> (Option<u64>, f64) {
        let reading = |&(subject, [value, enabled, running]): &(usize, [u64; 3])| {
            (subject, Reading { value, enabled, running })
        };
        let Count { value, counted_share } = scaled(&Vec::from_iter(readings.iter().map(reading)));
        (value, counted_share)
    }

    #[test]
    fn each_thread_is_scaled_by_its_own_time() {
        assert_eq!(count(&[(0, [100, 10, 5]), (1, [30, 10, 10])]), (Some(230), 0.75));
        assert_eq!(count(&[(0, [0, 10, 0])]), (None, 0.0));
        assert_eq!(count(&[(0, [0, 0, 0])]), (Some(0), 1.0));
    }

    #[test]
    fn time_on_another_type_of_core_is_not_multiplexing() {
        assert_eq!(count(&[(0, [900, 10, 7]), (0, [100, 10, 3])]), (Some(1000), 1.0));
        assert_eq!(count(&[(0, [900, 10, 5]), (0, [0, 10, 0])]), (Some(1800), 0.5));
    }
}
