//! The part of a table that a stage needs.

use crate::columns::{FUNC, STACK, STATE, SYM, find_loosely, lacks_leaves};

/// The columns, and the fields of frames, that a stage reads. Sources and readers skip the others.
#[derive(Clone, Debug, Default)]
pub struct Projection {
    /// `None` for all.
    names: Option<Vec<String>>,
    /// More names, which count only in a table of waits.
    of_waits: Vec<String>,
    /// Whether `names` also chooses among the fields of the frames in `stack` and `branches`.
    has_fields: bool,
    allows_summing: bool,
    is_fixed: bool,
}

impl Projection {
    pub fn all() -> Self {
        Self::default()
    }

    /// These columns, and every field of their frames.
    pub fn columns(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: Some(names.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// These columns, and only the fields of frames that have the same names.
    pub fn columns_and_fields(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { has_fields: true, ..Self::columns(names) }
    }

    /// The same, for a stage that only adds up weights. A source may then give one row, with
    /// summed weights, for rows that are equal in all the other columns that are needed.
    pub fn summed(self) -> Self {
        Self { allows_summing: true, ..self }
    }

    /// The same, for a stage that reads these columns whatever the user has asked for.
    pub fn fixed(self) -> Self {
        Self { is_fixed: true, ..self }
    }

    /// Whether the user may have named the column, and so knows what it holds.
    pub fn is_asked_for(&self, name: &str) -> bool {
        !self.is_all() && !self.is_fixed && self.has_column(name)
    }

    /// The same with these names too.
    pub fn with<'a>(mut self, more: impl IntoIterator<Item = &'a str>) -> Self {
        if let Some(names) = &mut self.names {
            names.extend(more.into_iter().map(str::to_owned));
        }
        self
    }

    /// The same with these names too, once [`Self::for_table`] has found that the table has waits.
    pub fn with_for_waits(self, of_waits: Vec<String>) -> Self {
        Self { of_waits, ..self }
    }

    /// What is needed of a table with these columns.
    pub fn for_table(&self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let known = columns.into_iter().filter_map(|it| find_loosely(it.as_ref()));
        let names: Vec<&str> = known.map(|it| it.name).collect();
        let of_waits = self.of_waits.iter().filter(|_| names.contains(&STATE));
        let needs_stacks =
            (self.has_column(SYM) || self.has_column(FUNC)) && lacks_leaves(names.iter().copied());
        self.clone().with(of_waits.map(String::as_str).chain(needs_stacks.then_some(STACK)))
    }

    pub fn is_all(&self) -> bool {
        self.names.is_none()
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.iter().any(|it| it == name))
    }

    pub fn has_field(&self, name: &str) -> bool {
        !self.has_fields || self.has_column(name)
    }

    pub fn allows_summing(&self) -> bool {
        self.allows_summing
    }
}
