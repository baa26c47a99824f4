//! The Firefox Profiler's processed format, with a track for each event and thread.

use std::io::Write;

use anyhow::Result;
use foldhash::HashMap;
use fxprof_processed_profile::{
    CategoryColor, CpuDelta, Frame, FrameFlags, FrameInfo, ProcessHandle, Profile,
    ReferenceTimestamp, SamplingInterval, ThreadHandle, Timestamp, WeightType,
};
use perfpipe_calltree::NodeMap;
use perfpipe_table::Language;
use perfpipe_table::Unit;
use perfpipe_table::intern::NONE;

use super::exporter::{Exporter, SegmentStart};
use super::frames::{ExportedFrame, ExportedFrames};
use super::samples::{Contents, Samples};
use super::threads::{Thread, ThreadSample, require_positive, threads};

pub(super) const EXPORTER: Exporter = Exporter {
    name: "firefox",
    endings: &[".firefox.json"],
    is_binary: false,
    contents: Contents { addresses: false, labels: false, times: true, states: true },
    write,
};

/// The nanoseconds between samples, when the table does not tell.
const DEFAULT_INTERVAL: u64 = 1_000_000;

/// The period for which a sample gets the weight 1. Weights are 32-bit integers.
fn weight_unit(threads: &[Thread]) -> u64 {
    let samples = || threads.iter().flat_map(|thread| &thread.samples);
    let periods = || samples().map(|it| it.weight.period.unsigned_abs());
    let least = periods().max().unwrap_or(0).div_ceil(i32::MAX as u64).max(1);
    // Samples of one period weigh 1 each. Rows without times are sums, or sizes.
    let has_times = samples().all(|it| it.time.is_some());
    let exact = if has_times { periods().fold(0, greatest_common_divisor) } else { 1 };
    if exact < least && least > 1 {
        let event = threads[0].event;
        log::warn!("the periods of {event} are divided by {least}, to fit Firefox's weights");
    }
    exact.max(least)
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// The time on a CPU that a sample stands for, which is the height of its track.
fn cpu_time(thread: &Thread, sample: &ThreadSample, interval: u64) -> u64 {
    let event = thread.event;
    let is_clock = ["cpu-clock", "task-clock", "cpu"]
        .contains(&event.split([':', '/']).next().unwrap_or(event));
    match sample.is_running {
        Some(false) => 0,
        _ if sample.time.is_none() && is_clock => interval,
        Some(true) => sample.weight.period.unsigned_abs(),
        None if is_clock && thread.unit == Some(Unit::Nanoseconds) => {
            sample.weight.period.unsigned_abs()
        }
        // Only these tick for as long as a thread runs. Between others it may have slept.
        None if event.contains("cycles") || event.contains("instructions") => interval,
        None => 0,
    }
}

/// The median gap between the samples of a thread.
fn interval(threads: &[Thread]) -> u64 {
    let pairs = threads.iter().flat_map(|thread| thread.samples.windows(2));
    let gaps = pairs.filter_map(|pair| Some(pair[1].time?.abs_diff(pair[0].time?)));
    let mut gaps: Vec<u64> = gaps.filter(|&gap| gap > 0).collect();
    let middle = gaps.len() / 2;
    if gaps.is_empty() { DEFAULT_INTERVAL } else { *gaps.select_nth_unstable(middle).1 }
}

/// A frame for each function, in the category of its code.
fn frame_infos(profile: &mut Profile, functions: &[ExportedFrame]) -> Vec<FrameInfo> {
    let [user, kernel, jit] = [
        ("User", CategoryColor::Yellow),
        ("Kernel", CategoryColor::Orange),
        ("JIT", CategoryColor::Green),
    ]
    .map(|(name, color)| profile.add_category(name, color));
    let mut languages = HashMap::default();
    let info = |function: &ExportedFrame| {
        let add = |it: &Language| profile.add_category(it.name(), CategoryColor::Blue);
        let language = function.language.map(|it| *languages.entry(it).or_insert_with_key(add));
        let category = language.unwrap_or(match function.dso {
            _ if function.is_kernel => kernel,
            Some(dso) if dso.starts_with("[JIT]") || dso.starts_with("jitted-") => jit,
            _ => user,
        });
        let frame = Frame::Label(profile.intern_string(&function.label()));
        FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() }
    };
    functions.iter().map(info).collect()
}

