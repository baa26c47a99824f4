//! The fields of tracepoints.

use super::recording::*;
use super::*;

/// A `format` file. Each field is its declaration and size; they follow each other from offset 8.
pub fn format(name: &str, id: u64, fields: &[(&str, usize)], printing: &str) -> String {
    let (mut text, mut offset) = (format!("name: {name}\nID: {id}\nformat:\n"), 0);
    for (declaration, size) in [("unsigned long common_all", 8)].iter().chain(fields) {
        text += &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:0;\n");
        offset += size;
    }
    format!("{text}\nprint fmt: {printing}\n")
}

pub fn tracepoint(config: u64) -> Event {
    Event { kind: 2, config, fields: RAW, ..Event::default() }
}

#[test]
fn each_kind_of_field_has_its_type() {
    let fields = [
        ("s16 small", 2),
        ("u16 pair[2]", 4),
        ("char tag[2]", 2),
        ("void * at", 8),
        ("u64 mask", 8),
        ("u64 bytes", 8),
        ("__data_loc char[] far", 4),
        ("__rel_loc char[] near", 4),
    ];
    let printing = r#""%llx %llu", REC->mask, REC->bytes"#;
    let mut recording = Recording::new([tracepoint(5)]);
    let raw = [&b"\xfe\xff\x01\0\x02\0ab"[..], &[0xff; 8], &[16, 0, 0, 0, 0, 0, 0, 0].repeat(2)];
    let raw = [&raw.concat()[..], &[48, 0, 4, 0, 4, 0, 4, 0], b"one\0two\0"].concat();
    recording
        .formats(&[format("all", 5, &fields, printing)])
        .at(0, 7)
        .trace(1, &raw)
        .trace(1, &raw[..2]);
    let shell = recording.shell();
    let columns = "event,trace_small,trace_pair,trace_tag,trace_at,trace_mask,trace_bytes,trace_far,trace_near";
    let rows = shell.rows("pimport data");
    assert_eq!(
        cells(&rows[..1], columns),
        ["test:all -2 [1,2] ab 0xffffffffffffffff 0x10 16 one two"]
    );
    assert_eq!(cells(&rows[1..], "trace_small,trace_at,trace_far"), ["-2 null null"]);
    assert!(rows[0].get("trace_common_all").is_none());
    for format in ["arrow", "parquet", "jsonl"] {
        let again = shell.rows(&format!("pimport data --to {format} | pfilter ''"));
        assert_eq!(cells(&again, columns), cells(&rows, columns), "{format}");
    }
}

