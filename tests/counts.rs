//! `pstat`, and what `prender` and `pdiff` make of its counts.

use serde_json::{Value, json};

use crate::support::*;

fn period(rows: &[Value], event: &str) -> f64 {
    let is_it = |row: &&Value| text(&row["event"]).split(':').next() == Some(event);
    rows.iter().filter(is_it).map(|row| row["period"].as_f64().unwrap()).sum()
}

/// With `touch`, which faults on as many pages as it is told, in a thread of a child.
fn with_touch() -> Shell {
    let shell = Shell::new();
    shell.write("touch.c", "#include <pthread.h>\n#include <stdlib.h>\n#include <sys/mman.h>\n#include <sys/wait.h>\n#include <unistd.h>
        void *touch(void *count) {
            long size = atol(count) * getpagesize();
            char *pages = mmap(0, size, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(pages, size, MADV_NOHUGEPAGE);
            for (long at = 0; at < size; at += getpagesize()) pages[at] = 1;
            return 0;
        }
        int main(int count, char **words) {
            pthread_t thread;
            if (!fork()) pthread_create(&thread, 0, touch, words[1]), pthread_join(thread, 0);
            wait(0);
        }");
    shell.run("cc -O1 -pthread touch.c -o touch");
    shell
}

#[test]
fn counts_equal_those_of_perf_stat() {
    need!(has_perf(), "perf");
    let shell = with_touch();
    let theirs = shell.run("perf stat -x, -- ./touch 20000").stderr;
    let of_perf = |event: &str| {
        theirs
            .lines()
            .find(|it| it.contains(&format!(",{event}")))
            .unwrap()
            .split(',')
            .next()
            .unwrap()
    };
    let rows = shell.rows("pstat -- ./touch 20000 | pfilter ''");
    assert!(
        (period(&rows, "page-faults") - of_perf("page-faults").parse::<f64>().unwrap()).abs()
            < 30.0,
        "{theirs}"
    );
    let cycles = rows.iter().find(|row| text(&row["event"]).starts_with("cycles")).unwrap();
    assert_eq!(
        cycles["counted_share"].is_null(),
        of_perf("cycles") == "<not supported>",
        "{theirs}"
    );
    assert_eq!(cycles["counted_share"].is_null(), cycles["period"].is_null());
    let times =
        (period(&rows, "user_time") + period(&rows, "system_time")) / period(&rows, "task-clock");
    assert!(
        (0.7..1.5).contains(&times)
            && period(&rows, "duration_time") > 0.9 * period(&rows, "task-clock"),
        "{rows:?}"
    );
    assert!((80e6..100e6).contains(&period(&rows, "max_rss")), "{rows:?}");
}

#[test]
fn runs_are_numbered_and_a_failure_is_the_last() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let rows = shell.cells("pstat -r 3 -e '{task-clock,cs}',duration_time --tag host=a -- true | pfilter 'event ~ \"^cs\"'", "run,host,counted_share");
    assert_eq!(rows, ["1 a 1.0", "2 a 1.0", "3 a 1.0"]);
    let ran = shell.try_run("perfpipe stat -r 3 -- sh -c 'echo >> runs; exit 7'");
    assert_eq!((ran.status, &*shell.out("cat runs")), (7, "\n"));
    assert!(
        ran.stdout.contains("stats for 'sh':") && ran.stdout.contains("CPUs utilized"),
        "{ran:?}"
    );
    shell.refuses("pstat -e nonsense -- true > out", 2, "nonsense");
    shell.refuses("pstat -r 2 > out", 2, "-r repeats a command");
    shell.refuses("pstat -- ./missing > out", 1, "command not found");
}

#[test]
fn intervals_of_a_running_process_come_as_they_pass() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let start =
        "sh -c 'while :; do :; done' & busy=$!; trap 'kill $busy' EXIT; true & gone=$!; wait $gone";
    let first = shell.out(&format!("{start}; (pstat -q -I 100 -e task-clock -p \"$(printf '%s\\n' $busy $gone)\" | prender || true) | head -n 3"));
    assert!(
        first
            .lines()
            .skip(1)
            .all(|it| it.contains("msec task-clock") && it.trim().starts_with("0.")),
        "{first}"
    );
    let rows = shell.rows("sleep 0.35 & pstat -I 100 -e task-clock -p $!");
    assert!((4..=10).contains(&rows.len()) && period(&rows, "duration_time") < 2e9, "{rows:?}");
}

fn row(event: &str, run: i32, period: Option<i64>, share: Option<f64>) -> Value {
    json!({"event": event, "count": i32::from(period.is_some()), "period": period, "run": run, "counted_share": share})
}

