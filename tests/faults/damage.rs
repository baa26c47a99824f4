//! Truncated files, and files with a flipped bit.

use std::fs;
use std::os::unix::fs::FileExt;

use perfpipe_formats::{Input, Reader};
use perfpipe_table::Projection;
use perfpipe_table::RecordBatch;

use super::*;

/// With three batches of 1,024 rows in the stream `out.arrows` and in the file `out.arrow`, which
/// is too many for them to be joined. `in` has one row of each.
fn with_three_batches() -> Shell {
    let rows = [1, 20, 300].map(|count| {
        serde_json::json!({"count": count, "period": 1, "sym": "a", "stack": [{"line": count}]})
    });
    let shell = Shell::with_rows(&rows);
    shell.run(
        r#"split -l 1 in part-
        for part in part-*; do awk '{for (i = 0; i < 1024; i++) print}' $part > many-$part; done
        pfilter '' many-* -o out.arrows; pfilter '' many-* -o out.arrow"#,
    );
    shell
}

/// The batches up to the end or to a fault, and whether they were taken for all.
fn read(shell: &Shell, name: &str) -> (Vec<RecordBatch>, bool) {
    let mut batches = Vec::new();
    let mut read = || {
        let mut reader = Reader::open(&[Input::Path(shell.path(name))], Projection::all())?;
        while let Some(batch) = reader.next_batch()? {
            batches.extend(Some(batch).filter(|it| it.num_rows() > 0));
        }
        anyhow::Ok(reader.truncated_inputs().is_empty())
    };
    let is_complete = read().unwrap_or(false);
    (batches, is_complete)
}

#[test]
fn an_arrow_stream_truncated_anywhere_gives_its_complete_batches_and_says_so() {
    let shell = with_three_batches();
    let (intact, _) = read(&shell, "out.arrows");
    shell.run("cp out.arrows cut");
    let file = fs::File::options().write(true).open(shell.path("cut")).unwrap();
    let mut lengths = Vec::new();
    for length in (0..file.metadata().unwrap().len()).rev() {
        file.set_len(length).unwrap();
        let (batches, is_complete) = read(&shell, "cut");
        assert!(!is_complete && intact.starts_with(&batches), "{length}");
        lengths.push(batches.len());
    }
    lengths.dedup();
    assert_eq!(lengths, [3, 2, 1, 0]);

    let ran = shell.try_run("head -c -20 out.arrows | pagg -k sym --to csv");
    assert!(ran.status == 1 && ran.stderr.contains("partial"), "{ran:?}");
    assert!(ran.stdout.contains(",21504,2048,0,"), "{ran:?}");
}

/// Its index is for other readers, so damage there may go unnoticed.
#[test]
fn a_damaged_arrow_file_never_gives_other_rows() {
    let shell = with_three_batches();
    let (bytes, (intact, is_complete)) =
        (fs::read(shell.path("out.arrow")).unwrap(), read(&shell, "out.arrow"));
    assert!(is_complete && intact.iter().map(RecordBatch::num_rows).sum::<usize>() == 3 * 1024);
    for (at, byte) in bytes.iter().enumerate() {
        shell.write("cut", &bytes[..at]);
        let (batches, is_complete) = read(&shell, "cut");
        assert!(!is_complete && intact.starts_with(&batches), "cut at {at}");
        shell
            .write("flipped", [&bytes[..at], &[byte ^ (1 << (at % 8))], &bytes[at + 1..]].concat());
        let (batches, is_complete) = read(&shell, "flipped");
        assert!(if is_complete { intact == batches } else { intact.starts_with(&batches) }, "{at}");
    }
}

#[test]
fn truncated_parquet_is_a_clear_error() {
    let shell = with_three_batches();
    shell.run("pfilter '' in -o out.parquet");
    for length in ["4", "100", "-1", "-8", "-100"] {
        let line = format!("head -c {length} out.parquet > cut; pagg -k sym cut");
        shell.refuses(&line, 1, "the Parquet file is truncated");
    }
}

/// With the same program recorded by perf as `file`, `piped` and, with zstd, `packed`.
fn with_recordings() -> Option<Shell> {
    let shell = with_crowd();
    let record = "perf record -N -e page-faults:u -c 1";
    let line = format!(
        "{record} -g -d -o file -- ./crowd once 300 &&
         {record} --call-graph dwarf,512 -o - -- ./crowd once 300 > piped &&
         {record} -g -z -o packed -- ./crowd once 300"
    );
    has_perf().then(|| shell.run(&line)).map(|_| shell)
}

#[test]
fn a_truncated_perf_data_gives_the_samples_that_it_has() {
    let Some(shell) = with_recordings() else { return skip(PERF) };
    for name in ["file", "piped"] {
        let bytes = fs::read(shell.path(name)).unwrap();
        let intact = shell.out(&format!("pimport {name} | pfilter --columns ip,time '' --to csv"));
        let mut counts = Vec::new();
        // Records are multiples of 8 long, and a pipe's recording may end after any of them.
        for length in (1..10).map(|tenths| (bytes.len() * tenths / 10) | 1) {
            shell.write("cut", &bytes[..length]);
            let ran = shell.try_run("pimport cut | pfilter --columns ip,time '' --to csv");
            assert!(
                ran.status == 1 && ran.stderr.contains("truncated"),
                "{name} {length}: {ran:?}"
            );
            let addresses = ran.stdout.lines().filter_map(|line| line.split_once(','));
            assert!(addresses.clone().all(|(ip, _)| intact.contains(ip)), "{name} {length}");
            counts.push(addresses.count());
        }
        assert!(counts.is_sorted() && counts[8] > 200, "{name}: {counts:?}");
    }
}

