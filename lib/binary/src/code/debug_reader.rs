//! Answers questions about one function from the debug info.

use std::sync::Arc;

use crate::dwarf::{DebugInfo, FrameTable, TypeTable, Variables};
use crate::fde::FdeIndex;
use crate::function::Function;

/// What the debug info says about an object's code. Without any, every answer is empty.
pub struct DebugReader<'a> {
    pub(super) fdes: Option<&'a FdeIndex>,
    pub(super) debug_info: Option<DebugInfo>,
}

impl DebugReader<'_> {
    /// The source functions at each of some addresses of `function`, which must be in ascending
    /// order. `variables` are the function's.
    pub fn frames(
        &mut self,
        function: &Function,
        variables: &Variables,
        addresses: impl Iterator<Item = u64>,
    ) -> FrameTable {
        let info = self.debug_info.as_mut();
        info.map(|it| it.frame_table(function, variables, addresses)).unwrap_or_default()
    }

    /// The parameters and locals of a function, and of those that were inlined into it. It
    /// becomes the function at hand for `types`, which must be the object's.
    pub fn variables(&self, function: &Function, types: &mut TypeTable<'_>) -> Variables {
        let fdes = self.fdes;
        let frame_addresses = || {
            let parts = function.parts.iter();
            parts.filter_map(|part| fdes?.frame_addresses(part.start)).flatten().collect()
        };
        DebugInfo::variables(function, types, &frame_addresses).unwrap_or_default()
    }

    /// The names of the functions that were inlined into this one, at any depth.
    pub fn inlined(&mut self, function: &Function) -> Vec<Arc<str>> {
        self.debug_info.as_mut().and_then(|info| info.inlined(function)).unwrap_or_default()
    }
}
