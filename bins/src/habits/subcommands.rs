//! perf's subcommands that we lack, and what does their job.

use std::ffi::OsString;

use anyhow::{Result, bail};
use perfpipe_pipeline::Usage;

use crate::commands;

/// Names, each of one word or two, and their advice. The first that fits decides.
#[rustfmt::skip]
const OTHERS: &[(&[&str], &str)] = &[
    (&["stat record", "stat report"], "keep the counts with `pstat -o counts.arrow -- COMMAND`, and show them with `prender counts.arrow`"),
    (&["diff"], "run `pdiff before.arrow after.arrow | prender`; --normalize compares shares, as perf does"),
    (&["list"], "run `psample --list`, which also takes a kind or a pattern"),
    (&["script"], "`pfilter '' perfpipe.arrow --to jsonl` prints each sample, `pfold perfpipe.arrow` folds the stacks, and `perfpipe report -o flame.svg` draws them"),
    (&["flame", "flamegraph"], "run `perfpipe report -o flame.svg`"),
    (&["mem", "c2c"], "record addresses with `perfpipe record -d -e page-faults -- COMMAND`, or with a precise event such as mem-loads:pp, and run `perfpipe report -k cacheline,data_sym --distinct tid`"),
    (&["sched", "lock", "timechart"], "record waits with `perfpipe record --wakers -- COMMAND`, and run `perfpipe report -k comm,app_sym,state,waker_sym`"),
    (&["trace"], "sample the system calls: `psample -e raw_syscalls:sys_enter -- COMMAND | pagg -k syscall | prender`"),
    (&["probe"], "a function of a program or library is an event as it is, as in `-e libc:malloc`; a kernel probe that perf has defined is a tracepoint, as in `-e probe:NAME`"),
    (&["kmem", "kwork", "ftrace"], "sample the kernel's tracepoints with -e; `psample --list tracepoint` shows them"),
    (&["inject"], "`perfpipe report` reads JIT dumps and build ids by itself, so skip this step"),
    (&["archive", "buildid-cache"], "a file from `perfpipe record` holds its names, and `pimport perf.data | psym -o named.arrow` makes such a file of perf's"),
    (&["buildid-list"], "run `perfpipe report -k build_id,dso_path`"),
    (&["evlist"], "run `perfpipe report -k event --to csv`"),
    (&["data"], "convert a recording with `pimport perf.data | psym -o samples.jsonl`; the extension picks the format"),
    (&["daemon"], "`perfpipe record --rotate 60 -o runs` records without end, into a file for each minute"),
    (&["config"], "defaults are in ~/.config/perfpipe/config.toml"),
    (&["version"], "run `perfpipe --version`"),
    (&["bench", "iostat", "kallsyms", "kvm", "test"], "perfpipe has nothing like it, so use perf for this"),
];

/// Fails if the words after `perfpipe` start with a subcommand that only perf has, or with a filter.
pub fn check_subcommand(words: &[OsString], is_ours: bool) -> Result<()> {
    let words = Vec::from_iter(words.iter().take(2).map(|word| word.to_string_lossy()));
    let (both, first) = (words.join(" "), words.first().map_or("", |word| word));
    for (names, advice) in OTHERS {
        if let Some(name) = names.iter().find(|&&name| name == both || name == first) {
            bail!(Usage(format!("there is no subcommand `{name}`; {advice}")));
        }
    }
    let filter = commands::find(first).or_else(|| commands::find(&format!("p{first}")));
    match filter.filter(|_| !is_ours) {
        Some(it) => bail!(Usage(format!("there is no subcommand `{first}`; run `{}`", it.name))),
        None => Ok(()),
    }
}