#[test]
fn namesakes_share_a_column_that_holds_them_all() {
    let first = [("long fd", 8), ("long key", 8), ("long name", 8), ("long own", 8)];
    let second = [("unsigned long fd", 8), ("void * key", 8), ("char name[8]", 8)];
    let formats = [format("a", 5, &first, ""), format("b", 6, &second, r#""%lx", REC->fd"#)];
    let mut recording = Recording::new([tracepoint(5), tracepoint(6)]);
    let numbers = [-1i64, -2, 3, 4].map(i64::to_le_bytes).concat();
    recording.formats(&formats).at(0, 7).trace(1, &numbers);
    recording.trace(2, &[9u64.to_le_bytes(), [0xff; 8], *b"text\0\0\0\0"].concat());
    let rows = recording.shell().rows("pimport data");
    let found = cells(&rows, "trace_fd,trace_key,trace_name,trace_own");
    assert_eq!(found, ["-1 -2 3 4", "9 0xffffffffffffffff text null"]);
    assert!(rows[1]["trace_fd"].is_i64() && rows[0]["trace_key"].is_string());
}

/// The value of each `key=value` that perf prints is in its column. Gives how many there were.
fn compare(shell: &Shell, script: &str, import: &str, keys: &str) -> usize {
    let (script, rows) = (shell.out(&format!("{script} -F event,trace")), shell.rows(import));
    let rows: Vec<_> = rows.iter().filter(|row| row["count"] == 1).collect();
    assert_eq!(script.lines().count(), rows.len());
    let mut compared = 0;
    for (line, row) in script.lines().zip(rows) {
        assert!(line.trim().starts_with(&text(&row["event"])), "{line}");
        for key in keys.split(',').filter(|key| line.contains(&format!(" {key}="))) {
            let ours = format!(" {key}={} ", text(&row[format!("trace_{key}")]));
            assert!(format!("{line} ").contains(&ours), "{ours} in {line}");
            compared += 1;
        }
    }
    compared
}

const SWITCH_KEYS: &str = "prev_comm,prev_pid,prev_prio,next_comm,next_pid,next_prio";

#[test]
fn public_recordings_give_perfs_fields() {
    let paths = public("piped-tracepoints").zip(public("zstd-sched-switch-dwarf"));
    let Some((piped, file)) = paths else { return skip(CORPUS) };
    let (shell, keys) =
        (Shell::new(), format!("{SWITCH_KEYS},eventheader_flags,id,tag,opcode,level"));
    let script = format!("perf script -i - < {piped}");
    assert_eq!(compare(&shell, &script, &format!("pimport {piped}"), &keys), 297 * 6 + 254 * 5);
    let script = format!("perf script -f -G -i {file}");
    assert_eq!(compare(&shell, &script, &format!("pimport {file}"), &keys), 9 * 6);
}

#[test]
fn this_kernels_tracepoints_give_perfs_fields() {
    let shell = Shell::new();
    let events = "-e sched:sched_switch,sched:sched_process_exec,task:task_rename";
    for (output, script) in [("-o data", "-i data"), ("-o - > data", "-i - < data")] {
        let record = format!("perf record -q {events} {output} -- env sleep 0.01");
        need!(has_perf() && works(&with_tracefs("ls /sys/kernel/tracing/events")), TRACEFS);
        shell.run(&with_tracefs(&record));
        let keys = format!("{SWITCH_KEYS},filename,pid,old_pid,oldcomm,newcomm");
        assert!(compare(&shell, &format!("perf script {script}"), "pimport data", &keys) >= 15);
    }
}

#[test]
fn system_calls_have_their_numbers_and_arguments() {
    let shell = Shell::new();
    let events = "-e raw_syscalls:sys_enter,syscalls:sys_enter_openat,syscalls:sys_exit_openat";
    let record =
        format!("perf record -q {events} -o data -- dd if=/dev/zero of=out bs=77 count=50");
    need!(has_perf() && works(&with_tracefs("ls /sys/kernel/tracing/events")), TRACEFS);
    shell.run(&with_tracefs(&record));
    let script =
        shell.out("perf script -i data -F trace | grep -o '^ *NR [0-9]*' | sort | uniq -c");
    let ours = shell.rows("pimport data | pfilter 'event ~ \"^raw\"' | pagg -k trace_id");
    let theirs = body(&script.replace("NR", ""));
    assert_eq!(sorted(cells(&ours, "count,trace_id")), sorted(theirs));
    let rows = shell.rows("pimport data");
    assert!(
        rows.iter()
            .filter(|row| [Value::from(77), "0x4d".into()].contains(&row["trace_args"][2]))
            .count()
            >= 100
    );
    assert!(rows.iter().any(|row| row["trace_dfd"] == -100));
}

#[test]
fn a_system_call_is_named_as_its_machine_and_its_process_number_it() {
    let names = |machine: &str| {
        let formats = [("sys_exit", 5), ("other", 6)];
        let formats = formats.map(|(name, id)| format(name, id, &[("long id", 8)], ""));
        let mut recording = Recording::new([tracepoint(5), tracepoint(6)]);
        recording.feature(6, &[b"\x0c\0\0\0", format!("{machine:\0<12}").as_bytes()].concat());
        recording.formats(&formats).at(0, 7).map_code(0x1000, 0x1000, "/narrow");
        recording.at(0, 8).map_code(0x1000, 0x1000, "/wide").map_code(1 << 46, 0x1000, "[vdso]");
        for (pid, event, number) in [(8, 1, 63i64), (7, 1, 3), (8, 1, -1), (8, 1, 9999), (8, 2, 63)]
        {
            recording.at(1, pid).trace(event, &number.to_le_bytes());
        }
        cells(&recording.shell().rows("pimport data"), "syscall").join(" ")
    };
    assert_eq!(names("x86_64"), "uname read null null null");
    assert_eq!(names("aarch64"), "read read null null null");
    assert_eq!(names("s390x"), "null null null null null");
}
