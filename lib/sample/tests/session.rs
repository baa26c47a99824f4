//! A session inside another program. It has a test program to itself, because a session with a
//! command waits for every child of its process.

use std::io::Write;
use std::time::{Duration, Instant};
use std::{fs, thread};

use perfpipe_counters::{Catalog, proc};
use perfpipe_sample::{CommandStdio, Config, Next, Plan, Session, Stop, Target};

fn wait_until(what: &str, is_done: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < deadline, "timed out until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

fn is_sampling() -> bool {
    let pid = std::process::id() as i32;
    let mut names = proc::threads(pid).into_iter().filter_map(|tid| proc::thread_name(pid, tid));
    names.any(|name| name == "drain" || name == "replay")
}

#[test]
fn a_session_moves_between_threads_and_ends_when_it_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let (links, catalog) = (folder.path().join("links"), Catalog::default());
    let script = r#"links=$(readlink /proc/$$/fd/1); echo $links > "$0"; exec sleep 600"#;
    let config = Config {
        events: catalog.parse("cpu-clock:u").unwrap(),
        target: Target::Command,
        command: vec!["sh".into(), "-c".into(), script.into(), links.clone().into()],
        stdio: CommandStdio::StdoutToStderr,
        ..Config::default()
    };
    let (plan, stop) = (Plan::new(&config, &catalog).unwrap(), Stop::default());
    let own_stop = stop.clone();
    let started = thread::spawn(move || Session::start(&config, plan, &own_stop)).join().unwrap();
    let (mut session, command) = match started {
        Err(error) if error.to_string().contains("PERFMON") => {
            // Written past the test harness, which would hide it.
            return std::io::stderr()
                .write_all(b"SKIPPED session: it needs perf events\n")
                .unwrap();
        }
        started => started.unwrap(),
    };
    assert!(matches!(session.next_batch(None), Next::Batch(batch) if batch.num_rows() == 0));
    wait_until("the command has written", || fs::read(&links).is_ok_and(|it| !it.is_empty()));
    let stderr = fs::read_link("/proc/self/fd/2").unwrap();
    assert_eq!(fs::read_to_string(&links).unwrap().trim(), stderr.to_str().unwrap());

    assert!(is_sampling());
    drop(session);
    wait_until("the threads have ended", || !is_sampling());
    assert!(!stop.is_requested());
    assert_eq!(command.unwrap().end(Duration::ZERO).unwrap(), None);
}
