//! Keeps a stage from writing over what it reads, or where its next run would read it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use perfpipe_formats::Input;

use crate::error::Usage;
use crate::stdout::Stdout;

fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    a.is_file() && (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// `path` is `None` for standard output. A result that `keeps_everything` may replace its one input.
pub fn check_destination(
    inputs: &[Input],
    path: Option<&Path>,
    keeps_everything: bool,
) -> Result<()> {
    let target = path.map_or_else(Stdout::metadata, Path::metadata).ok();
    let partial = path.and_then(|path| path.with_added_extension("partial").metadata().ok());
    let may_replace = keeps_everything && inputs.len() == 1 && path.is_some();
    for input in inputs {
        let own = input.metadata().ok();
        let is_it = |other: &Option<Metadata>| {
            own.as_ref().zip(other.as_ref()).is_some_and(|(own, other)| is_same_file(own, other))
        };
        let wrong = |fault: &str| Usage(format!("the output would {fault}; write it elsewhere"));
        ensure!(!is_it(&partial), wrong(&format!("be written over {input} first")));
        ensure!(may_replace || !is_it(&target), wrong(&format!("replace {input}, which is read")));
        let is_redirected = path.is_none() && target.as_ref().is_some_and(Metadata::is_file);
        let place = path.or(is_redirected.then_some(Path::new("/proc/self/fd/1")));
        let is_listed = place.is_some_and(|place| input.would_list(place));
        ensure!(!is_listed, wrong(&format!("lie in {input}, and count as input the next time")));
    }
    Ok(())
}
