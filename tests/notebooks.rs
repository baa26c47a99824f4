//! Our tables in Python libraries, and theirs in our stages.

use serde_json::{Value, json};

use crate::support::*;

const LIBRARIES: &str = "python3 -c 'import duckdb, pandas, polars, pyarrow'";
const PACKAGES: &str = "the Python packages of scripts/requirements.txt";

/// Rows that a short recording may lack: a kernel address, an unknown name, an empty stack, a
/// sample without one, and a loss.
pub fn awkward_rows(event: &Value, host: &str) -> String {
    let kernel = json!({"mode": "kernel", "dso": "[kernel.kallsyms]", "sym": "k", "func": "k"});
    let rows = [
        json!({"count": 1, "period": 7, "ip": "0xffffffff81234567", "dso": "[kernel.kallsyms]",
            "mode": "kernel", "sym": "k", "func": "k", "stack": [kernel, {"dso": "stripped"}]}),
        json!({"count": 2, "period": 5, "ip": "0x10", "dso": "stripped", "stack": []}),
        json!({"count": 1, "period": 3, "ip": "0x20", "sym": "bare", "func": "bare"}),
        json!({"count": 0, "period": 0, "lost": 9}),
    ];
    let line = |mut row: Value| {
        (row["event"], row["host"]) = (event.clone(), host.into());
        format!("{row}\n")
    };
    rows.map(line).concat()
}

/// With a recording and the awkward rows in `ours.arrow`, `.arrows`, `.parquet` and `.jsonl`.
fn with_profile() -> Shell {
    let shell = Shell::with_split("");
    shell.run("psample --tag host=a:1 --call-graph dwarf -- ./split 10 | psym -o real.arrow");
    let event = &shell.rows("pagg -k '' real.arrow")[0]["event"];
    shell.write("awkward", awkward_rows(event, "b/2"));
    shell.run(
        "for to in arrow arrows parquet jsonl; do pfilter '' real.arrow awkward -o ours.$to; done",
    );
    shell
}

#[test]
fn each_library_reads_our_tables_and_we_read_what_it_writes_back() {
    need!(can_sample(), SAMPLING);
    need!(works(LIBRARIES), PACKAGES);
    let shell = with_profile();
    shell.try_run("head -c -8 ours.arrows | psym > cut.arrow");
    let seen = &parse(&shell.out("python3 $F/libraries.py"))[0];
    let checks = seen.as_object().unwrap();
    assert!(checks.len() == 12 && checks.values().all(|held| held == true), "{seen:#}");

    let views = |file: &str| {
        let lines = [
            "pagg -k host,sym,ip --children --to csv",
            "pfold -k host",
            "prender --percent-limit 0",
        ];
        lines.map(|line| shell.out(&format!("{line} {file}")))
    };
    let expected = views("ours.arrow");
    assert!(expected[0].contains("0xffffffff81234567") && expected[1].contains("main;"));
    let files = shell.out("ls -d back/*");
    assert_eq!(files.lines().count(), 15);
    files.lines().for_each(|file| assert_eq!(views(file), expected, "{file}"));

    let report = body(&shell.out("pagg -k sym ours.arrow | prender"));
    for sums in ["pandas-sums.parquet", "pandas-indexed.parquet"] {
        assert_eq!(body(&shell.out(&format!("prender {sums}"))), report, "{sums}");
    }
    shell.refuses("pagg -k ip rounded.parquet", 1, "dtype_backend");
    shell.refuses("pagg brotli.parquet", 1, "Brotli");
}

