//! Samples as data for the page: their functions, their threads, and their stacks by time.

use std::cmp::Reverse;
use std::io::{self, Write};

use anyhow::Result;
use perfpipe_analysis::timeline::{EventSums, FrameTable};
use perfpipe_analysis::waits::is_wait_event;
use perfpipe_analysis::{self as analysis, Timeline, UNKNOWN, choose_event, shorten_apart};
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::printable;
use perfpipe_table::view::Weight;
use serde::Serialize;

use super::facts::{Facts, percent, write_note};
use super::listings::ListingsMarkup;
use super::markup::color;
use super::markup::color_key;
use super::periods::{PeriodFormat, duration};
use super::stacks::PackedStacks;
use super::table::write_plain;
use crate::embed::Names;
use crate::numbers::grouped;
use crate::{Subject, TextOptions, drawn_name};

/// `Profile` in `page/data.js`, which says what the fields mean.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProfileData {
    has_stacks: bool,
    events: Vec<Event>,
    threads: Vec<Thread>,
    states: States,
    objects: Vec<String>,
    functions: Functions,
    labels: Labels,
    frames: Vec<[i32; 4]>,
    key: Vec<(&'static str, String)>,
    pub stacks: PackedStacks,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    id: usize,
    name: String,
    format: PeriodFormat,
    has_waits: bool,
    total: i64,
    live: Vec<i64>,
    sums: [Vec<[i64; 5]>; 2],
}

#[derive(Serialize)]
struct Thread {
    comm: String,
    /// What follows the name to tell hosts and recordings apart.
    origin: String,
    pid: Option<i32>,
    tid: Option<i32>,
    ppid: Option<i32>,
    cmdline: Option<String>,
}

#[derive(Default, Serialize)]
struct States {
    functions: Names,
    names: Vec<String>,
}

#[derive(Default, Serialize)]
struct Functions {
    names: Names,
    objects: Vec<u32>,
    listings: Vec<i32>,
}

#[derive(Default, Serialize)]
struct Labels {
    names: Names,
    functions: Vec<i32>,
    colors: Vec<String>,
}

impl ProfileData {
    pub fn new(
        timeline: &Timeline,
        options: &TextOptions,
        code: Option<&ListingsMarkup>,
    ) -> Result<Self> {
        let (frames, full_names) = (&timeline.frames, options.look.full_names);
        let mut events: Vec<usize> = (0..timeline.events.len()).collect();
        let names: Vec<&str> = timeline.events.iter().map(|it| it.name.as_str()).collect();
        if let Some(wanted) = options.event.as_ref().filter(|_| !names.is_empty()) {
            events = vec![choose_event(&names, wanted)?];
        }
        // Of a heap, bytes are what people come for.
        let is_of_objects = |name: &str| name.ends_with("_objects");
        events.sort_by_key(|&it| {
            (timeline.events[it].weight.is_zero(), is_of_objects(names[it]), names[it])
        });
        let text = |id| printable(frames.text(id).unwrap_or(UNKNOWN)).into_owned();
        let thread = |(it, origin): (&analysis::timeline::Thread, String)| Thread {
            comm: text(it.comm),
            origin: printable(&origin).into_owned(),
            pid: it.pid,
            tid: it.tid,
            ppid: it.ppid,
            cmdline: frames.text(it.cmdline).map(|it| printable(it).into_owned()),
        };
        let frame = |it: &analysis::timeline::Frame| {
            let is_inlined = frames.labels()[it.label as usize].code == analysis::CodeKind::Inlined
                || it.is_of_waker;
            [it.label as i32, it.functions[0] as i32, it.functions[1] as i32, is_inlined.into()]
        };
        let (mut objects, stacks) = (Distinct::default(), PackedStacks::new(timeline));
        let functions = Functions::new(frames, &mut objects, full_names, code);
        Ok(Self {
            has_stacks: timeline.has_stacks,
            events: events.into_iter().map(|id| Event::new(id, timeline, &stacks)).collect(),
            threads: timeline.threads().iter().zip(timeline.thread_origins()).map(thread).collect(),
            states: States::new(timeline, full_names),
            objects: objects.iter().map(|&id| text(id)).collect(),
            labels: Labels::new(frames, &functions.names, full_names),
            functions,
            frames: frames.all().iter().map(frame).collect(),
            key: color_key(Subject::Profile, frames.labels()),
            stacks,
        })
    }

    pub fn title(&self) -> String {
        self.stacks.program.as_ref().map_or("Profile".to_owned(), |it| format!("Profile of {it}"))
    }

