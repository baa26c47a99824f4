//! One function of the table, with its samples.

use std::sync::Arc;

use perfpipe_binary::Function;
use perfpipe_table::view::Weight;

use crate::code_fault::CodeFault;

/// The samples of one event at one position.
pub(crate) struct Hit<P> {
    pub position: P,
    pub event: usize,
    pub weight: Weight,
}

/// All that is known of an address whose code cannot be read.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SourcePosition {
    pub sym_offset: Option<u64>,
    pub address: Option<u64>,
    pub func: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<i32>,
}

pub(crate) enum FunctionBody {
    Code { function: Function, hits: Vec<Hit<u64>> },
    NoCode { sym: Option<Arc<str>>, fault: CodeFault, hits: Vec<Hit<SourcePosition>> },
}

/// A function, or the samples of an object that lie in none.
pub(crate) struct SampledFunction {
    pub object: usize,
    pub body: FunctionBody,
}

impl SampledFunction {
    pub fn unsampled(object: usize, function: Function) -> Self {
        Self { object, body: FunctionBody::Code { function, hits: Vec::new() } }
    }

    pub fn name(&self) -> Option<&Arc<str>> {
        match &self.body {
            FunctionBody::Code { function, .. } => Some(&function.name),
            FunctionBody::NoCode { sym, .. } => sym.as_ref(),
        }
    }

    /// Weights, each with its event.
    pub fn weights(&self) -> impl Iterator<Item = (usize, Weight)> {
        let (code, without_code): (&[_], &[_]) = match &self.body {
            FunctionBody::Code { hits, .. } => (hits, &[]),
            FunctionBody::NoCode { hits, .. } => (&[], hits),
        };
        let code = code.iter().map(|hit| (hit.event, hit.weight));
        code.chain(without_code.iter().map(|hit| (hit.event, hit.weight)))
    }

    /// About how many bytes of code its rows stand for.
    pub fn size(&self) -> u64 {
        match &self.body {
            FunctionBody::Code { function, .. } => function.size(),
            FunctionBody::NoCode { hits, .. } => hits.len() as u64,
        }
    }
}
