//! Which further columns a table has. Each is there only if some event fills it.

use arrow_array::RecordBatch;
use perfpipe_perf::{Events, sample_type};
use perfpipe_table::batch_of;

use super::optional_values::FurtherRows;
use super::tracepoints::FieldColumns;
use crate::options::WaitMode;
use crate::plan::{Plans, Use};

#[derive(Clone, Debug, Default)]
pub struct OptionalColumns {
    pub(crate) data: bool,
    pub(crate) weight: bool,
    /// `mem_op`, `mem_level`, `snoop` and `tlb`.
    pub(crate) source: bool,
    pub(crate) branches: bool,
    pub(crate) state: bool,
    pub(crate) pmu: bool,
    pub(crate) cgroup: bool,
    pub(crate) fields: FieldColumns,
}

impl OptionalColumns {
    /// Without `all_data`, addresses that only came along with DWARF stacks do not count.
    pub(crate) fn of(events: &Events, waiting: Option<WaitMode>, all_data: bool) -> Self {
        let mut columns = Self { state: waiting.is_some(), ..Self::default() };
        for (event, plan) in events.list.iter().zip(Plans::new(events, waiting).list) {
            let wants_data = all_data || !plan.is_address_idle;
            columns.data |= plan.has_address && wants_data;
            columns.weight |= plan.has_weight;
            columns.source |= plan.has_source && wants_data;
            columns.branches |= plan.has_branches;
            columns.pmu |= event.pmu.is_some();
            columns.cgroup |= event.attr.has(sample_type::CGROUP);
            if let Some(format) = plan.format.filter(|_| plan.purpose == Use::Rows) {
                columns.fields.add_format(&format);
            }
        }
        columns
    }

    /// Adds those of another recording.
    pub fn merge(&mut self, other: &Self) {
        self.data |= other.data;
        self.weight |= other.weight;
        self.source |= other.source;
        self.branches |= other.branches;
        self.state |= other.state;
        self.pmu |= other.pmu;
        self.cgroup |= other.cgroup;
        self.fields.merge(&other.fields);
    }

    pub fn is_empty(&self) -> bool {
        let Self { data, weight, source, branches, state, pmu, cgroup, ref fields } = *self;
        !(data || weight || source || branches || state || pmu || cgroup) && fields.is_empty()
    }

    /// Just these columns, null in all the rows.
    pub fn nulls(&self, rows: usize) -> RecordBatch {
        batch_of(rows, FurtherRows::nulls(self, rows))
    }
}
