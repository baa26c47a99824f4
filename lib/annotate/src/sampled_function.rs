//! One function of the table, with its samples.

use std::sync::Arc;

use perfpipe_binary::Function;
use perfpipe_table::view::Weight;

use crate::callees::Callees;
use crate::code_fault::CodeFault;

/// The samples of one event at one position.
#[derive(Clone)]
pub(crate) struct Hit<P> {
    pub position: P,
    /// The index of the leaf that it comes from.
    pub leaf: usize,
    pub event: usize,
    pub weight: Weight,
    /// That of what it called.
    pub callee: Weight,
}

impl<P> Hit<P> {
    pub fn at<Q>(self, position: Q) -> Hit<Q> {
        let Self { leaf, event, weight, callee, .. } = self;
        Hit { position, leaf, event, weight, callee }
    }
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

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SourceFunction {
    pub sym: Arc<str>,
    pub file: Arc<str>,
    pub language: Arc<str>,
}

pub(crate) enum FunctionBody {
    Code {
        function: Function,
        hits: Vec<Hit<u64>>,
    },
    NoCode {
        sym: Option<Arc<str>>,
        fault: CodeFault,
        hits: Vec<Hit<SourcePosition>>,
    },
    /// A function of a language runtime, whose positions are its lines.
    Source {
        function: SourceFunction,
        hits: Vec<Hit<i32>>,
    },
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
            FunctionBody::Source { function, .. } => Some(&function.sym),
        }
    }

    /// Without their positions.
    pub fn hits(&self) -> Vec<Hit<()>> {
        fn bare<P: Clone>(hits: &[Hit<P>]) -> Vec<Hit<()>> {
            hits.iter().map(|hit| hit.clone().at(())).collect()
        }
        match &self.body {
            FunctionBody::Code { hits, .. } => bare(hits),
            FunctionBody::NoCode { hits, .. } => bare(hits),
            FunctionBody::Source { hits, .. } => bare(hits),
        }
    }

    /// Gives each hit of a caller the weight below its frame, which `callees` has for each event, and
    /// drops those that have none. Tells whether the function is worth listing.
    pub fn add_callees(&mut self, callees: &[(usize, Callees)]) -> bool {
        fn add<P: Clone>(hits: &mut Vec<Hit<P>>, callees: &[(usize, Callees)]) -> bool {
            for hit in std::mem::take(hits) {
                let below = callees.iter().map(|(event, all)| Hit {
                    event: *event,
                    callee: all.weights[hit.leaf],
                    ..hit.clone()
                });
                match hit.weight.is_zero() {
                    true => hits.extend(below.filter(|it| !it.callee.is_zero())),
                    false => hits.push(hit),
                }
            }
            !hits.is_empty()
        }
        match &mut self.body {
            FunctionBody::Code { hits, .. } => add(hits, callees),
            FunctionBody::Source { hits, .. } => add(hits, callees),
            FunctionBody::NoCode { hits, .. } => {
                add(hits, callees) && hits.iter().any(|it| !it.weight.is_zero())
            }
        }
    }

    /// About how many bytes of code its rows stand for.
    pub fn size(&self) -> u64 {
        match &self.body {
            FunctionBody::Code { function, .. } => function.size(),
            FunctionBody::NoCode { hits, .. } => hits.len() as u64,
            FunctionBody::Source { hits, .. } => 16 * hits.len() as u64,
        }
    }
}
