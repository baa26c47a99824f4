//! What is made of each event's samples.

use perfpipe_perf::generic::{BREAKPOINT, HARDWARE, HARDWARE_CACHE, SOFTWARE, TRACEPOINT};
use perfpipe_perf::sample_type::*;
use perfpipe_perf::tracepoint::Format;
use perfpipe_perf::{Attr, Event, Events};

/// What to make of context switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitMode {
    /// Whether the event is `wall`, with the running time between the waits, and not `off-cpu`.
    pub is_wall: bool,
    /// Whether a blocked wait ends at its wake-up, and says who woke it.
    pub wakers: bool,
}

impl WaitMode {
    /// What the flags of these names ask for.
    pub fn of_flags([off_cpu, wall, wakers]: [bool; 3]) -> Option<Self> {
        (off_cpu || wall || wakers).then_some(Self { is_wall: wall, wakers })
    }

    /// The column `event` of its rows.
    pub fn event(self) -> &'static str {
        if self.is_wall { "wall" } else { "off-cpu" }
    }
}

/// What an event's samples are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleUse {
    /// A row each.
    Rows,
    /// They tell where a thread left the CPU.
    SwitchOut,
    /// They tell only in what state it left.
    SwitchState,
    /// They tell which thread woke another, and where.
    Waking,
    /// They tell where a thread spent its running time.
    RunningTime,
}

/// The event of rows about waiting, which is none of the recording's.
pub(crate) const WAITING: usize = u32::MAX as usize;

/// The events of rows about allocations, which count down from [`ALLOCATED`].
pub(crate) const HEAP_EVENTS: [&str; 4] =
    ["alloc_space", "alloc_objects", "inuse_space", "inuse_objects"];
pub(crate) const ALLOCATED: usize = WAITING - 1;

pub(crate) struct EventPlan {
    pub purpose: SampleUse,
    pub has_address: bool,
    /// Whether perf asked for the address only because it always does with DWARF stacks.
    pub is_address_incidental: bool,
    pub has_weight: bool,
    pub has_source: bool,
    pub has_branches: bool,
    pub format: Option<Format>,
}

pub(crate) struct EventPlans {
    pub list: Vec<EventPlan>,
    pub waiting: Option<WaitMode>,
    /// How many events write switch records.
    pub switch_writers: usize,
}

fn is_hardware(attr: &Attr) -> bool {
    ![SOFTWARE, TRACEPOINT, BREAKPOINT].contains(&attr.kind)
}

/// The name of the event whose samples are spread most evenly over running time.
fn running_time_event(events: &[Event]) -> Option<&str> {
    let first = |is_it: fn(&Attr) -> bool| events.iter().find(|event| is_it(&event.attr));
    let is_cycles = |attr: &Attr| attr.kind == HARDWARE && attr.config as u32 == 0;
    let event = first(Attr::is_clock).or_else(|| first(is_cycles)).or_else(|| first(is_hardware));
    event.map(|event| event.name.as_str())
}

/// What each event's samples are for.
pub fn sample_uses(events: &Events, waiting: Option<WaitMode>) -> Vec<SampleUse> {
    EventPlans::new(events, waiting).list.iter().map(|plan| plan.purpose).collect()
}

impl EventPlans {
    pub fn new(events: &Events, waiting: Option<WaitMode>) -> Self {
        const CONTEXT_SWITCHES: (u32, u64) = (SOFTWARE, 3);
        let running_time_event =
            running_time_event(&events.list).filter(|_| waiting.is_some_and(|it| it.is_wall));
        let plan = |event: &Event| {
            let attr = &event.attr;
            let is_switch = (attr.kind, attr.config) == CONTEXT_SWITCHES
                || event.is_sched_switch()
                || event.name == "sched:sched_switch";
            // An event that the user of a live source has named keeps its rows.
            let waiting =
                waiting.filter(|_| events.are_imported || event.is_for_waits || attr.is_dummy());
            let purpose = match () {
                () if waiting.is_some() && event.is_sched_switch() && !events.are_imported => {
                    SampleUse::SwitchState
                }
                () if waiting.is_some() && (is_switch || attr.is_dummy()) => SampleUse::SwitchOut,
                () if waiting.is_some_and(|it| it.wakers) && event.is_sched_waking() => {
                    SampleUse::Waking
                }
                () if running_time_event == Some(event.name.as_str()) => SampleUse::RunningTime,
                () => SampleUse::Rows,
            };
            let has_rows = matches!(purpose, SampleUse::Rows | SampleUse::RunningTime);
            let has = |fields| attr.has(fields) && has_rows && !attr.is_dummy();
            let has_weight = has(WEIGHT | WEIGHT_STRUCT) && is_hardware(attr);
            let is_generic = [HARDWARE, HARDWARE_CACHE].contains(&attr.kind);
            let is_about_data = attr.is_fault()
                || attr.kind == BREAKPOINT
                || has_weight
                || is_hardware(attr) && !is_generic && attr.precise_ip > 0;
            let is_dwarf = attr.has(STACK_USER) && attr.exclude_callchain_user;
            EventPlan {
                purpose,
                has_address: has(ADDR),
                is_address_incidental: is_dwarf && !is_about_data,
                has_weight,
                has_source: has(DATA_SRC) && is_hardware(attr),
                has_branches: has(BRANCH_STACK) && !attr.has_branch_call_stack(),
                format: event.format.as_deref().filter(|_| attr.has(RAW)).map(Format::parse),
            }
        };
        let switch_writers = events.list.iter().filter(|it| it.attr.context_switch).count();
        Self { list: events.list.iter().map(plan).collect(), waiting, switch_writers }
    }

    /// The event that rows of this one count under.
    pub fn row_event(&self, event: usize) -> usize {
        if self.purpose(event) == SampleUse::Rows { event } else { WAITING }
    }

    /// The name of the event of the rows about waiting.
    pub fn waiting_event(&self) -> Option<&'static str> {
        self.waiting.map(WaitMode::event)
    }

    pub fn purpose(&self, event: usize) -> SampleUse {
        self.list.get(event).map_or(SampleUse::Rows, |plan| plan.purpose)
    }
}
