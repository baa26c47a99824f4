//! What the ids in a batch's rows stand for.

use perfpipe_perf::Events;
use perfpipe_table::intern::Strings;

use crate::frames::objects::Object;
use crate::frames::store::FrameStore;
use crate::plan::EventPlan;

pub(super) struct IdTables<'a> {
    pub events: &'a Events,
    pub plans: &'a [EventPlan],
    pub frames: &'a FrameStore,
    pub objects: &'a [Object],
    /// The names of threads and the paths of cgroups.
    pub names: &'a Strings,
}
