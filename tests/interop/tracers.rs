//! The text of DTrace, bpftrace, bcc and pmcstat.

use crate::support::*;

/// What `pfold --all` makes of the text, which must give the same however it was saved.
fn folded(text: &str) -> Vec<String> {
    let shell = Shell::new();
    shell.write("in", text);
    shell.write("saved", format!("\u{feff}My run\n\n{text}\n\n").replace('\n', " \r\n"));
    let folded = shell.out("pimport in | pfold --all");
    assert_eq!(shell.out("gzip < saved | pimport | pfold --all"), folded);
    folded.lines().map(String::from).collect()
}

const DTRACE: &str = "dtrace: description 'profile-97 ' matched 2 probes
CPU     ID                    FUNCTION:NAME
  0  64091                        :tick-60s

              zfs`arc_read+0x12
              genunix`read+0x2a7

              libc.so.1`read+0xa
              app`count+0x10
                7


              app`_$LT$T$u20$as$u20$a..B$GT$::f::h0123456789abcdef (.llvm.12)+0x1
              app`0x4011
              0x4010
               20

                3
";

#[test]
fn dtrace_has_kernel_and_user_halves() {
    assert_eq!(
        folded(DTRACE),
        ["[unknown] 3", "[unknown];[app];<T as a::B>::f 20", "count;read;read_[k];arc_read_[k] 7"]
    );
    let shell = Shell::new();
    shell.write("in", DTRACE);
    assert_eq!(shell.cells("perfpipe report in -k dso", "dso,count")[..2], ["app 20", "zfs 7"]);
    shell.refuses("head -n 9 in | pimport > out", 1, "its last stack has no count");
}

#[test]
fn dtrace_keys_stand_before_or_after_the_stack() {
    let shell = Shell::new();
    shell.write(
        "in",
        "  sshd      12\n              a`f+0x1\n                2\n       13\n              a`g\n\
         \x20               4\n\n              a`h\n  bash                    8\n",
    );
    let rows = shell.cells("pimport in", "comm,key,sym,count");
    assert_eq!(rows, ["sshd 12 f 2", "null 13 g 4", "bash null h 8"]);
}

#[test]
fn bpftrace_has_the_kernel_on_top_in_either_order() {
    let text = "Attaching 1 probe...\n^C\n\n@[\n    read+16\n    0x7f00\n    main+3\n, \n    \
                vfs_read+1\n    entry_SYSCALL_64_after_hwframe+118\n, dd]: 5\n@[dd, \n\
                \t401010 add+4 (/bin/dd)\n]: 2\n@[, idle]: 1\n@start[12]: 99\n";
    assert_eq!(
        folded(text),
        [
            "dd;add 2",
            "dd;main;[unknown];read;entry_SYSCALL_64_after_hwframe_[k];vfs_read_[k] 5",
            "idle;[unknown] 1"
        ]
    );
    let shell = Shell::new();
    shell.write("in", "@bytes[\n    f+1\n]: 4096\n\n@calls[\n    f+1\n]: 2\n");
    assert_eq!(shell.cells("pimport in", "event,period"), ["bytes 4096", "calls 2"]);
    shell.write("in", "@[\n    f+1\n]:\n[0]   3 |@@@|\n");
    shell.refuses("pimport in > out", 1, "line 3");
}

#[test]
fn bcc_names_the_thread_under_each_stack() {
    let text = "Sampling at 49 Hertz of all threads by user + kernel stack... Hit Ctrl-C to end.\n\
                ^C\n    b'copy'\n    do_syscall_64\n    --\n    time\n    [unknown]\n    \
                -                my app (7)\n        12\n\n    -                dd (8)\n        1\n";
    assert_eq!(
        folded(text),
        ["dd;[unknown] 1", "my app;[unknown];time;do_syscall_64_[k];copy_[k] 12"]
    );

    let shell = Shell::new();
    shell.write(
        "in",
        "Tracing off-CPU time (us) of all threads by kernel stack... Hit Ctrl-C to end.\n    \
         schedule\n    old\n        3\n\n    schedule\n    -     new (9)\n        4\n",
    );
    assert_eq!(
        shell.cells("pimport in", "event,comm,pid,sym,period,unit"),
        ["off-cpu old null schedule 3000 nanoseconds", "off-cpu new 9 schedule 4000 nanoseconds"]
    );
}

#[test]
fn pmcstat_lists_callers_under_each_sampled_function() {
    let text = "@ cycles [10 samples]\n\n90.00%  [9]        chk @ /boot/kernel/ipfw.ko\n \
                66.67%  [6]         input @ /boot/kernel/kernel\n  100.0%  [6]          loop\n \
                22.22%  [2]         output\n\n10.00%  [1]        memcpy @ /lib/libc.so.7\n";
    assert_eq!(
        folded(text),
        ["chk_[k] 1", "loop_[k];input_[k];chk_[k] 6", "memcpy 1", "output_[k];chk_[k] 2"]
    );
    let shell = Shell::new();
    shell.write("in", text);
    assert_eq!(shell.cells("pimport in | pagg -k dso", "event,dso,count")[0], "cycles ipfw.ko 9");
    shell.refuses("sed 's/^ *//' in | pimport > out", 1, "keep pmcstat's indents");
}

#[test]
fn what_is_no_count_of_a_stack_is_refused_and_spoils_no_other_stack() {
    let shell = Shell::new();
    shell.write(
        "flat",
        "dtrace: description 'syscall:::entry ' matched 1 probe\n\n  sshd   12\n  db   42\n",
    );
    shell.refuses("pimport flat > out", 1, "has no stacks");
    for value in ["-30", "count 3, average 10, total 30"] {
        shell.write("in", format!("@[\n    a+1\n]: {value}\n@[\n    b+1\n]: 50\n"));
        shell.refuses("pimport in > out", 1, "line 3");
        assert_eq!(shell.try_run("pfold out").stdout, "b 50\n");
    }
}
