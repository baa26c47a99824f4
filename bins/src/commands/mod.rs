//! The filters. Each has a file with its flags, and the stage that they stand for.

mod pagg;
mod pannotate;
mod pdiff;
mod pfilter;
mod pfold;
mod pimport;
mod prender;
mod psample;
mod pstat;
pub mod psym;
mod pview;

use std::ffi::OsString;

use clap::{ArgMatches, Command, CommandFactory};
use perfpipe_pipeline::{Error, Outcome, Pipeline};

use crate::harness;

pub struct Filter {
    pub name: &'static str,
    pub flags: fn() -> Command,
    /// Its stage, with what that reads and where it writes.
    pub pipeline: fn(&ArgMatches) -> anyhow::Result<Pipeline>,
}

macro_rules! filters {
    ($($name:ident),*) => {
        &[$(Filter { name: stringify!($name), flags: $name::Flags::command, pipeline: $name::pipeline }),*]
    };
}

pub const FILTERS: &[Filter] =
    filters![psample, pstat, pimport, psym, pfilter, pagg, pannotate, pdiff, pfold, prender, pview];

pub fn find(name: &str) -> Option<&'static Filter> {
    FILTERS.iter().find(|filter| filter.name == name)
}

impl Filter {
    pub fn run(&self, arguments: &[OsString]) -> Result<Outcome, Error> {
        let matches = harness::parse((self.flags)(), arguments)?;
        harness::run((self.pipeline)(&matches)?)
    }
}