#[test]
fn the_table_has_means_variation_and_derived_figures() {
    let of_run = |(run, cycles): (i32, i64)| {
        [
            row("task-clock", run, Some(500_000_000), Some(1.0)),
            row("cycles", run, Some(cycles), Some(0.5)),
            row("instructions", run, Some(3_000_000_000), Some(1.0)),
            row("branches", run, Some(1_000_000), Some(1.0)),
            row("branch-misses", run, Some(25_000), Some(1.0)),
            row("LLC-loads", run, None, None),
            row("cache-misses", run, None, Some(0.0)),
            row("duration_time", run, Some(250_000_000), Some(1.0)),
        ]
    };
    let shell = Shell::with_rows(&[(1, 900_000_000), (2, 1_100_000_000)].map(of_run).concat());
    let drawn = shell.out("pfilter '' in --to csv | prender");
    let lines = Vec::from_iter(
        drawn
            .lines()
            .map(|it| Vec::from_iter(it.split_whitespace()).join(" "))
            .filter(|it| !it.is_empty()),
    );
    let expected = [
        "Performance counter stats (2 runs):",
        "500.00 msec task-clock # 2.000 CPUs utilized ( +- 0.00% )",
        "1,000,000,000 cycles # 2.000 GHz ( +- 10.00% ) (50.00%)",
        "3,000,000,000 instructions # 3.00 insn per cycle ( +- 0.00% )",
        "1,000,000 branches # 2.000 M/sec ( +- 0.00% )",
        "25,000 branch-misses # 2.50% of all branches ( +- 0.00% )",
        "<not supported> LLC-loads",
        "<not counted> cache-misses",
        "0.250000000 seconds time elapsed ( +- 0.00% )",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_gate_on_counts_tells_growth_from_noise() {
    need!(can_sample(), SAMPLING);
    let shell = with_touch();
    for (file, pages) in [("before", 2000), ("same", 2000), ("after", 2200)] {
        shell.run(&format!("pstat -r 4 -e page-faults,cs -- ./touch {pages} | pfilter 'event ~ \"faults|cs\"' -o {file}.arrow"));
    }
    shell.run("pdiff --fail-above 3 before.arrow same.arrow > out");
    shell.refuses("pdiff --fail-above 3 before.arrow after.arrow > out", 1, " grew by 9.");
    let drawn = shell.out("prender out");
    assert!(
        drawn.lines().any(|it| it.contains("+9.") && it.contains("yes  page-faults")),
        "{drawn}"
    );
}

#[test]
fn what_was_not_counted_is_on_no_page_and_counts_have_no_shares() {
    let shell = Shell::new();
    shell.write("in", "event,count,period,run,counted_share\nfaults,1,56,1,1.0\nlacking,0,,1,\n");
    let page = shell.out("prender --to html in");
    assert!(page.contains("faults") && !page.contains("lacking"));
    shell.refuses("pdiff --normalize in in > out", 2, "drop --normalize");
}

#[test]
fn a_count_that_a_run_lacks_is_not_taken_for_0() {
    let shell = Shell::new();
    let head = "event,count,period,run,counted_share";
    let faults = "faults,1,50,1,1.0\nfaults,1,50,2,1.0";
    shell.write(
        "old",
        format!("{head}\n{faults}\ngone,1,7,1,1.0\nrare,1,80,1,0.5\nrare,0,,2,0.0\n"),
    );
    shell.write(
        "new",
        format!(
            "{head}\n{faults}\ngone,0,,1,\nadded,1,9,1,1.0\nrare,1,88,1,1.0\nrare,1,88,2,1.0\n"
        ),
    );
    assert_eq!(
        shell.cells("pdiff old new", "event,before_period,after_period,delta"),
        ["added null 9 null", "faults 50 50 0.0", "gone 7 null null", "rare 80 88 10.0"]
    );
    let drawn = body(&shell.out("pdiff old new | prender"));
    assert_eq!([&drawn[0], &drawn[2]], ["<not counted> 9 - - added", "7 <not counted> - - gone"]);
    shell.run("pdiff old new | prender -o page.html");
    shell.refuses("pdiff --fail-above 50 old new > out", 1, "its growth is unknown");
}

#[test]
fn a_count_per_unit_is_scaled_by_the_runs_that_have_it() {
    let shell = Shell::new();
    let head = "event,count,period,run,counted_share,jobs";
    let faults = "faults,1,500,1,1.0,100\nfaults,1,500,2,1.0,100";
    for (file, rare) in [("old", 120), ("new", 180)] {
        shell
            .write(file, format!("{head}\n{faults}\nrare,1,{rare},1,0.5,100\nrare,0,,2,0.0,100\n"));
    }
    assert_eq!(
        shell.cells("pdiff --per jobs old new", "event,before_period,after_period"),
        ["faults 5 5", "rare:x10000 12000 18000"]
    );
}
