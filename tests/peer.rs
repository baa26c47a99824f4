//! On recordings that perf makes, our answers are perf's.

use std::collections::BTreeMap;

use crate::support::*;

fn recorded(flags: &str) -> Option<Shell> {
    let shell = Shell::with_split("-O0");
    let record = format!("perf record -e cpu-clock:u {flags} -o data -- ./split 5");
    has_perf().then(|| shell.run(&record)).map(|_| shell)
}

/// perf's samples in `split` for each value of a key, which it may spread over several rows.
fn theirs(shell: &Shell, key: &str) -> BTreeMap<String, i64> {
    let report = format!("perf report -i data --stdio --no-children -g none -F sample,dso,{key}");
    let mut counts = BTreeMap::new();
    for (count, value) in body(&shell.out(&report)).iter().filter_map(|it| it.split_once(" split "))
    {
        *counts.entry(value.replace("[.] ", "")).or_default() += count.parse::<i64>().unwrap();
    }
    counts
}

fn ours(shell: &Shell, key: &str) -> BTreeMap<String, i64> {
    let rows = shell.rows(&format!("pimport data | psym | pagg -k dso,{key}"));
    let cells = rows.iter().filter(|row| row["dso"] == "split").map(|row| {
        (text(row.as_object().unwrap().values().nth(1).unwrap()), row["count"].as_i64().unwrap())
    });
    cells.collect()
}

#[test]
fn keys_count_as_in_perf() {
    let Some(shell) = recorded("") else { return skip(PERF) };
    for key in ["comm", "sym", "dso_size", "symbol_size", "srcline", "srcfile"] {
        assert_eq!(ours(&shell, key), theirs(&shell, key), "{key}");
    }
}

#[test]
fn every_container_of_records_gives_perfs_count() {
    for flags in ["-z", "--threads", "-g", "-e task-clock:u", "--buildid-mmap", "-B"] {
        let Some(shell) = recorded(flags) else { return skip(PERF) };
        let count: i64 = shell.out("perf script -i data -G -F tid | wc -l").trim().parse().unwrap();
        assert_eq!(sum(&shell.rows("pimport data | pagg -k ''"), "count"), count, "{flags}");
        shell.shares("pimport data | psym", "sym").assert_has("shared_leaf", 40.0);
    }
}

#[test]
fn a_live_pipe_and_several_files() {
    let Some(shell) = recorded("-g") else { return skip(PERF) };
    let piped = "perf record -q -e cpu-clock:u -o - -- sh -c './split 5 > /dev/null' | tee piped";
    shell.shares(&format!("{piped} | pimport | psym"), "sym").assert_has("shared_leaf", 40.0);
    let count = |files| sum(&shell.rows(&format!("pimport {files} | pagg -k ''")), "count");
    assert_eq!(count("piped data"), count("piped") + count("data"));
    for file in ["data", "piped"] {
        shell.refuses(
            &format!("cat {file} {file} > two; pimport two > out"),
            1,
            "name each file apart",
        );
    }
    assert!(shell.rows("pimport --no-stacks data")[0].get("stack").is_none());
}

#[test]
fn a_program_that_was_two_files_gives_no_names_to_the_first() {
    let Some(shell) = recorded("") else { return skip(PERF) };
    assert_eq!(shell.run("pimport data > out").stderr, "");
    let twice = "./split 2; cc -O1 -o new $F/split.c; mv new split; ./split 2";
    shell.run(&format!("perf record -e cpu-clock:u -o data -- sh -c '{twice}'"));
    let rows = shell.rows("pimport data | psym | pfilter 'dso == \"split\"' | pagg -k pid,sym");
    let first = rows.iter().filter_map(|row| row["pid"].as_i64()).min().unwrap();
    let (old, new): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row["pid"] == first);
    assert!(old.iter().all(|row| row["sym"].is_null()) && new[0]["sym"].is_string(), "{rows:?}");
    // Without the file, nothing says which of the two has the build id.
    let ran = shell.run("rm split; pimport data > out");
    assert!(ran.stderr.contains("/split was more than one file"));
}

#[test]
fn a_cut_recording_is_partial() {
    let Some(shell) = recorded("") else { return skip(PERF) };
    let ran = shell.try_run("head -c 6000 data > cut; pimport cut --to csv");
    assert!(
        ran.status == 1 && ran.stderr.contains("truncated") && ran.stdout.lines().count() > 9,
        "{ran:?}"
    );
    shell.refuses("pimport split", 1, "perf.data");
    shell.refuses("pagg data", 1, "pimport");
}

#[test]
fn chains_and_children_are_perfs() {
    for flags in ["-g", "--call-graph dwarf"] {
        let Some(shell) = recorded(flags) else { return skip(PERF) };
        let spec = "-g folded,0,caller,count";
        let from_main = |report: String| -> BTreeMap<String, i64> {
            let mut chains = BTreeMap::new();
            for line in report.lines().filter(|line| line.ends_with("_leaf")) {
                if let Some((start, chain)) = line.split_once(";main;") {
                    let count: i64 = start.split(' ').next().unwrap().parse().unwrap();
                    *chains.entry(chain.to_owned()).or_default() += count;
                }
            }
            chains
        };
        let perf = "perf report -i data --stdio --no-inline -s sym";
        let named = "pimport data | psym --no-inline";
        let theirs = from_main(shell.out(&format!("{perf} --no-children {spec}")));
        let ours = from_main(shell.out(&format!("{named} | pagg -k sym -g | prender {spec}")));
        assert!(ours.len() >= 4, "{ours:?}");
        assert_eq!(ours, theirs, "{flags}");

        let callers = |report: String| -> Vec<String> {
            let rows = body(&report.replace("[.] ", "")).into_iter();
            rows.filter(|row| row.ends_with("_caller") || row.ends_with(" recurse")).collect()
        };
        let ours = callers(shell.out(&format!("{named} | pagg -k sym --children | prender")));
        assert_eq!(ours.len(), 3);
        assert_eq!(ours, callers(shell.out(&format!("{perf} -g none | sed 's/ *- *- *$//'"))));
    }
}
