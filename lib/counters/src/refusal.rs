//! Turns the kernel's error numbers into a cause and a hint.

use std::io;

use anyhow::{Error, anyhow};
use perfpipe_perf::generic::BREAKPOINT;
use rustix::process::{Resource, geteuid, getrlimit};

use crate::event::spec::EventSpec;
use crate::proc;

/// What was being opened.
#[derive(Clone, Copy)]
pub struct OpenAttempt<'a> {
    /// `None` for a counter that takes no samples, which every machine has.
    pub event: Option<&'a EventSpec>,
    /// `None` for the whole system, 0 for this process.
    pub task: Option<i32>,
}

pub fn is_denial(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM))
}

/// Whether the error says that the machine has no such event, or cannot sample it.
pub(crate) fn is_unsupported(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::ENXIO)
    )
}

pub fn no_such_process(task: i32) -> Error {
    anyhow!("no such process or thread: {task}; look for its id with `ps`")
}

pub(crate) fn paranoid_level() -> i32 {
    proc::setting("perf_event_paranoid").unwrap_or(2)
}

pub fn explain(error: &io::Error, attempt: OpenAttempt) -> Error {
    let event = attempt.event.map_or("a counter".to_owned(), EventSpec::name);
    let is_breakpoint = attempt.event.is_some_and(|it| it.code.kind == BREAKPOINT);
    match error.raw_os_error().unwrap_or(0) {
        _ if is_denial(error) => denial(attempt),
        libc::ESRCH => no_such_process(attempt.task.unwrap_or(0)),
        libc::ENOSYS => anyhow!("perf_event_open is missing from this kernel, or {CONTAINER}"),
        libc::EMFILE | libc::ENFILE => anyhow!(
            "too many open files: each thread needs one for each CPU and event, and the limit is {}; \
             raise it with `ulimit -n`, or sample the whole system with -a",
            getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
        ),
        libc::EBUSY => {
            anyhow!("another program holds the counters for {event}; stop it, or use -e cpu-clock")
        }
        libc::ENOSPC if is_breakpoint => {
            anyhow!("no debug register is left for {event}; most processors have four")
        }
        libc::EINVAL | libc::EOPNOTSUPP if is_breakpoint => anyhow!(
            "this processor cannot watch {event}; the length must be 1, 2, 4 or 8 and divide the \
             address, and x86 takes `rw` but not `r`"
        ),
        libc::ENODATA => anyhow!(
            "{event} needs a leader on this processor; use '{{mem-loads-aux,mem-loads:pp}}'"
        ),
        _ if is_unsupported(error) && attempt.event.is_some() => anyhow!(
            "this machine has no counter for {event}, as is usual in a virtual machine; use \
             -e cpu-clock, or see `psample --list`"
        ),
        _ if attempt.event.is_some() => anyhow!(
            "this machine cannot sample {event}: {error}; check its terms and modifiers, or see \
             `psample --list`"
        ),
        _ => anyhow!("the kernel refused to open {event}: {error}; Linux 4.1 or later is needed"),
    }
}

const CONTAINER: &str = "a container's seccomp filter blocks it; start the container with \
                         `--cap-add PERFMON`, or sample from the host";

fn denial(attempt: OpenAttempt) -> Error {
    let (paranoid, me) = (paranoid_level(), geteuid());
    let needs = |what: &str, level: i32| {
        anyhow!(
            "kernel.perf_event_paranoid is {paranoid}, which forbids {what}; run with CAP_PERFMON \
             (as root, outside a container), or `sudo sysctl kernel.perf_event_paranoid={level}`"
        )
    };
    let filtered = proc::own_status().is_some_and(|it| it.seccomp > Some(0));
    let is_foreign = |task: i32| proc::owner(task).is_some_and(|owner| owner != me.as_raw());
    match attempt.task {
        Some(0) if filtered && (paranoid <= 2 || me.is_root()) => {
            anyhow!("perf_event_open was refused: {CONTAINER}")
        }
        _ if paranoid > 2 && attempt.task == Some(0) => needs("all sampling", 2),
        None if paranoid > 0 => {
            anyhow!(
                "{}, or name a command to sample after `--`",
                needs("sampling the whole system", 0)
            )
        }
        _ if paranoid > -1 && attempt.event.is_some_and(|it| it.format.is_some()) => {
            needs("this tracepoint", -1)
        }
        _ if paranoid > 1 && attempt.event.is_some_and(|it| !it.modifiers.exclude_kernel) => {
            needs("sampling the kernel", 1)
        }
        Some(task) if is_foreign(task) => {
            anyhow!(
                "permission denied: process {task} belongs to another user; sample it as that user or as root"
            )
        }
        _ => anyhow!(
            "permission denied although kernel.perf_event_paranoid is {paranoid}; a security \
             module or a container forbids sampling, so run with CAP_PERFMON"
        ),
    }
}