    pub fn write(&self, out: &mut dyn Write, timeline: &Timeline) -> io::Result<()> {
        if self.events.is_empty() {
            write_note(out, "No samples.")?;
        }
        for event in &self.events {
            let sums = &timeline.events[event.id];
            self.facts(sums, timeline).write(out)?;
            let pruned = self.stacks.pruned[event.id];
            if !pruned.is_zero() {
                let share = percent(pruned.period, sums.weight.period);
                let note = format!(
                    "To keep this page small, the rarest stacks ({share:.1}% of {}) have [pruned] \
                     in place of the frames before their leaves. Self, and Children of the whole \
                     recording, are exact.",
                    sums.name
                );
                write_note(out, &note)?;
            }
            let mut rows = event.sums[0].clone();
            rows.sort_by_key(|&[_, _, own, _, inclusive]| Reverse((own, inclusive)));
            let share = |period| format!("{:.2}%", percent(period, sums.total()));
            let rows = rows.into_iter().map(|[function, _, own, _, inclusive]| {
                let Functions { names, objects, .. } = &self.functions;
                let object = self.objects[objects[function as usize] as usize].clone();
                [share(own), share(inclusive), names.shown[function as usize].clone(), object]
            });
            write_plain(out, ["Self", "Children", "Function", "Object"], rows)?;
        }
        Ok(())
    }

    fn facts(&self, sums: &EventSums, timeline: &Timeline) -> Facts {
        let mut facts = Facts::of_event(&sums.name, PeriodFormat::new(&sums.name, sums.unit));
        facts.add_weights(sums.weight, sums.losses, sums.total() as f64);
        facts.add_flaw("Unresolved", sums.unnamed, sums.weight);
        if self.has_stacks {
            facts.add_flaw("Truncated stacks", sums.truncated, sums.weight);
        }
        let PackedStacks { slot_count, slot_length, .. } = self.stacks;
        if slot_count > 1 {
            facts.add("Duration", duration(slot_count as f64 * slot_length as f64));
        }
        if self.threads.iter().any(|thread| thread.tid.is_some()) {
            facts.add("Threads", grouped(self.threads.len() as i64));
        }
        if let Some(minute) = timeline.started().and_then(|it| it.get(..16)) {
            facts.add("Recorded", format!("{} UTC", minute.replace('T', " ")));
        }
        facts
    }
}

impl Event {
    fn new(id: usize, timeline: &Timeline, stacks: &PackedStacks) -> Self {
        const BARS: usize = 300;
        let sums = &timeline.events[id];
        let time = |slot: i64| (stacks.first_slot + slot).saturating_mul(stacks.slot_length);
        let row = |(function, own, all): (usize, Weight, Weight)| {
            [function as i64, own.count, own.period, all.count, all.period]
        };
        Self {
            id,
            name: printable(&sums.name).into_owned(),
            format: PeriodFormat::new(&sums.name, sums.unit),
            has_waits: is_wait_event(&sums.name),
            total: sums.total(),
            live: sums.live.peaks(time(0), time(stacks.slot_count), BARS),
            sums: [0, 1].map(|it| timeline.functions(id, it).into_iter().map(row).collect()),
        }
    }
}

impl States {
    fn new(timeline: &Timeline, full_names: bool) -> Self {
        let (mut states, text) =
            (Self::default(), |id| timeline.frames.text(id).unwrap_or(UNKNOWN));
        let functions: Vec<&str> = timeline.states.iter().map(|it| text(it.0)).collect();
        for (full, short) in functions.iter().zip(shorten_apart(&functions)) {
            states.functions.push(if full_names { full } else { &short }, full);
        }
        states.names.extend(timeline.states.iter().map(|it| printable(text(it.1)).into_owned()));
        states
    }
}

impl Functions {
    fn new(
        frames: &FrameTable,
        objects: &mut Distinct<u32>,
        full_names: bool,
        code: Option<&ListingsMarkup>,
    ) -> Self {
        let mut functions = Self::default();
        let names = frames.functions().iter().map(|it| frames.text(it.name).unwrap_or(UNKNOWN));
        let names: Vec<&str> = names.collect();
        for ((it, full), short) in frames.functions().iter().zip(&names).zip(shorten_apart(&names))
        {
            functions.names.push(if full_names { full } else { &short }, full);
            functions.objects.push(objects.intern(it.dso));
            let listing = code
                .zip(frames.text(it.name))
                .and_then(|(code, name)| code.find(frames.text(it.dso), name));
            functions.listings.push(listing.map_or(-1, |it| it as i32));
        }
        // A function that is only ever inlined is in the listing of the hottest function that it is inlined in.
        let own = functions.listings.clone();
        for [real, inlined] in frames.all().iter().map(|it| it.functions).filter(|it| it[0] != NONE)
        {
            let (real, known) = (own[real as usize], &mut functions.listings[inlined as usize]);
            if own[inlined as usize] < 0 && real >= 0 && (*known < 0 || real < *known) {
                *known = real;
            }
        }
        functions
    }
}

impl Labels {
    fn new(frames: &FrameTable, of_functions: &Names, full_names: bool) -> Self {
        let mut labels = Self { functions: vec![-1; frames.labels().len()], ..Self::default() };
        for label @ analysis::Label { name, place, code, .. } in frames.labels() {
            labels.names.push(&drawn_name(label, full_names), &format!("{name}{place}"));
            labels.colors.push(color(Subject::Profile.color(*code, name, Weight::default())));
        }
        // Most labels are named like their source function.
        for frame in frames.all().iter().filter(|frame| frame.functions[1] != NONE) {
            let (label, function) = (frame.label as usize, frame.functions[1] as usize);
            if labels.functions[label] < 0 && labels.names.get(label) == of_functions.get(function)
            {
                labels.functions[label] = function as i32;
                labels.names.clear(label);
            }
        }
        labels
    }
}
