//! Which keys work on this input. The footer and the help offer only those.

use perfpipe_table::columns::{COMM, DSO, FUNC, PID, STACK, SYM, TID, TableKind};

use super::app::App;
use crate::data::query::{Direction, Query};
use crate::options::Style;

/// The columns that can stand for a thread, best first.
pub(super) const THREAD_COLUMNS: [&str; 3] = [TID, PID, COMM];

/// What a key needs of the input.
#[derive(Clone, Copy)]
pub(super) enum Feature {
    Any,
    Listings,
    Trees,
    Children,
    OtherKeys,
    OtherStyle,
    Offsets,
    Addresses,
    ThreadZoom,
    ObjectZoom,
    FlameGraph,
    OtherEvents,
    Reset,
}

impl Feature {
    pub fn is_available(self, app: &App) -> bool {
        let (schema, answer) = (&app.schema, app.answer.as_ref());
        let allows = |change: fn(&mut Query)| {
            let mut query = app.query.clone();
            change(&mut query);
            schema.check(&query).is_ok()
        };
        match self {
            Self::Any => true,
            Self::Listings => match schema.kind {
                TableKind::Listing => true,
                TableKind::Diff => false,
                _ => {
                    (schema.has(SYM) || schema.has(FUNC) && schema.has(STACK))
                        && answer.is_some_and(|it| it.scope.has_object_paths())
                }
            },
            Self::Trees => schema.has_trees(),
            Self::Children => allows(Query::toggle_children),
            Self::OtherKeys => schema.kind != TableKind::Diff,
            Self::OtherStyle => app.query.style != Style::Perf || allows(Query::toggle_style),
            Self::Offsets => allows(|query| query.offsets ^= true),
            Self::Addresses => allows(|query| query.addresses ^= true),
            Self::ThreadZoom => THREAD_COLUMNS.iter().any(|it| schema.has(it)),
            Self::ObjectZoom => schema.has(DSO),
            Self::FlameGraph => allows(|query| query.flame = Some(Direction::Callees)),
            Self::OtherEvents => answer.is_some_and(|it| it.events.len() > 1),
            Self::Reset => app.is_live(),
        }
    }
}
