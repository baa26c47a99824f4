//! Follows threads on and off the CPUs, by switch records and by the samples of switches.

use perfpipe_perf::{Cursor, Events, Sample, SampleId};
use perfpipe_table::stack::Quality;

use crate::columns::rows::{Row, WAITING};
use crate::processes::timeline::{Departure, Phase, State, Timeline};
use crate::replay::Replay;

impl Replay {
    pub(crate) fn switch(&mut self, trailer: &SampleId, leaves: bool, preempted: bool) {
        let SampleId { task: Some(task), time: Some(time), cpu, id } = *trailer else {
            return;
        };
        self.hear(cpu, Some(time));
        let is_doubled = self.options.doubled_counters || self.plans.switch_writers > 1;
        if is_doubled
            && cpu.is_some()
            && !self.tasks.thread(task.0, task.1).listens_to(WAITING, cpu, id)
        {
            return;
        }
        let state = if preempted { State::Preempted } else { State::Blocked };
        let state = Some(state).filter(|_| !self.options.hides_preemption);
        self.step(task, |line| {
            if !leaves {
                return line.enter(time);
            }
            // What is left of an earlier wait does not belong to this one.
            line.departure = line.departure.filter(|_| line.phase == Phase::Running);
            line.leave(time, line.departure.and_then(|it| it.state).or(state));
            line.cpu = cpu;
            None
        });
        if let Some(line) = self.timeline(task.1).filter(|_| !leaves) {
            line.cpu = cpu;
        }
    }

    fn timeline(&mut self, tid: i32) -> Option<&mut Timeline> {
        self.tasks.find_thread(tid)?.timeline.as_deref_mut()
    }

    /// Takes a sample that was made as its thread left the CPU, whose stack has just been built.
    pub(crate) fn depart(
        &mut self,
        events: &Events,
        event: usize,
        sample: &Sample,
        row: &Row,
        quality: Quality,
    ) {
        let Some((task, time)) = sample.task.zip(sample.time) else {
            return;
        };
        let format = self.plans.list[event].format.as_ref();
        let field = |name| format?.field(name)?.number(Cursor::new(sample.raw, events.endian));
        let (own, next) = (field("prev_pid"), field("next_pid"));
        // A higher bit marks a preemption.
        let state = field("prev_state")
            .map(|it| if it & 0xff == 0 { State::Preempted } else { State::Blocked });
        let is_alone = self.plans.switch_writers == 0;
        if is_alone && own.is_none() {
            return;
        }
        self.step(task, |line| {
            match is_alone {
                true => line.leave(time, state),
                false => line.run(time),
            }
            line.cpu = sample.cpu;
            None
        });
        let is_unlisted = self.options.is_live && self.resolver.met_unlisted;
        let thread = self.tasks.find_thread(task.1).filter(|thread| thread.exited.is_none());
        if let Some(line) = thread.and_then(|thread| thread.timeline.as_mut()) {
            line.departure =
                Some(Departure { ip: row.ip, leaf: row.leaf, quality, state, is_unlisted });
            line.stack.clone_from(&self.stack);
        }
        if let Some((own, next)) = own.zip(next).filter(|_| is_alone) {
            self.hand_over(task, own as i32, next as i32, sample);
        }
    }

    /// Without switch records, only `sched_switch` tells that the next thread has entered.
    fn hand_over(&mut self, task: (i32, i32), own: i32, next: i32, sample: &Sample) {
        if own != task.1 && task.1 > 0 {
            self.waits.aliases.insert(own, task);
        }
        let is_namespaced = !self.waits.aliases.is_empty();
        let next = match is_namespaced {
            true => self.waits.aliases.get(&next).copied(),
            false => self.tasks.find_thread(next).map(|thread| (thread.pid, next)),
        };
        if let Some((next, time)) = next.zip(sample.time) {
            self.step(next, |line| line.enter(time));
        }
    }
}
