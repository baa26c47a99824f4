//! Keys of the innermost frame in user mode: the code that entered the kernel, or else the leaf.

use arrow_array::ArrayRef;
use perfpipe_calltree::{ROOT, Stacks};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{INLINED, MODE};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::{Flags, Text};

pub(super) struct UserKey {
    pub name: &'static str,
    /// The first of these that the frame has is the value.
    fields: &'static [&'static str],
    has_warned: bool,
}

impl UserKey {
    pub fn new(name: &'static str, fields: &'static [&'static str]) -> Self {
        Self { name, fields, has_warned: false }
    }

    /// `None` for a table without stacks. Where the table has a value already, that value stays.
    pub fn column(&mut self, table: &RecordBatch) -> Option<ArrayRef> {
        let (stacks, mut strings) = (Stacks::new(table)?, Strings::default());
        let frames = stacks.frames();
        let lacks_modes = frames.num_rows() > 0 && frames.column_by_name(MODE).is_none();
        if lacks_modes && !std::mem::replace(&mut self.has_warned, true) {
            let name = self.name;
            log::warn!(
                "the frames in `stack` lack `mode`, so `{name}` is unknown; keep that field"
            );
        }
        let (of_frame, inlined) = (self.values(frames, &mut strings), Flags::new(frames, INLINED));
        let real = |frame| of_frame(frame).filter(|_| !inlined.get(frame));
        let real: Vec<Option<u32>> = (0..frames.num_rows()).map(real).collect();
        let innermost = stacks.tree().map(None, |outer, frame| real[frame as usize].or(outer));
        let of_leaf = self.values(table, &mut strings);
        let own = Text::new(table, self.name).ids(&mut strings);
        let id = |row| match (own(row), stacks.node(row)) {
            (NONE, ROOT) => of_leaf(row),
            (NONE, node) => innermost[node as usize],
            (own, _) => Some(own),
        };
        Some(strings.column((0..table.num_rows()).map(|row| id(row).unwrap_or(NONE))))
    }

    /// A function from a frame to the id of its value, if it is in user mode.
    fn values<'a>(
        &self,
        frames: &'a RecordBatch,
        strings: &mut Strings,
    ) -> impl Fn(usize) -> Option<u32> + use<'a> {
        let modes = Text::new(frames, MODE);
        let is_user: Vec<_> =
            modes.dictionary().map(|it| matches!(it, "user" | "guest_user")).collect();
        // Folded stacks and pprof tell the mode of the kernel's frames alone. Without the field,
        // nothing tells those from the others.
        let is_null_user = frames.column_by_name(MODE).is_some();
        let fields: Vec<_> =
            self.fields.iter().map(|it| Text::new(frames, it).ids(strings)).collect();
        move |row| {
            let value = || fields.iter().map(|id| id(row)).find(|&id| id != NONE).unwrap_or(NONE);
            modes.key(row).map_or(is_null_user, |mode| is_user[mode]).then(value)
        }
    }
}
