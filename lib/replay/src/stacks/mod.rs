//! From a sample to its stack.

mod builder;
mod caller;
mod chain;
mod check;
mod history;
mod join;
mod runtimes;
mod skid;
mod user;
mod walk;

pub(crate) use self::builder::StackBuilder;
pub(crate) use self::history::Stacks;