#[test]
fn every_flipped_bit_in_our_arrow_streams_is_noticed() {
    let shell = with_three_batches();
    // The shell's file is not compressed, and has the same checksums.
    shell.run("pfilter --columns sym '' in > plain.arrow");
    for name in ["out.arrows", "plain.arrow"] {
        let (bytes, (intact, is_complete)) =
            (fs::read(shell.path(name)).unwrap(), read(&shell, name));
        assert!(is_complete && !intact.is_empty());
        let file = fs::File::options().write(true).open(shell.path(name)).unwrap();
        for (at, &byte) in (0..).zip(&bytes) {
            for bit in 0..8 {
                file.write_all_at(&[byte ^ (1 << bit)], at).unwrap();
                let (batches, is_complete) = read(&shell, name);
                assert!(
                    !is_complete && intact.starts_with(&batches),
                    "{name}: byte {at}, bit {bit}"
                );
            }
            file.write_all_at(&[byte], at).unwrap();
        }
    }
}

#[test]
fn the_rows_before_a_failed_checksum_are_a_partial_result() {
    let shell = with_three_batches();
    let intact = fs::read(shell.path("out.arrows")).unwrap();
    let flipped = |at: usize| [&intact[..at], &[intact[at] ^ 1], &intact[at + 1..]].concat();
    shell.write("late", flipped(intact.len() - 20));
    for line in ["pagg -k sym late --to csv", "cat late | pagg -k sym --to csv"] {
        let ran = shell.try_run(line);
        assert!(ran.status == 1 && ran.stdout.contains(",21504,2048,0,"), "{ran:?}");
        assert!(ran.stderr.contains("checksums") && ran.stderr.contains("partial"), "{ran:?}");
    }
    shell.write("early", flipped(100));
    shell.refuses("pagg -k sym early", 1, "early: it is damaged after byte 0");
    let joined = "cat out.arrow <(pfilter '' in) out.arrows | pagg -k sym";
    assert_eq!(sum(&shell.rows(joined), "count"), (2 * 1024 + 1) * 321);
}

#[test]
fn a_pipe_has_no_checksums() {
    let shell = with_three_batches();
    let checksums =
        |line: &str| shell.out(&format!("{line} | grep -aoP 'perfpipe(?!\\.format)' | wc -l"));
    assert_eq!(checksums("{ pfilter '' in; echo perfpipe; }"), "1\n");
    assert_ne!(checksums("cat out.arrows"), "1\n");
}

#[test]
fn pyarrow_ignores_the_checksums_and_what_it_rewrites_is_read() {
    need!(has_pyarrow(), PYARROW);
    let shell = with_three_batches();
    shell.run(
        "python3 -c 'import pyarrow as pa
for name, source in [(\"read\", \"out.arrow\"), (\"mapped\", pa.memory_map(\"out.arrow\"))]:
    table = pa.ipc.open_file(source).read_all()
    table.validate(full=True)
    assert table.schema.metadata and table[\"count\"].to_pylist()[::1024] == [1, 20, 300]
    with pa.ipc.new_stream(name, table.schema) as out: out.write(table.slice(2047, 2))'",
    );
    assert_eq!(sum(&shell.rows("pagg -k sym read mapped"), "count"), 640);
}

/// Gives the stage copies of each file, with one bit flipped in each.
fn survives_flips(shell: &Shell, names: &[&str], stage: &str) {
    const COPIES: usize = 100;
    let mut random = Random(9);
    for name in names {
        let intact = fs::read(shell.path(name)).unwrap();
        for copy in 0..COPIES {
            let mut bytes = intact.clone();
            // Lengths and offsets gather at both ends.
            let near = random.below(intact.len().min(1024));
            let at = [random.below(intact.len()), near, intact.len() - 1 - near][copy % 3];
            bytes[at] ^= 1 << random.below(8);
            shell.write(&format!("flipped-{copy}"), bytes);
        }
        let each = format!("{stage} $file > result; echo $file $?");
        let ran = shell.run(&format!("{CAPPED} for file in flipped-*; do {each}; done"));
        let is_orderly = |line: &&str| line.ends_with(" 0") || line.ends_with(" 1");
        assert_eq!(ran.stdout.lines().filter(is_orderly).count(), COPIES, "{name}: {ran:?}");
        assert_no_breakdown(&ran.stderr);
    }
}

#[test]
fn a_flipped_bit_in_parquet_or_in_arrow_without_checksums_takes_no_stage_down() {
    let shell = Shell::new();
    shell.run("cp $F/stored/v1/samples.* .; pfilter '' samples.jsonl | cat > piped");
    survives_flips(&shell, &["samples.arrow", "samples.parquet", "piped"], "pfilter ''");
}

#[test]
fn a_flipped_bit_in_perf_data_takes_no_stage_down() {
    let Some(shell) = with_recordings() else { return skip(PERF) };
    survives_flips(&shell, &["file", "piped", "packed"], "pimport");
}
