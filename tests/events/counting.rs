//! Page faults, breakpoints and groups, on a program whose counts are known.

use super::*;

#[test]
fn page_faults_give_the_working_set_of_a_global_array() {
    need!(can_sample(), SAMPLING);
    let shell = happenings();
    for flags in ["", "-e cpu-clock -W", "--call-graph dwarf,512"] {
        shell.run(&format!(
            "psample -e page-faults/period=1/u -d {flags} -o out -- ./happenings pages"
        ));
        let rows = shell.rows("psym out | pagg -k data_sym,sym --distinct data_page");
        let keys =
            [("event", "page-faults/period=1/u"), ("data_sym", "field"), ("sym", "touch_pages")];
        assert_eq!(total(&rows, "distinct_data_page", &keys), 2048, "{flags} {rows:?}");
    }
    let ran = shell.run("psample -e cpu-clock -d -- true > out");
    assert!(ran.stderr.contains("no data addresses; use -e page-faults"), "{ran:?}");
}

#[test]
fn the_address_of_every_fault_is_taken_unless_a_rate_was_chosen() {
    for (flags, period) in [
        ("-d -e faults:u", Some(1)),
        ("-e faults:u", None),
        ("-d -e faults:u -F 100", None),
        ("-d -e faults/period=9/u", Some(9)),
    ] {
        let plan = parse(&Shell::new().out(&format!("psample --dry-run {flags} -- true")));
        assert_eq!(plan[0]["sample_period"].as_i64(), period, "{flags}");
    }
}

#[test]
fn a_running_processs_globals_are_named() {
    need!(can_sample(), SAMPLING);
    // It touches its pages when psample's command, which starts after the counters, tells it to.
    let rows = happenings().rows(
        "mkfifo go; ./happenings pages wait < go & pid=$!; exec 3> go
         until grep -q happenings /proc/$pid/comm && grep -q libc /proc/$pid/maps; do sleep 0.01; done
         psample -e faults:u -c 1 -d -p $pid -o out -- sh -c 'echo > go; exec sleep 100'
         psym out | pagg -k data_sym,data_dso",
    );
    let keys = [("data_sym", "field"), ("data_dso", "happenings")];
    assert_eq!(total(&rows, "count", &keys), 2048, "{rows:?}");
}

#[test]
fn a_target_that_exits_as_the_command_starts_keeps_its_names() {
    need!(can_sample(), SAMPLING);
    let shell = happenings();
    // The maps of the first target take far longer to read than the second takes to exit.
    shell.write(
        "mappings.c",
        "#include <stdio.h>
         #include <sys/mman.h>
         int main(void) {
             for (int i = 0; i < 60000; i++)
                 mmap(0, 4096, i % 2 * PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
             fclose(fopen(\"mapped\", \"w\"));
             return getchar() == 0;
         }",
    );
    let rows = shell.rows(
        "cc -o mappings mappings.c; mkfifo go hold
         ./mappings < hold & slow=$!; exec 4> hold
         ./happenings pages wait < go & pid=$!; exec 3> go
         until [ -e mapped ] && grep -q happenings /proc/$pid/comm && grep -q libc /proc/$pid/maps
         do sleep 0.01; done
         psample -e faults:u -c 1 -p $slow,$pid -o out -- sh -c \"echo > go
             while grep -qs libc /proc/$pid/maps; do sleep 0.01; done\"
         psym out | pagg -k sym",
    );
    assert!(total(&rows, "count", &[("sym", "touch_pages")]) >= 2048, "{rows:?}");
}

#[test]
fn a_watched_variable_gives_each_access() {
    need!(can_sample() && works("test -d /sys/bus/event_source/devices/breakpoint"), "breakpoints");
    let shell = happenings();
    let address = |name| shell.out(&format!("nm happenings | awk '/ {name}$/ {{printf $1}}'"));
    let (variable, function) = (address("watched"), address("read_watched"));
    let [writes, all, code] = [
        format!("mem:0x{variable}/8:w:u"),
        format!("mem:0x{variable}:u"),
        format!("mem:0x{function}:x:u"),
    ];
    let rows = shell.rows(&format!(
        "psample -d -e {writes},{all},{code} -- ./happenings watch | psym | pagg -k sym,data_sym"
    ));
    let count = |event: &str, sym| total(&rows, "count", &[("event", event), ("sym", sym)]);
    assert_eq!([count(&writes, "write_watched"), count(&writes, "read_watched")], [1000, 0]);
    assert_eq!([count(&all, "write_watched"), count(&all, "read_watched")], [1000, 300]);
    assert_eq!(count(&code, "read_watched"), 1);
    assert_eq!(total(&rows, "count", &[("data_sym", "watched")]), 2300, "{rows:?}");

    let many: Vec<String> = (1..=20).map(|it| format!("mem:{}:w:u", it * 4096)).collect();
    shell.refuses(&format!("psample -e {} -- true > out", many.join(",")), 1, "no debug register");
    if cfg!(target_arch = "x86_64") {
        shell.refuses("psample -e mem:0x1001/4:w:u -- true > out", 1, "divide the address");
    }
}

#[test]
fn a_leader_samples_for_its_group() {
    need!(can_sample(), SAMPLING);
    let rows = happenings().rows(
        "taskset -c 0 psample -e '{faults,minor-faults,task-clock}:uS' -c 16 -- ./happenings pages |
         psym | pagg -k sym",
    );
    let of = |event, column| total(&rows, column, &[("event", event), ("sym", "touch_pages")]);
    for event in ["faults", "minor-faults"] {
        assert_eq!(of(event, "count"), 128, "{rows:?}");
        assert!((2047..=2049).contains(&of(event, "period")), "{rows:?}");
    }
    assert!(of("task-clock", "count") == 128 && of("task-clock", "period") > 100_000, "{rows:?}");
}

#[test]
fn members_of_a_group_sample_at_their_own_rates_after_a_delay() {
    need!(can_sample(), SAMPLING);
    let events = "'{faults/period=1,name=each,call-graph=fp/,minor-faults/period=64,name=some/}:u'";
    let shell = happenings();
    // When it switches between a parent and its child, the kernel swaps their counters, with what is
    // left of each period. So no parent may be left to run.
    shell.run(&format!(
        "taskset -c 0 psample -e {events} -D 100 -o out -- sh -c 'sleep 1; exec ./happenings pages'"
    ));
    let rows = shell.rows("psym out | pagg -k sym,caller");
    let keys = [("event", "each"), ("sym", "touch_pages"), ("caller", "main")];
    assert_eq!(total(&rows, "count", &keys), 2048, "{rows:?}");
    assert_eq!(total(&rows, "count", &[("event", "some"), ("sym", "touch_pages")]), 32);
}

#[test]
fn no_inherit_leaves_children_out() {
    need!(can_sample(), SAMPLING);
    let rows = happenings().rows(
        "psample -c 1 -e faults/no-inherit,name=own/u,faults/name=all/u -- \
         sh -c './happenings pages; true' | psym | pagg -k sym",
    );
    let count = |event| total(&rows, "count", &[("event", event), ("sym", "touch_pages")]);
    assert_eq!((count("own"), count("all")), (0, 2048));
    assert!(total(&rows, "count", &[("event", "own")]) > 0);
}
