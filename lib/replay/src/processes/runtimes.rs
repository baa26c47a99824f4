//! The language runtimes that one process has loaded. Most have none, and few have several.

use perfpipe_runtimes::jit::JitSymbol;
use perfpipe_runtimes::{Runtime, SourceFrame};

#[derive(Default)]
pub(crate) struct Runtimes {
    /// Each with the object that it is in.
    list: Vec<(u32, Box<dyn Runtime>)>,
    /// How many of them have been told of generated code.
    prepared: usize,
}

impl Runtimes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn has(&self, object: u32) -> bool {
        self.list.iter().any(|it| it.0 == object)
    }

    pub fn has_objects_of(&self, other: &Self) -> bool {
        self.list.iter().map(|it| it.0).eq(other.list.iter().map(|it| it.0))
    }

    pub fn add(&mut self, object: u32, runtime: Box<dyn Runtime>) {
        self.list.push((object, runtime));
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut dyn Runtime> {
        self.list.iter_mut().map(|it| &mut *it.1 as &mut dyn Runtime)
    }

    pub fn forked(&self, child: i32) -> Self {
        let list = self.list.iter().filter_map(|(object, it)| Some((*object, it.forked(child)?)));
        Self { list: list.collect(), prepared: 0 }
    }

    pub fn need_every_step(&self) -> bool {
        self.list.iter().any(|it| it.1.needs_every_step())
    }

    /// Tells those that are new that generated code is about to be named, and gives the jitdumps that
    /// this has caused. `None` if none is new.
    #[inline]
    pub fn prepare(&mut self, has_names: bool) -> Option<Vec<String>> {
        let first = std::mem::replace(&mut self.prepared, self.list.len());
        let new = Some(&mut self.list[first..]).filter(|it| !it.is_empty())?;
        Some(new.iter_mut().filter_map(|it| it.1.prepare_generated_code(has_names)).collect())
    }

    pub fn parse_symbol(&mut self, symbol: JitSymbol) -> Option<SourceFrame> {
        self.list.iter_mut().find_map(|it| it.1.parse_symbol(symbol))
    }
}
