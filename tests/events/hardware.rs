//! Real counters, where the machine has them, and what is said where it has none.

use super::*;

const COUNTERS: &str = "hardware counters";

fn pmu_has(file: &str) -> bool {
    can_sample() && works(&format!("cd /sys/bus/event_source/devices; ls cpu*/{file}"))
}

#[test]
fn without_counters_only_cycles_falls_back() {
    need!(can_sample() && !has_counters(), "a machine without hardware counters");
    let shell = Shell::with_split("");
    let ran = shell.run("psample -e '{cycles:Pu,faults:u}' -o out -- ./split 10");
    assert_eq!(ran.stderr.matches("cycles becomes cpu-clock").count(), 1, "{ran:?}");
    assert_eq!(shell.shares("cat out", "event").of("cpu-clock:u"), 100.0);
    for (flags, words) in [
        ("-e instructions:u", "no counter for instructions:u"),
        ("-e LLC-load-misses:ppu", "no counter for LLC-load-misses"),
        ("-e r20d1:u", "no counter for r20d1"),
        ("-e '{cpu-clock,branches}:uS'", "no counter for branches"),
        ("-e cpu/event=1/", "no PMU `cpu`"),
        ("-e mem-loads:pp -d", "use -e page-faults"),
        ("-b", "no such branch records"),
        ("--call-graph lbr", "use -g or --call-graph dwarf"),
    ] {
        shell.refuses(&format!("psample {flags} -- touch ran > out"), 1, words);
        assert!(!shell.path("ran").exists());
    }
}

#[test]
fn a_counter_that_cannot_sample_can_be_read_by_a_leader() {
    let has_it = works("test -f /sys/bus/event_source/devices/msr/events/tsc");
    need!(is_root() && can_sample() && has_it, "root, and the msr PMU");
    let shell = Shell::with_split("");
    shell.refuses("psample -e msr/tsc/ -- true > out", 1, "try '{cpu-clock,msr/tsc/}:S'");
    let ran = shell.run("psample -e '{cpu-clock,msr/tsc/}:S' -o out -- ./split");
    assert!(!ran.stderr.contains("multiplexed"), "{ran:?}");
    shell.shares("psym out", "event,sym").assert_has("msr/tsc/ shared_leaf", 45.0);
}

#[test]
fn cycles_and_instructions_are_sampled() {
    need!(can_sample() && has_counters(), COUNTERS);
    let shell = Shell::with_split("");
    shell.run("psample -e '{cycles,instructions}:uS' -o out -- ./split");
    let shares = shell.shares("psym out", "event,sym");
    shares.assert_has("cycles shared_leaf", 50.0);
    shares.assert_has("instructions shared_leaf", 50.0);
}

#[test]
fn more_events_than_counters_are_said_to_be_multiplexed() {
    need!(can_sample() && has_counters(), COUNTERS);
    let events: Vec<_> = (0..40).map(|it| format!("branch-misses/name=e{it}/u")).collect();
    let line = format!("psample -F 100 -e {} -o out -- ./split", events.join(","));
    assert!(Shell::with_split("").run(&line).stderr.contains("multiplexed"));
}

#[test]
fn branch_records_give_branches_and_stacks() {
    need!(pmu_has("caps/branches"), "branch records");
    let shell = Shell::with_split("");
    let line = "psample -e cycles:u -b -- ./split | psym";
    shell.shares(line, "symbol_from").assert_has("shared_leaf", 30.0);
    if works("grep -q GenuineIntel /proc/cpuinfo") {
        let line = "psample -e cycles:u --call-graph lbr -- ./split | psym";
        shell.stacks(line).assert_has("heavy_caller;shared_leaf", 35.0);
    }
}

#[test]
fn precise_stores_have_addresses() {
    need!(pmu_has("events/mem-stores"), "PEBS");
    let line = "psample -e mem-stores:uP -c 7 -d -- ./happenings watch | psym | pagg -k data_sym";
    assert!(total(&happenings().rows(line), "count", &[("data_sym", "watched")]) > 0);
}
