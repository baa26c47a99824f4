//! Finds the program that a profile is of, for the page's title.
//!
//! A thread's name does not say: programs name their workers, and some rename their main thread.

use foldhash::HashMap;
use perfpipe_analysis::timeline::{Frame, FrameTable, PrunedStacks};
use perfpipe_analysis::{CodeKind, Timeline, UNKNOWN};

/// The name of the program that has more than half of the samples, if there is one.
pub(super) fn main_program(timeline: &Timeline, stacks: &PrunedStacks) -> Option<String> {
    let (threads, origins) = (timeline.threads(), timeline.thread_origins());
    let executables = executables_by_node(&timeline.frames, &stacks.nodes);
    // Without a `pid`, each thread counts as a process.
    let process_of = |id: usize| (&origins[id], threads[id].pid.ok_or(id));
    let mut processes: HashMap<_, Process> = HashMap::default();
    for (id, thread) in threads.iter().enumerate() {
        let process = processes.entry(process_of(id)).or_default();
        if thread.pid.is_none() || thread.tid.is_none() || thread.tid == thread.pid {
            process.comm = timeline.frames.text(thread.comm).filter(|&it| it != UNKNOWN);
        }
    }
    for (bucket, weight) in &stacks.buckets {
        let process = processes.entry(process_of(bucket.thread as usize)).or_default();
        process.samples += weight.count;
        if let Some(executable) = executables[bucket.node as usize] {
            *process.executables.entry(executable).or_default() += weight.count;
        }
    }
    let mut programs: HashMap<Option<&str>, i64> = HashMap::default();
    for process in processes.values() {
        *programs.entry(process.name(&timeline.frames)).or_default() += process.samples;
    }
    let half = programs.values().sum::<i64>() / 2;
    programs.into_iter().find(|it| it.1 > half)?.0.map(str::to_owned)
}

#[derive(Default)]
struct Process<'a> {
    samples: i64,
    /// The name of its main thread.
    comm: Option<&'a str>,
    /// The samples in each executable, by its id in the frames. An exec makes them several.
    executables: HashMap<u32, i64>,
}

impl<'a> Process<'a> {
    fn name(&self, frames: &'a FrameTable) -> Option<&'a str> {
        let heaviest = self.executables.iter().max_by_key(|&(id, samples)| (samples, id));
        heaviest.and_then(|(&id, _)| frames.text(id)).or(self.comm)
    }
}

/// For each node, the outermost object of its stack that is an executable.
fn executables_by_node(frames: &FrameTable, nodes: &[(u32, u32)]) -> Vec<Option<u32>> {
    let of_frame = |frame: &Frame| {
        let dso = frames.functions().get(frame.functions[0] as usize)?.dso;
        let is_native = frames.labels()[frame.label as usize].code == CodeKind::User;
        (is_native && is_executable(frames.text(dso)?)).then_some(dso)
    };
    let of_frames: Vec<Option<u32>> = frames.all().iter().map(of_frame).collect();
    let mut path: Vec<Option<u32>> = Vec::new();
    let of_node = |&(depth, frame): &(u32, u32)| {
        path.truncate(depth as usize);
        let found = path.last().and_then(|outer| outer.or(of_frames[frame as usize]));
        path.push(found);
        found
    };
    nodes.iter().map(of_node).collect()
}

/// Goes by the name alone: libraries have an extension, and other mappings have punctuation.
fn is_executable(object: &str) -> bool {
    let is_version = |part: &str| part.starts_with(|it: char| it.is_ascii_digit());
    !object.is_empty()
        && !object.contains(['[', '/', ':', '('])
        && object.split('.').skip(1).all(is_version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_and_anonymous_code_are_no_executables() {
        assert!(["node", "python3.11", "clang-18"].into_iter().all(is_executable));
        let others = ["libc.so.6", "libc-2.31.so", "[vdso]", "//anon", "memfd:jit", "a.node", ""];
        assert!(!others.into_iter().any(is_executable));
    }
}
