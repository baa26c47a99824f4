//! Tracepoints and uprobes.

use super::*;

fn report(shell: &Shell, flags: &str, mode: &str, keys: &str) -> Vec<Value> {
    shell.run(&with_tracefs(&format!("psample {flags} -o out -- ./happenings {mode}")));
    shell.rows(&format!("psym out | pagg -k {keys}"))
}

#[test]
fn a_system_call_is_counted_by_its_fields() {
    need!(can_trace(), TRACEFS);
    let (shell, getppid) = (happenings(), libc::SYS_getppid.to_string());
    let rows = report(&shell, "-e raw_syscalls:sys_enter", "calls", "trace_id");
    let counted = ["count", "period"].map(|it| total(&rows, it, &[("trace_id", &getppid)]));
    assert_eq!(counted, [5000, 5000], "{rows:?}");

    let rows = report(&shell, "-e 'syscalls:sys_e*_lsee[k]'", "calls", "trace_fd,trace_ret");
    let entries = [("event", "syscalls:sys_enter_lseek"), ("trace_fd", "901")];
    let exits = [("event", "syscalls:sys_exit_lseek"), ("trace_ret", "-9")];
    assert_eq!([total(&rows, "count", &entries), total(&rows, "count", &exits)], [35, 70]);

    let rows = report(&shell, "-e syscalls:sys_enter_getppid -c 100 -g", "calls", "caller");
    assert!((4900..=5000).contains(&total(&rows, "period", &[("caller", "main")])), "{rows:?}");
}

#[test]
fn system_calls_have_their_names() {
    need!(can_trace(), TRACEFS);
    let shell = happenings();
    let count = |rows: &[Value]| total(rows, "count", &[("syscall", "getppid")]);
    assert_eq!(count(&report(&shell, "-e 'raw_syscalls:*'", "calls", "syscall")), 10_000);

    shell.write("narrow.c", "int getppid(void); int main(void) { getppid(); return 0; }");
    need!(shell.try_run("cc -m32 -o narrow narrow.c && ./narrow").status == 0, "32-bit programs");
    shell.run(&with_tracefs("psample -e 'raw_syscalls:*' -o out -- env ./narrow"));
    let rows = shell.rows("pagg -k syscall out");
    assert_eq!((count(&rows), total(&rows, "count", &[("syscall", "exit_group")])), (2, 1));
}

#[test]
fn a_filter_belongs_to_the_event_before_it() {
    need!(can_trace(), TRACEFS);
    let shell = happenings();
    let flags = "-e syscalls:sys_enter_lseek --filter 'fd == 900' -e syscalls:sys_exit_lseek";
    let rows = report(&shell, flags, "calls", "trace_fd");
    assert_eq!(rows.iter().map(|row| &row["count"]).collect::<Vec<_>>(), [35, 70], "{rows:?}");
    let wrong = "psample -e syscalls:sys_enter_lseek --filter 'trace_fd == 1' -- true > out";
    shell.refuses(&with_tracefs(wrong), 1, "rejects the filter");
    let clash = "psample -e syscalls:sys_enter_lseek --tag trace_fd=1 -- true > out";
    shell.refuses(&with_tracefs(clash), 2, "choose another key");
}

#[test]
fn a_hit_that_counts_for_many_is_one_row() {
    need!(can_trace(), TRACEFS);
    let rows = report(&happenings(), "-e sched:sched_stat_runtime", "nap", "trace_comm");
    let of = |column| total(&rows, column, &[("trace_comm", "happenings")]);
    assert!(of("count") < 100_000 && (250..600).contains(&(of("period") / 1_000_000)), "{rows:?}");
}

#[test]
fn tracepoints_are_listed_suggested_or_said_to_need_tracefs() {
    need!(can_trace(), TRACEFS);
    let shell = Shell::new();
    let listed = shell.out(&with_tracefs("psample --list 'sched:sched_sw?tch'"));
    assert_eq!(body(&listed), ["sched:sched_switch tracepoint"]);
    for (event, words) in [
        ("sched:sched_swich", "did you mean `sched:sched_switch`?"),
        ("sched:sched_switch:z", "unknown modifier `z`"),
        ("sched:qqq*", "--list tracepoint"),
    ] {
        shell.refuses(&with_tracefs(&format!("psample --dry-run -e '{event}'")), 2, words);
    }
    shell.run(&without_tracefs("psample -e sched:sched_switch -o out -- sleep 0.01"));
    assert!(sum(&shell.rows("pagg out"), "count") > 0);
    let line = without_tracefs(&format!(
        "{WITHOUT_PRIVILEGE} psample -e sched:sched_switch -- true > out"
    ));
    shell.refuses(&line, 1, "mount -t tracefs nodev /sys/kernel/tracing");
}