#[test]
fn pyarrow_and_polars_are_stages_of_a_pipeline() {
    need!(can_sample(), SAMPLING);
    need!(works(LIBRARIES), PACKAGES);
    let shell = with_profile();
    let expected = shell.out("pfilter 'period > 5' ours.arrow | pfold");
    assert!(expected.contains("main;") && !expected.contains("bare"));
    for stage in [
        "import pyarrow as pa, pyarrow.compute as pc
batches = pa.ipc.open_stream(sys.stdin.buffer)
with pa.ipc.new_stream(sys.stdout.buffer, batches.schema) as out:
    for batch in batches: out.write(batch.filter(pc.greater(batch[\"period\"], 5)))",
        "import polars as pl
table = pl.read_ipc_stream(sys.stdin.buffer.read())
table.filter(pl.col(\"period\") > 5).write_ipc_stream(sys.stdout.buffer)",
    ] {
        let line = format!("pfilter '' ours.arrow | python3 -c 'import sys\n{stage}' | pfold");
        assert_eq!(shell.out(&line), expected, "{stage}");
    }
}

/// Several row groups and pages, indexes of one, two and three bytes, and a user's own field.
#[test]
fn a_large_table_of_stacks_comes_back_from_parquet_in_order() {
    need!(works(LIBRARIES), PACKAGES);
    let shell = Shell::new();
    shell.run(
        "python3 -c 'import duckdb; duckdb.sql(\"\"\"COPY (
            SELECT i AS time, CASE WHEN i % 11 > 0 THEN [
                struct_pack(func := chr(102) || (i * 7 + d) % 70000, line := nullif(d, 2)::INT,
                    inlined := d % 3 = 0, heat := d / 2) FOR d IN range(i % 9)] END AS stack
            FROM range(600000) AS numbers(i)) TO \"theirs.parquet\" \"\"\")'",
    );
    shell.run("pfilter '' theirs.parquet -o ours.parquet");
    let compared = shell.out(
        "python3 -c 'import polars as pl, pyarrow.parquet as pq
ours, theirs = pq.ParquetFile(\"ours.parquet\"), pl.read_parquet(\"theirs.parquet\")
print(ours.num_row_groups > 2, pl.from_arrow(ours.read()).drop(\"func\").equals(theirs),
    pl.read_parquet(\"ours.parquet\").drop(\"func\").equals(theirs))'",
    );
    assert_eq!(compared, "True True True\n");
    shell.run("pfilter '' ours.parquet --to parquet | cmp - ours.parquet");
}

#[test]
fn what_notebooks_hand_back_is_read() {
    need!(works(LIBRARIES), PACKAGES);
    let shell = Shell::new();
    // pyarrow's threads can abort an interpreter that shuts down just after it has written a dataset.
    shell.run(
        "python3 -c 'import decimal, os, pandas as pd, polars as pl
rows = pd.DataFrame(dict(stack=[[\"f\", \"main\"], [\"main\"]], period=[3, 1], hour=[9, 10]))
rows.to_csv(\"in.csv\"); rows.to_feather(\"in.feather\")
rows.to_json(\"in.jsonl\", orient=\"records\", lines=True)
rows.assign(period=[decimal.Decimal(\"3.000\"), decimal.Decimal(1)]).to_parquet(\"in\", partition_cols=[\"hour\"])
pl.DataFrame(dict(sym=[\"f\"], left=pl.Series([1], dtype=pl.Int128))).write_ipc_stream(\"wide\")
os._exit(0)'",
    );
    for file in ["in.csv", "in.feather", "in.jsonl", "in"] {
        assert_eq!(shell.out(&format!("pfold {file}")), "main 1\nmain;f 3\n", "{file}");
        assert_eq!(shell.cells(&format!("pagg -k sym {file}"), "sym,period"), ["f 3", "main 1"]);
        assert_eq!(shell.cells(&format!("pfilter 'hour > 9' {file}"), "sym"), ["main"], "{file}");
    }
    shell.refuses("pfilter '' wide", 1, "`left` has 128-bit integers");
}

#[test]
fn stacks_that_are_all_empty_can_be_parquet() {
    let shell = Shell::with_rows(&[json!({"sym": "a", "stack": []})]);
    assert_eq!(shell.out("pfilter '' in --to parquet | pfold"), "a 1\n");
}

#[test]
fn the_notebook_runs_and_agrees_with_pagg() {
    let notebook = repository().join("scripts/explore.ipynb");
    let stored: Value = serde_json::from_slice(&std::fs::read(&notebook).unwrap()).unwrap();
    let mut cells = stored["cells"].as_array().unwrap().iter();
    assert!(cells.all(|cell| cell["outputs"].as_array().is_none_or(Vec::is_empty)));
    need!(can_sample(), SAMPLING);
    need!(works("python3 -c 'import ipykernel, matplotlib, nbclient, pandas'"), PACKAGES);

    let shell = Shell::new();
    let facts = r#"dict(
        kept=str(__import__("shutil").copy(here / "run.parquet", ".")), function=function,
        total=float(functions.sum()), over_time=float(over_time.sum().sum()),
        threads=len(threads), caller=float(callers.max()), loop=float(loops.max()))"#;
    let notebook = notebook.display();
    let line = format!("HOME=$PWD python3 $F/run_notebook.py '{notebook}' '{facts}'");
    let [figures, facts] = &parse(&shell.out(&line))[..] else { panic!("expected two lines") };
    assert_eq!(figures, 5);
    assert!(facts["threads"].as_i64().unwrap() > 1, "{facts}");

    let heaviest = |line: &str, is_it: &dyn Fn(&Value) -> bool| {
        shell.rows(line).into_iter().find(is_it).unwrap()["overhead"].as_f64().unwrap()
    };
    let caller = heaviest("pagg -k sym,caller run.parquet", &|it| it["sym"] == facts["function"]);
    let loops = "pannotate run.parquet | pagg -k dso,sym,loop";
    let hottest_loop = heaviest(loops, &|row| !row["loop"].is_null());
    for (fact, expected) in
        [("total", 100.0), ("over_time", 100.0), ("caller", caller), ("loop", hottest_loop)]
    {
        assert!((facts[fact].as_f64().unwrap() - expected).abs() < 1e-6, "{fact}: {facts}");
    }
}
