//! Where and how a recording is made, for `prender --header`.

use std::io::BufRead;
use std::path::Path;

use perfpipe_counters::{Group, Rate, online_cpus, proc};
use perfpipe_table::metadata::{self, Metadata};

use crate::config::{Config, Target};

fn joined<T: ToString>(all: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(all.into_iter().map(|it| it.to_string())).join(", ")
}

fn cpu_model() -> Option<String> {
    // The first processor is enough, and the kernel takes long to describe them all.
    let lines =
        std::io::BufReader::with_capacity(512, std::fs::File::open("/proc/cpuinfo").ok()?).lines();
    let mut lines = lines.map_while(Result::ok).take_while(|it| !it.is_empty());
    lines.find_map(|it| Some(it.strip_prefix("model name")?.split_once(": ")?.1.to_owned()))
}

/// A command's arguments can hold secrets, and are there only with `cmdline`.
pub(crate) fn describe(config: &Config, groups: &[Group]) -> Metadata {
    let system = rustix::system::uname();
    let [host, release, machine] =
        [system.nodename(), system.release(), system.machine()].map(|it| it.to_string_lossy());
    let cpus = online_cpus().map_or(0, |it| it.len());
    let mut events =
        Vec::from_iter(config.heap_interval.map(|it| format!("allocations every {it} bytes")));
    for event in groups
        .iter()
        .flat_map(|it| &it.members)
        .filter(|it| it.code != Group::dummy().leader().code)
    {
        let text = match event.terms.rate {
            Some(Rate::Frequency(hertz)) if hertz != u64::MAX => {
                format!("{} at {hertz} Hz", event.name())
            }
            Some(Rate::Period(period @ 2..)) => format!("{} every {period}", event.name()),
            _ => event.name(),
        };
        events.extend(Some(text).filter(|it| !events.contains(it)));
    }
    let named = |&id: &i32| format!("{id} ({})", proc::thread_name(id, id).unwrap_or_default());
    let subject = match (&config.target, &config.command[..]) {
        (Target::Command, words) if config.cmdline => (
            metadata::PROGRAM,
            Vec::from_iter(words.iter().map(|it| it.to_string_lossy())).join(" "),
        ),
        (Target::Command, [program, ..]) => (
            metadata::PROGRAM,
            Path::new(program).file_name().unwrap_or(program).to_string_lossy().into_owned(),
        ),
        (Target::Tasks { processes, threads }, _) if config.others.user.is_none() => {
            (metadata::TARGET, joined(processes.iter().chain(threads).map(named)))
        }
        (Target::Tasks { .. }, _) => (metadata::TARGET, "a user's processes".to_owned()),
        (Target::Cgroups(_), _) => (metadata::TARGET, "cgroups".to_owned()),
        _ => (
            metadata::TARGET,
            config
                .cpus
                .as_ref()
                .map_or("the whole system".to_owned(), |it| format!("CPUs {}", joined(it))),
        ),
    };
    let method = groups.iter().flat_map(|it| &it.members).find_map(|it| it.call_graph());
    let entries = [
        subject,
        (metadata::EVENTS, joined(events)),
        (metadata::HOST, host.into_owned()),
        (metadata::KERNEL, format!("Linux {release}")),
        (metadata::CPU, format!("{cpus} × {}", cpu_model().unwrap_or(machine.into_owned()))),
        (metadata::RECORDER, concat!("perfpipe ", env!("CARGO_PKG_VERSION")).to_owned()),
    ];
    entries.into_iter().chain(method.map(|it| (metadata::CALL_GRAPH, it.to_string()))).collect()
}