fn can_probe() -> bool {
    can_trace() && works(&with_tracefs("test -w /sys/kernel/tracing/uprobe_events"))
}

const UPROBES: &str = "root, and uprobe events";

#[test]
fn a_uprobe_follows_threads_and_children() {
    need!(can_probe(), UPROBES);
    let shell = happenings();
    shell.build("cc -O1 -fno-omit-frame-pointer -pie -fPIE -pthread -o 'a pie' $F/happenings.c");
    for (program, around) in
        [("./happenings", with_tracefs as fn(&str) -> String), ("./a pie", without_tracefs)]
    {
        let events = format!("{program}:probed,{program}:probed%return,libc:fork");
        shell.run(&around(&format!("psample -g -e '{events}' -o out -- '{program}' probe")));
        let rows = shell.rows("psym out | pagg -k sym,caller,tid");
        let entries = rows.iter().filter(|row| row["event"] == format!("{program}:probed"));
        let entries: Vec<_> =
            entries.map(|it| ["sym", "caller", "count"].map(|key| text(&it[key]))).collect();
        assert_eq!(entries, ["100", "20", "3"].map(|count| ["probed", "call_probed", count]));
        let returns = format!("{program}:probed%return");
        assert_eq!(total(&rows, "count", &[("event", &returns), ("sym", "call_probed")]), 123);
        assert_eq!(total(&rows, "count", &[("event", "libc:fork")]), 1, "{rows:?}");
    }
}

#[test]
fn a_uprobe_before_a_functions_frame_has_its_caller_once() {
    need!(can_probe(), UPROBES);
    let shell = Shell::new();
    shell.build("cc -O0 -pthread -o framed $F/happenings.c");
    shell.run(&with_tracefs("psample -g -e ./framed:probed -o out -- ./framed probe"));
    let stacks = shell.stacks("psym out");
    stacks.assert_has("call_probed;probed", 99.9);
    assert_eq!(stacks.with("call_probed;call_probed"), 0.0);
}

#[test]
fn no_probe_is_left_behind() {
    need!(can_probe(), UPROBES);
    let shell = happenings();
    let left = shell.out(&with_tracefs(
        "left() { grep -c perfpipe_$pid'_' /sys/kernel/tracing/uprobe_events; }
         probe='psample -q -e happenings:probed'
         $probe -o out -- ./happenings probe & pid=$!; wait; left
         $probe -o /dev/full --to csv -- ./happenings probe & pid=$!; wait; left
         ./happenings sleep & sleeper=$!; trap 'kill $sleeper' EXIT
         $probe -o killed -p $sleeper & pid=$!
         until [ $(left) = 1 ]; do sleep 0.01; done; kill -9 $pid; wait $pid
         $probe -o out -- true; left; true",
    ));
    assert_eq!(left, "0\n0\n0\n");
}

#[test]
fn a_uprobes_place_is_a_file_offset() {
    let shell = happenings();
    let listed = shell.out("objdump -dF happenings | grep '^0.*<work>'");
    let address = u64::from_str_radix(listed.split(' ').next().unwrap(), 16).unwrap();
    let offset = listed.rsplit("0x").next().unwrap().trim_end().trim_end_matches("):");
    let offset = u64::from_str_radix(offset, 16).unwrap();
    let starts = shell.out(
        "objdump -d --no-show-raw-insn --disassemble=work happenings | grep -o '^ *[0-9a-f]*:'",
    );
    let start =
        |line: &str| u64::from_str_radix(line.trim_matches([' ', ':']), 16).unwrap() - address;
    let starts: Vec<u64> = starts.lines().map(start).collect();
    let (later, inside) = (starts[3], (0..).find(|it| !starts.contains(it)).unwrap());
    for (place, further) in
        [("work", 0), (&format!("work+{later}"), later), (&format!("{address:#x}"), 0)]
    {
        let row = &parse(&shell.out(&format!("psample --dry-run -e ./happenings:{place}")))[0];
        let probe = text(&row["probes"][0]);
        assert!(probe.ends_with(&format!("/happenings:{:#x}", offset + further)), "{probe}");
    }
    for (place, words) in [
        ("porbed", "did you mean `probed`?"),
        ("probed+4096", "ends before"),
        (&format!("work+{later}%return"), "start of a function"),
        ("nanosleep", "lie in a library"),
    ] {
        shell.refuses(&format!("psample --dry-run -e ./happenings:{place}"), 2, words);
    }
    if cfg!(target_arch = "x86_64") {
        shell.refuses(
            &format!("psample --dry-run -e ./happenings:work+{inside}"),
            2,
            "no instruction starts",
        );
        shell.refuses("psample --dry-run -e libc:strlen", 2, "probe the variant");
    }
}
