//! End-to-end tests: shell pipelines of the real binaries, on programs built from source.

/// Ends the test, and says why, unless the machine has what it needs.
macro_rules! need {
    ($condition:expr, $what:expr) => {
        if !$condition {
            return crate::support::skip($what);
        }
    };
}

mod accounting;
mod amounts;
mod annotation;
mod call_graphs;
mod chaining;
mod complete_stacks;
mod computed;
mod cookbook;
mod corpus;
mod counts;
mod decoding;
mod defaults;
mod diffs;
mod events;
mod exact_names;
mod faults;
mod filters;
mod flame;
mod fleets;
mod formats;
mod gate;
mod growth;
mod guide;
mod habits;
mod heap;
mod html;
mod identity;
mod interop;
mod jit;
mod laws;
mod listing;
mod lives;
mod memory_and_branches;
mod notebooks;
mod other_hardware;
mod packages;
mod peer;
mod pipeline;
mod privileges;
mod reports;
mod runtimes;
mod safety;
mod sampling;
mod saved_text;
mod schemas;
mod screen;
mod subcommands;
mod support;
mod tutorial;
mod units;
mod unusual_files;
mod unwinding;
mod user_frames;
mod waits;
