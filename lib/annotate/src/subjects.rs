//! One function of the table, with its samples.

use std::sync::Arc;

use perfpipe_binary::Function;
use perfpipe_table::view::Weight;

use crate::fault::Fault;

/// The samples of one event at one place.
pub(crate) struct Hit<P> {
    pub place: P,
    pub event: usize,
    pub weight: Weight,
}

/// All that is known of a place whose code cannot be read.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spot {
    pub sym_offset: Option<u64>,
    pub address: Option<u64>,
    pub func: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<i32>,
}

pub(crate) enum Body {
    Code { function: Function, hits: Vec<Hit<u64>> },
    Unread { sym: Option<Arc<str>>, fault: Fault, hits: Vec<Hit<Spot>> },
}

/// A function, or the samples of an object that lie in none.
pub(crate) struct Subject {
    pub object: usize,
    pub body: Body,
}

impl Subject {
    pub fn unsampled(object: usize, function: Function) -> Self {
        Self { object, body: Body::Code { function, hits: Vec::new() } }
    }

    pub fn name(&self) -> Option<&Arc<str>> {
        match &self.body {
            Body::Code { function, .. } => Some(&function.name),
            Body::Unread { sym, .. } => sym.as_ref(),
        }
    }

    /// Weights, each with its event.
    pub fn weights(&self) -> impl Iterator<Item = (usize, Weight)> {
        let (code, unread): (&[_], &[_]) = match &self.body {
            Body::Code { hits, .. } => (hits, &[]),
            Body::Unread { hits, .. } => (&[], hits),
        };
        let code = code.iter().map(|hit| (hit.event, hit.weight));
        code.chain(unread.iter().map(|hit| (hit.event, hit.weight)))
    }

    /// About how many bytes of code its rows stand for.
    pub fn size(&self) -> u64 {
        match &self.body {
            Body::Code { function, .. } => function.size(),
            Body::Unread { hits, .. } => hits.len() as u64,
        }
    }
}
