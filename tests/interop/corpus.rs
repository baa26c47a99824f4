//! Public files of other profilers give the totals that their own tools give.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const CORPUS: &str = "PERFPIPE_CORPUS, the folder of public recordings";

fn corpus() -> Option<PathBuf> {
    std::env::var_os("PERFPIPE_CORPUS").map(|path| fs::canonicalize(path).unwrap())
}

fn files(corpus: &Path, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(corpus.join(folder)).unwrap();
    let paths: Vec<_> = entries.map(|it| it.unwrap().path().display().to_string()).collect();
    assert!(paths.len() > 5);
    paths
}

/// The given columns of each event's totals, sorted.
fn totals(shell: &Shell, path: &str, columns: &[&str]) -> Vec<String> {
    let rows = shell.rows(&format!("cat '{path}' | pimport | psym | pagg -k ''"));
    let cells =
        |row: &serde_json::Value| columns.iter().map(|it| text(&row[it])).collect::<Vec<_>>();
    let mut totals: Vec<String> = rows.iter().map(|row| cells(row).join("\t")).collect();
    totals.sort();
    totals
}

#[test]
fn text_gives_its_totals_and_every_frame() {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    let (shell, answers) = (Shell::new(), fs::read_to_string(corpus.join("expected.tsv")).unwrap());
    for path in files(&corpus, "perf-script") {
        let rows = answers.lines().filter_map(|line| line.split_once('\t'));
        let mut expected: Vec<&str> =
            rows.filter(|it| path.ends_with(it.0)).map(|it| it.1).collect();
        expected.sort();
        assert_eq!(totals(&shell, &path, &["event", "count", "period"]), expected, "{path}");

        let rows = shell.rows(&format!("pimport '{path}'"));
        let frames: usize =
            rows.iter().map(|row| row["stack"].as_array().map_or(0, Vec::len)).sum();
        let printed = shell.out(&format!(r"grep -v '^#' '{path}' | grep -c '[0-9a-f]\s.* (.*)'"));
        assert_eq!(frames.to_string(), printed.trim(), "{path}");
        assert!(rows.iter().all(|row| row["comm"].is_string() && row["tid"].is_i64()), "{path}");
    }
}

#[test]
fn folded_files_come_back_merged_and_sorted() {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    let shell = Shell::new();
    let is_plain = |path: &&String| !path.contains("two-counts") && !path.contains("fractional");
    for path in files(&corpus, "folded").iter().filter(is_plain) {
        let mut stacks = std::collections::BTreeMap::<&str, i64>::new();
        // A blank name is no name.
        let input = fs::read_to_string(path).unwrap().replace(";  ", ";[unknown] ");
        for line in input.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (stack, count) = line.rsplit_once(' ').unwrap();
            *stacks.entry(stack).or_default() += count.parse::<i64>().unwrap();
        }
        stacks.retain(|_, count| *count != 0);
        let expected: Vec<String> =
            stacks.iter().map(|(it, count)| format!("{it} {count}")).collect();
        let found = shell.out(&format!("pimport '{path}' | pfold --all"));
        assert!(found.lines().eq(&expected), "{path}");
    }
}

#[test]
fn pprof_gives_its_totals_and_survives_a_round_trip() {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    let (shell, manifest) =
        (Shell::new(), fs::read_to_string(corpus.join("MANIFEST.tsv")).unwrap());
    for path in files(&corpus, "pprof") {
        let entry = manifest.lines().find(|it| path.ends_with(it.split('\t').next().unwrap()));
        // As in `totals samples/count=176, cpu/nanoseconds=1760000000`.
        let types = entry.unwrap().rsplit_once("totals ").unwrap().1.split(", ");
        let types: Vec<Vec<&str>> = types.map(|it| it.split(['/', '=']).collect()).collect();
        let mut expected: Vec<String> =
            types.iter().map(|it| format!("{}\t{}", it[0], it[2])).collect();
        expected.sort();
        assert_eq!(totals(&shell, &path, &["event", "period"]), expected, "{path}");

        shell.run(&format!("pimport '{path}' | prender -o again.pb.gz"));
        for event in types.iter().map(|it| it[0]) {
            let fold = |path| shell.out(&format!("pimport '{path}' | pfold --inline -e {event}"));
            assert!(fold(path.as_str()) == fold("again.pb.gz"), "{path} {event}");
        }
    }
}

#[test]
fn all_formats_make_one_table() {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    let shell = Shell::new();
    let names = "perf-data/fork-exit.data folded/crlf.folded pprof/node.pb.gz \
                 perf-script/one-line-samples.txt perf-data/lbr-call-stack.data";
    let inside = format!("cd '{}'", corpus.display());
    let ran = shell.run(&format!("({inside}; pimport {names} --to parquet) > all; prender all"));
    assert!(!ran.stderr.contains("columns"), "{}", ran.stderr);
    assert_eq!(
        shell.out("pagg -k dso,sym --to csv all"),
        shell.out(&format!(
            "{inside}; for it in {names}; do pimport $it; done | pagg -k dso,sym --to csv"
        ))
    );
}

#[test]
fn tracers_v8_speedscope_and_simpleperf_give_their_totals() {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    let answers = fs::read_to_string(corpus.join("more/expected.tsv")).unwrap();
    let (shell, mut checked) = (Shell::new(), 0);
    for line in answers.lines().skip(1) {
        let [file, event, count, period] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let rows =
            shell.rows(&format!("pimport '{}' | psym | pagg -k ''", corpus.join(file).display()));
        let (row, factor) = match event {
            "microseconds" => (&rows[0], 1e3),
            "seconds" => (&rows[0], 1e9),
            _ => (rows.iter().find(|it| it["event"] == event).expect(line), 1.0),
        };
        let period = (period.parse::<f64>().unwrap() * factor).round().to_string();
        assert_eq!([text(&row["count"]), text(&row["period"])], [count, &period], "{line}");
        checked += 1;
    }
    assert!(checked >= 18);
    for entry in fs::read_dir(corpus.join("more/unsupported")).unwrap() {
        let line = format!("pimport '{}'", entry.unwrap().path().display());
        shell.refuses(&line, 1, "which perfpipe does not read; ");
    }
}

/// The figure is from the folded stacks that simpleperf's authors publish beside the file.
#[test]
fn simpleperf_recordings_are_named_from_their_own_symbols() {
    let Some(corpus) = corpus() else { return skip(CORPUS) };
    let (shell, folder) = (Shell::new(), corpus.join("more/simpleperf").display().to_string());
    let folded = shell.out(&format!("pimport '{folder}/jit-symbols.data' | psym | pfold"));
    let root = "BusyThread;__start_thread;__pthread_start(void*);";
    let heaviest = folded.lines().find(|it| it.ends_with(" 17889729"));
    assert!(
        heaviest.is_some_and(|it| it.starts_with(root) && it.contains("Thread.run")),
        "{folded}"
    );
    for file in ["android-app.data", "off-cpu-file2.data"] {
        let rows = shell.rows(&format!("pimport '{folder}/{file}'"));
        let user: Vec<_> = rows.iter().filter(|it| it["mode"] == "user").collect();
        let named = user.iter().filter(|it| it["sym"].is_string()).count();
        let frames: usize = user.iter().map(|it| it["stack"].as_array().unwrap().len()).sum();
        assert!(frames > 10 * user.len(), "{file}: {frames} frames");
        assert!(named * 10 > user.len() * 8, "{file}: {named} of {}", user.len());
    }
}
