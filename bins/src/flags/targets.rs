//! What `psample` and `pstat` watch, and the tags of their rows.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use perfpipe_analysis::keys::proper_name;
use perfpipe_counters::{Cgroup, no_such_process, parse_cpus, proc};
use perfpipe_pipeline::Usage;
use perfpipe_sample::{Others, Target};
use perfpipe_table::columns;

#[derive(Args)]
pub struct Targets {
    /// Watch the whole system, as happens when no target is named
    #[arg(short, long, conflicts_with_all = ["pid", "tid", "uid"])]
    all_cpus: bool,
    /// Watch these processes, with their threads and what they start
    #[arg(short, long, value_name = "PID,...", value_parser = ids)]
    pid: Vec<::std::vec::Vec<i32>>,
    /// With -p or -u, also watch the children that they have already, and theirs
    #[arg(long, conflicts_with_all = ["all_cpus", "cgroup"])]
    subprocesses: bool,
    /// Watch the processes of this user, with what they start
    #[arg(short, long, value_name = "USER", value_parser = Others::find_user)]
    uid: Option<u32>,
    /// Watch these threads
    #[arg(short, long, value_name = "TID,...", value_parser = ids)]
    tid: Vec<::std::vec::Vec<i32>>,
    /// Watch only these CPUs, such as 0,2-5; without -p or -t, whatever runs there
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = parse_cpus)]
    pub cpu: Option<::std::vec::Vec<u32>>,
    /// Watch whatever runs in this cgroup, such as system.slice/nginx.service
    #[arg(short = 'G', long, value_name = "CGROUP,...", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["pid", "tid", "uid"], value_parser = NonEmptyStringValueParser::new())]
    cgroup: Vec<String>,
}

/// `pgrep` gives a line for each, and `pidof` a word.
fn ids(text: &str) -> Result<Vec<i32>> {
    let words = text.split(|it: char| it == ',' || it.is_whitespace()).filter(|it| !it.is_empty());
    let ids: Option<Vec<i32>> = words.map(|it| it.parse().ok().filter(|&id| id > 0)).collect();
    let ids = ids.context("expected ids above 0, such as 1234,1240; `pgrep NAME` finds them")?;
    ensure!(!ids.is_empty(), "there is no id, as when `pgrep` finds no such process");
    Ok(ids)
}

impl Targets {
    pub fn target(&self, command: &[OsString]) -> Result<Target> {
        Ok(if !self.pid.is_empty() || !self.tid.is_empty() || self.uid.is_some() {
            let [mut processes, mut threads] = [self.pid.concat(), self.tid.concat()];
            let has_gone =
                |id: &mut i32| proc::is_own_namespace() && proc::process_of(*id).is_none();
            let gone = Vec::from_iter(
                processes.extract_if(.., has_gone).chain(threads.extract_if(.., has_gone)),
            );
            match gone.first() {
                Some(&id) if processes.is_empty() && threads.is_empty() => {
                    return Err(no_such_process(id));
                }
                Some(_) => log::warn!(
                    "no such process or thread: {}; the others are watched",
                    Vec::from_iter(gone.iter().map(i32::to_string)).join(", ")
                ),
                None => {}
            }
            Target::Tasks { processes, threads }
        } else if !self.cgroup.is_empty() {
            Target::Cgroups(
                self.cgroup.iter().map(|name| Cgroup::find(name)).collect::<Result<_>>()?,
            )
        } else if self.all_cpus || self.cpu.is_some() || command.is_empty() {
            Target::System
        } else {
            Target::Command
        })
    }

    pub fn others(&self) -> Others {
        Others { subprocesses: self.subprocesses, user: self.uid }
    }
}

/// Fails unless a user's column may have this name.
pub fn check_new_key(key: &str) -> Result<()> {
    ensure!(!key.is_empty() && key.trim() == key && !key.contains(','), "`{key}` cannot be a key");
    let is_taken = columns::find(proper_name(key)).is_some() || columns::is_measure(key);
    ensure!(!is_taken || columns::COMMON_WORDS.contains(&key), taken(key));
    Ok(())
}

fn taken(key: &str) -> Usage {
    Usage(format!("perfpipe has a column `{key}` of its own; choose another key"))
}

pub fn tag(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE, such as host=web1")?;
    check_new_key(key)?;
    Ok((key.to_owned(), value.to_owned()))
}

/// `own` are the common words that the table will have as columns.
pub fn check_tags(tags: &[(String, String)], own: &[&str]) -> Result<()> {
    let mut keys: Vec<&String> = tags.iter().map(|(key, _)| key).collect();
    if let Some(key) = keys.iter().find(|key| own.contains(&key.as_str())) {
        return Err(taken(key).into());
    }
    keys.sort();
    match keys.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Usage(format!("the tag `{}` is given twice; drop one", pair[0])).into()),
        None => Ok(()),
    }
}