/// The processes that have tracks, by their origins and ids.
struct Tracks<'a> {
    processes: HashMap<(&'a str, Option<i32>), ProcessHandle>,
    has_one_event: bool,
}

impl<'a> Tracks<'a> {
    fn add(&mut self, profile: &mut Profile, thread: &'a Thread) -> ThreadHandle {
        let zero = Timestamp::from_nanos_since_reference(0);
        let (pid, tid) = (thread.pid.or(thread.tid), thread.tid.or(thread.pid));
        let name = format!("{}{}", thread.comm.as_deref().unwrap_or(thread.event), thread.origin);
        let process = self.processes.entry((&thread.origin, pid));
        let process =
            *process.or_insert_with(|| profile.add_process(&name, pid.unwrap_or(0) as u32, zero));
        let is_main = pid == tid;
        if is_main {
            profile.set_process_name(process, &name);
        }
        // A main thread shows under the name of its process, which would hide its event.
        let track = profile.add_thread(
            process,
            tid.unwrap_or(0) as u32,
            zero,
            is_main && self.has_one_event,
        );
        match self.has_one_event || thread.comm.is_none() {
            true => profile.set_thread_name(track, &name),
            false => profile.set_thread_name(track, &format!("{name} ({})", thread.event)),
        }
        track
    }
}

fn write(export: &Samples, _: SegmentStart, out: &mut dyn Write) -> Result<()> {
    require_positive(export)?;
    let (threads, table) = (threads(export)?, export.frames.to_batch());
    let (interval, zero) = (interval(&threads), -export.clock.lead());
    let earliest = export.span.map_or(zero, |span| span.0.min(zero));
    let started = export.clock.earliest().unwrap_or(0) as f64 / 1000.0;
    let started = ReferenceTimestamp::from_millis_since_unix_epoch(started);
    let mut profile = Profile::new("perfpipe", started, SamplingInterval::from_nanos(interval));
    profile.set_symbolicated(true);
    let frames = ExportedFrames::new(&table);
    let (functions, function_of) = frames.functions();
    let functions = frame_infos(&mut profile, &functions);

    let events: Vec<&[Thread]> = threads.chunk_by(|a, b| a.event == b.event).collect();
    let mut tracks = Tracks { processes: HashMap::default(), has_one_event: events.len() == 1 };
    let scaled = events.iter().flat_map(|all| std::iter::repeat(weight_unit(all)).zip(*all));
    let tree = export.stacks.tree();
    // Each track has its own table of stacks. The image of a node is an index into `handles`.
    let mut images = NodeMap::new(tree);
    for (tag, (scale, thread)) in (0..).zip(scaled) {
        let track = tracks.add(&mut profile, thread);
        if thread.unit == Some(Unit::Bytes) && scale == 1 {
            profile.set_thread_samples_weight_type(track, WeightType::Bytes);
        }
        let mut handles = Vec::new();
        for (index, sample) in (0..).zip(&thread.samples) {
            let leaf = images.image(sample.stack, tag, NONE, |parent, node| {
                let function = functions[function_of(tree.frame(node))].clone();
                let frame = profile.intern_frame(track, function);
                let parent = handles.get(parent as usize).copied();
                handles.push(profile.intern_stack(track, parent, frame));
                handles.len() as u32 - 1
            });
            let stack = handles.get(leaf as usize).copied();
            let time =
                sample.time.map_or(interval.saturating_mul(index), |it| it.abs_diff(earliest));
            let busy = cpu_time(thread, sample, interval);
            let (time, busy) =
                (Timestamp::from_nanos_since_reference(time), CpuDelta::from_nanos(busy));
            let weight = (sample.weight.period as f64 / scale as f64).round() as i32;
            profile.add_sample(track, time, stack, busy, weight);
        }
    }
    perfpipe_table::write_json(&mut *out, &profile)?;
    Ok(writeln!(out)?)
}
