//! What is made of each event's samples.

use perfpipe_perf::generic::{BREAKPOINT, HARDWARE, HARDWARE_CACHE, SOFTWARE, TRACEPOINT};
use perfpipe_perf::sample_type::*;
use perfpipe_perf::tracepoint::Format;
use perfpipe_perf::{Attr, Event, Events};

use crate::options::WaitMode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// A row each.
    Rows,
    /// They tell where a thread left the CPU.
    Leaving,
    /// They tell where a thread spent its running time.
    Running,
}

pub(crate) struct Plan {
    pub purpose: Use,
    pub has_address: bool,
    /// Whether perf asked for the address only because it always does with DWARF stacks.
    pub is_address_idle: bool,
    pub has_weight: bool,
    pub has_source: bool,
    pub has_branches: bool,
    pub format: Option<Format>,
}

pub(crate) struct Plans {
    pub list: Vec<Plan>,
    pub waiting: Option<WaitMode>,
    /// How many events write switch records.
    pub switch_writers: usize,
}

fn is_hardware(attr: &Attr) -> bool {
    ![SOFTWARE, TRACEPOINT, BREAKPOINT].contains(&attr.kind)
}

/// The name of the event whose samples are spread most evenly over running time.
fn timekeeper(events: &[Event]) -> Option<&str> {
    let first = |is_it: fn(&Attr) -> bool| events.iter().find(|event| is_it(&event.attr));
    let is_cycles = |attr: &Attr| attr.kind == HARDWARE && attr.config as u32 == 0;
    let event = first(Attr::is_clock).or_else(|| first(is_cycles)).or_else(|| first(is_hardware));
    event.map(|event| event.name.as_str())
}

/// What each event's samples are for.
pub fn uses(events: &Events, waiting: Option<WaitMode>) -> Vec<Use> {
    Plans::new(events, waiting).list.iter().map(|plan| plan.purpose).collect()
}

impl Plans {
    pub fn new(events: &Events, waiting: Option<WaitMode>) -> Self {
        const CONTEXT_SWITCHES: (u32, u64) = (SOFTWARE, 3);
        let timekeeper = timekeeper(&events.list).filter(|_| waiting == Some(WaitMode::Wall));
        let plan = |event: &Event| {
            let attr = &event.attr;
            let is_switch = (attr.kind, attr.config) == CONTEXT_SWITCHES || event.is_sched_switch();
            // A live source marks its own, so that one which the user named keeps its rows.
            let is_switch = is_switch && (events.are_imported || attr.context_switch);
            let purpose = match () {
                () if waiting.is_some() && (is_switch || attr.is_dummy()) => Use::Leaving,
                () if timekeeper == Some(event.name.as_str()) => Use::Running,
                () => Use::Rows,
            };
            let has = |fields| attr.has(fields) && purpose != Use::Leaving && !attr.is_dummy();
            let has_weight = has(WEIGHT | WEIGHT_STRUCT) && is_hardware(attr);
            let is_generic = [HARDWARE, HARDWARE_CACHE].contains(&attr.kind);
            let is_about_data = attr.is_fault()
                || attr.kind == BREAKPOINT
                || has_weight
                || is_hardware(attr) && !is_generic && attr.precise_ip > 0;
            let is_dwarf = attr.has(STACK_USER) && attr.exclude_callchain_user;
            Plan {
                purpose,
                has_address: has(ADDR),
                is_address_idle: is_dwarf && !is_about_data,
                has_weight,
                has_source: has(DATA_SRC) && is_hardware(attr),
                has_branches: has(BRANCH_STACK) && !attr.has_branch_call_stack(),
                format: event.format.as_deref().filter(|_| attr.has(RAW)).map(Format::parse),
            }
        };
        let switch_writers = events.list.iter().filter(|it| it.attr.context_switch).count();
        Self { list: events.list.iter().map(plan).collect(), waiting, switch_writers }
    }

    /// The name of the event of the rows about waiting.
    pub fn waiting_event(&self) -> Option<&'static str> {
        self.waiting.map(|mode| if mode == WaitMode::Wall { "wall" } else { "off-cpu" })
    }

    pub fn purpose(&self, event: usize) -> Use {
        self.list.get(event).map_or(Use::Rows, |plan| plan.purpose)
    }
}
