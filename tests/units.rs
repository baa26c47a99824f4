//! The column `unit` says what periods measure, through every stage.

use serde_json::{Value, json};

use crate::support::*;

fn row(event: &str, period: i64, unit: Option<&str>) -> Value {
    let mut row = sample("main work", 1, period);
    (row["event"], row["unit"], row["sym_size"]) = (event.into(), json!(unit), 64.into());
    row
}

#[test]
fn a_clock_is_in_nanoseconds_and_other_events_are_plain_numbers() {
    need!(has_perf(), PERF);
    let shell = Shell::with_split("");
    let events = "-e cpu-clock/name=ticks/,page-faults -- ./split 5";
    shell.run(&format!("perf record -q -o perf.data {events}; psample -o own.arrow {events}"));
    for source in ["pimport perf.data", "cat own.arrow"] {
        let mut units = shell.cells(&format!("{source} | psym | pagg -k ''"), "event,unit");
        units.iter_mut().for_each(|it| *it = it.replace(":u", ""));
        assert_eq!(units, ["page-faults null", "ticks nanoseconds"], "{source}");
        let header = shell.out(&format!("{source} | pfilter '' --to csv | sed -n 1p"));
        assert!(
            [",unit\n", ",unit,file,line,language\n"].iter().any(|it| header.ends_with(it)),
            "{header}"
        );
    }
    let listed = shell.rows("pfilter 'event ~ \"ticks\"' own.arrow | pannotate --top 1");
    assert!(listed.iter().all(|row| row["unit"] == "nanoseconds"));
    let waits = shell.cells("psample --wall -- sleep 0.05 | pagg -k ''", "event,unit");
    assert_eq!(waits, ["wall nanoseconds"]);
}

#[test]
fn every_stage_carries_the_unit_as_its_last_column() {
    let shell =
        Shell::with_rows(&[row("a", 1_294_000_000, Some("nanoseconds")), row("b", 7, None)]);
    for line in [
        "pagg in",
        "pagg -g --children in",
        "pagg in | pagg -k sym",
        "pdiff in in",
        "pfilter '' in --columns sym",
    ] {
        let rows = shell.rows(line);
        let mut units = cells(&rows, "event,unit");
        units.dedup();
        assert_eq!(units, ["a nanoseconds", "b null"], "{line}");
        assert_eq!(rows[0].as_object().unwrap().keys().next_back().unwrap(), "unit", "{line}");
    }
    assert_eq!(shell.cells("pagg in -k sym", "period"), ["1294000000", "7"]);
    assert_eq!(body(&shell.out("pagg in -k sym | prender -e a")), ["100.00% work"]);
    assert_eq!(shell.cells("pagg in --weigh-by sym_size", "unit"), ["bytes", "bytes"]);
    assert_eq!(shell.cells("pagg in --weigh-by ip", "unit"), ["null", "null"]);
}

#[test]
fn rows_without_a_unit_are_summed_with_those_that_have_one_but_two_units_are_refused() {
    let shell = Shell::with_rows(&[row("a", 5, Some("bytes"))]);
    shell.write(
        "older",
        format!("{}\n", sample("main work", 1, 6).to_string().replace("cycles", "a")),
    );
    assert_eq!(shell.cells("pagg older in", "period,unit"), ["11 bytes"]);
    assert!(shell.rows("pagg older")[0].get("unit").is_none());
    shell.write("other", format!("{}\n", row("a", 5, Some("nanoseconds"))));
    for stage in ["pagg", "prender", "pdiff", "pfold"] {
        shell.refuses(&format!("{stage} in other > out"), 1, "in nanoseconds and some in bytes");
    }
}

#[test]
fn a_tag_called_unit_in_an_older_recording_is_still_a_key() {
    let shell =
        Shell::with_rows(&[row("a", 3, Some("cron.service")), row("a", 1, Some("ssh.service"))]);
    assert_eq!(
        body(&shell.out("pagg in -k unit | prender")),
        ["75.00% cron.service", "25.00% ssh.service"]
    );
    assert_eq!(shell.cells("pagg in -k sym", "period,unit"), ["4 null"]);
    assert_eq!(
        shell.cells("pagg in -k unit --weigh-by sym_size", "unit"),
        ["cron.service", "ssh.service"]
    );
    shell.refuses("psample --dry-run --tag unit=cron -- true", 2, "choose another key");
}
