//! Public recordings from other machines give the totals that perf gives.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::support::*;

const CORPUS: &str = "PERFPIPE_CORPUS, the folder of public recordings";

fn corpus() -> Option<PathBuf> {
    std::env::var_os("PERFPIPE_CORPUS").map(|path| fs::canonicalize(path).unwrap())
}

/// Holds each recording to its rows in a file of answers. The events' names are left out, since
/// perf invents some; the rows of one event stay together.
fn check(answers: &str, keys: &str, columns: &[&str]) {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    type Events = BTreeMap<String, Vec<Vec<String>>>;
    let mut expected: BTreeMap<String, Events> = BTreeMap::new();
    for line in fs::read_to_string(corpus.join(answers)).unwrap().lines() {
        let mut cells = line.split('\t').map(str::to_owned);
        let (file, event) = (cells.next().unwrap(), cells.next().unwrap());
        if file.starts_with("perf-data/") {
            expected.entry(file).or_default().entry(event).or_default().push(cells.collect());
        }
    }
    assert!(expected.len() > 20);
    let nameless = |events: Events| {
        let mut events: Vec<_> = events.into_values().collect();
        events.iter_mut().for_each(|rows| rows.sort());
        events.sort();
        events
    };
    let shell = Shell::new();
    for (file, expected) in expected {
        let path = corpus.join(&file);
        let rows = shell.rows(&format!("pimport '{}' | psym | pagg -k '{keys}'", path.display()));
        let mut found = Events::new();
        for row in rows.iter().filter(|row| row["count"] != 0) {
            let cell = |column: &&str| {
                if row[column].is_null() { "[unknown]".into() } else { text(&row[column]) }
            };
            found.entry(text(&row["event"])).or_default().push(columns.iter().map(cell).collect());
        }
        assert_eq!(nameless(found), nameless(expected), "{file}");
    }
}

#[test]
fn totals() {
    check("expected.tsv", "", &["count", "period"]);
}

#[test]
fn samples_by_object() {
    check("expected-dso.tsv", "dso", &["dso", "count"]);
}

#[test]
fn every_recording_reads_from_a_pipe_and_draws() {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    let shell = Shell::new();
    for entry in fs::read_dir(corpus.join("perf-data")).unwrap() {
        let path = entry.unwrap().path().display().to_string();
        let report = shell.out(&format!("cat '{path}' | pimport | psym | prender -g"));
        assert!(!body(&report).is_empty(), "{path}");
        // These kernels are not this one, so none of its names may be used.
        assert!(
            body(&report).iter().all(|row| !row.contains("% ")
                || !row.contains("[kernel.")
                || row.ends_with("[unknown]")),
            "{path}"
        );
    }
}

#[test]
fn branch_records_give_call_stacks_and_losses_are_counted() {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    let shell = Shell::new();
    let path = |name: &str| format!("'{}'", corpus.join("perf-data").join(name).display());
    let lbr = path("lbr-call-stack.data");
    let rows = shell.rows(&format!("pimport {lbr}"));
    assert!(rows.iter().any(|row| row["stack"].as_array().is_some_and(|it| it.len() > 3)));
    need!(works("perf --version"), "perf");
    let lossy = path("group-pebs-lost-samples.data");
    let theirs = shell.out(&format!("perf report -f --stdio -i {lossy} | grep 'Total Lost'"));
    let ours = sum(&shell.rows(&format!("pimport {lossy} | pagg -k ''")), "lost");
    assert_eq!(theirs, format!("# Total Lost Samples: {ours}\n"));
}
