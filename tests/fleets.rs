//! Rotated recordings, and many hosts summed by Spark.

use perfpipe_table::columns::*;
use serde_json::{Value, json};

use crate::notebooks::awkward_rows;
use crate::support::*;

fn files(shell: &Shell, folder: &str) -> Vec<String> {
    shell.out(&format!("LC_ALL=C ls -A {folder}")).lines().map(str::to_owned).collect()
}

#[test]
fn rotation_neither_loses_nor_doubles_a_sample() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    shell.build("cc -O1 -o pages $F/pages.c");
    for format in ["arrow", "parquet"] {
        let flags = format!("--rotate 0.2 --to {format} --tag host=web1 -o {format}");
        let ran = shell.run(&format!("psample -e page-faults:u -c 1 -g {flags} -- ./pages"));
        let names = files(&shell, format);
        assert!(names.len() >= 4 && names.iter().all(|it| it.ends_with(format)), "{names:?}");

        // The program's `touch` faults exactly 5000 times.
        let report = shell
            .rows(&format!("psym {format} | pagg -k host,sym --distinct time --time-quantum 1"));
        assert_eq!((&report[0]["host"], &report[0]["sym"]), (&"web1".into(), &"touch".into()));
        assert_eq!(
            (&report[0]["count"], &report[0]["distinct_time"]),
            (&5000.into(), &5000.into())
        );
        assert!(ran.stderr.contains(&format!(" {} samples", sum(&report, "count"))), "{ran:?}");

        // A folder is read in the order of its names, which must be that of time.
        let rows = shell.rows(&format!("pfilter --columns time '' {format}"));
        assert!(rows.iter().map(|row| row["time"].as_i64()).is_sorted());
    }
}

#[test]
fn idle_intervals_get_files_and_runs_share_a_folder() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    for format in ["arrow", "parquet", "jsonl", "csv"] {
        let run = format!("psample -e page-faults -c 1 --rotate 100ms --to {format} -o {format}");
        shell.run(&format!("for n in 1 2; do {run} --tag n=$n -- sleep 0.8 & done; wait"));
        assert!(files(&shell, format).len() >= 8, "{format}");
        assert_eq!(shell.rows(&format!("pagg -k n {format}")).len(), 2, "{format}");
    }
}

#[test]
fn finished_files_appear_while_sampling_and_a_signal_finishes_the_last() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    shell.run(
        "psample --rotate 0.2 --to parquet -o out -- ./split 100000 & sampler=$!
         until [ $(ls out/*.parquet | wc -l) -ge 2 ]; do sleep 0.05; done
         pagg -k comm out -o early.arrow; kill -TERM $sampler; wait $sampler",
    );
    assert!(files(&shell, "out").iter().all(|name| name.ends_with(".parquet")));
    let [early, all] = ["early.arrow", "out"].map(|it| shell.rows(&format!("pagg -k comm {it}")));
    assert!((1..=sum(&all, "count")).contains(&sum(&early, "count")));
}

#[test]
fn rotation_says_what_is_wrong_with_its_folder() {
    let shell = Shell::new();
    shell.refuses("psample --rotate 1 -- true", 2, "-o FOLDER");
    shell.refuses("psample --rotate 0 -o out -- true", 2, "from 100ms");
    shell.refuses("touch taken; psample --rotate 1 -o taken -- true", 1, "cannot make the folder");
    need!(can_sample(), SAMPLING);
    let vanishing = "psample -q --rotate 0.1 -o out -- sh -c 'mv out gone; exec sleep 2'";
    shell.refuses(vanishing, 1, "cannot ");
}

/// Local mode on the loopback address, with settings that suit a few thousand rows.
const SPARK: &str = "--master local[2] --driver-java-options -XX:TieredStopAtLevel=1 \
    --conf spark.ui.enabled=false --conf spark.driver.host=127.0.0.1 \
    --conf spark.driver.bindAddress=127.0.0.1 --conf spark.sql.shuffle.partitions=2 \
    --conf spark.sql.adaptive.enabled=false --conf spark.sql.codegen.wholeStage=false \
    --conf spark.sql.codegen.factoryMode=NO_CODEGEN";

/// With two hosts' recordings in `fleet`, which differ in their columns.
fn with_fleet() -> Shell {
    let shell = Shell::with_split("");
    let record = "psample -e cpu-clock --call-graph dwarf";
    shell.run(&format!(
        "mkdir -p fleet/eu && touch fleet/next.parquet.partial
         {record} --tag host=web1 -- ./split 5 | psym -o web1.arrow
         {record} -e page-faults --tag host=web2 --tag k8s.pod=a -- ./split 3 |
             psym -o fleet/eu/web2.parquet"
    ));
    shell.write("awkward", awkward_rows(&shell.rows("pagg -k '' web1.arrow")[0]["event"], "web1"));
    shell.run("pfilter '' web1.arrow awkward -o fleet/web1.parquet");
    shell
}

fn has_spark() -> bool {
    works("java -version && python3 -c 'import pyarrow, pyspark'")
}

/// Made-up values for these columns, in the file of that number.
fn made_up(columns: &[Column], file: usize, row: usize) -> Value {
    let frame = |depth| made_up(FRAME_COLUMNS, file, row + depth);
    let branch = |depth| json!({"from": frame(depth), "to": frame(3), "mispredicted": depth == 1});
    let value = |column: &Column| match (column.name, column.kind) {
        (EVENT, _) => json!("wall"),
        (UNIT, _) => json!((file > 0).then_some("nanoseconds")),
        (STATE, _) => json!(["blocked", "running"][row % 2]),
        (MODE, _) => json!(["kernel", "user", "user"][row % 3]),
        (STACK_FAULT, _) => json!("copy_size"),
        (COUNT, _) => json!(1),
        // A wait lasts for several intervals of `time`.
        (PERIOD, _) => json!(250_000_000),
        // Only all files together show that these names and addresses are ambiguous.
        (FILE, _) => json!(format!("/src/{file}/part{}.c", row % 5)),
        (IP, _) => json!(format!("{:#x}", 0x7000 * (file + 1) + row)),
        (_, Kind::Timestamp) => json!(format!("2026-01-01T00:00:0{}.05Z", 3 - file)),
        (name, Kind::Text) => json!(format!("{name}{}", row % 4)),
        (_, Kind::Address) => json!(format!("{:#x}", 0x130 * (row + 1))),
        (_, Kind::Int32 | Kind::Int64 | Kind::Float) => json!(row % 3),
        (_, Kind::Bool) => json!(row % 4 == 3),
        (_, Kind::Stack) => (0..4).map(frame).collect(),
        (_, Kind::Branches) => (0..2).map(branch).collect(),
    };
    columns.iter().map(|column| (column.name, value(column))).collect()
}

/// Puts every column of samples in the folder `all`. Returns the keys that `pagg` lists for it.
fn with_every_key(shell: &Shell) -> Vec<String> {
    let columns = [SAMPLE_COLUMNS, FRAME_COLUMNS, OPTIONAL_COLUMNS].concat();
    for file in 0..2 {
        let rows = (0..4).map(|row| format!("{}\n", made_up(&columns, file, row)));
        shell.write("rows", rows.collect::<String>());
        shell.run(&format!(
            "mkdir -p all/shard=1{file} && pfilter '' rows -o all/shard=1{file}/rows.parquet"
        ));
    }
    let refusal = shell.try_run("pagg -k no-such-key all").stderr;
    let listed = refusal.split_once("the keys are ").expect(&refusal).1.lines().next().unwrap();
    // The list also has the keys of other kinds of table, such as the `run` of pstat.
    let is_of_samples = |key: &&str| {
        find(key).is_none() || columns.iter().chain(DERIVED_COLUMNS).any(|it| it.name == *key)
    };
    listed.split(", ").filter(is_of_samples).map(str::to_owned).collect()
}

#[test]
fn spark_equals_pagg() {
    need!(can_sample(), SAMPLING);
    need!(has_spark(), "Java and PySpark");
    let shell = with_fleet();
    shell.run(
        r#"part() {
            mkdir -p "$(dirname "tree/$1")"
            printf '%s\n' "event,sym,file,ip,dso_path,dso_offset,time,started,$2" \
                "cycles,f,/$3/mod.rs,0x${3}010,/app,0x10,0,2026-01-01T00:00:0${3}Z,$4" \
                "cycles,g,/x/y.rs,0x${3}020,/app,0x20,0,2026-01-01T00:00:0${3}Z,$4" | pfilter '' -o "tree/$1"
        }
        part 'a/host=web 1/a.parquet' period 1 10
        part region=u%3As/x/host=web2/a.parquet count 2 20
        part z.parquet period,host,unit 3 -5,web3,Bytes
        psample -e cpu-clock -- ./split 1 | psym -o flat.parquet
        python3 -c 'import pyarrow as pa, pyarrow.parquet as pq
pq.write_table(pa.table({"count": [1], "ip": [1e19]}), "rounded.parquet")'"#,
    );
    let keys = with_every_key(&shell);
    // A key of branches changes what a row is, and `started` changes what `time` counts from.
    let is_plain =
        |key: &&str| *key != STARTED && find(key).is_none_or(|it| it.sources != [BRANCHES]);
    let plain = keys.iter().map(String::as_str).filter(is_plain).collect::<Vec<_>>().join(",");
    let queries = [
        &format!("-k {} all", keys.join(",")),
        &format!("-k {plain} --children all"),
        "-k app_sym,time,srcline --time-quantum 50ms viewfs:/all",
        "-k k8s.pod,ip,symbol,srcline,caller,code_page,time --time-quantum 10ms fleet",
        "-k host,dso,sym --children fleet",
        "-k host,sym copy",
        "-k region,host,sym,srcfile,code_page,time tree",
    ];
    let report = shell.rows(&format!("pagg {}", queries[0]));
    for key in DERIVED_COLUMNS.iter().map(|column| column.name) {
        assert!(report.iter().any(|row| !row[key].is_null()), "no made-up row has a {key}");
    }
    let refusals = [
        ("-k smy,hots fleet", "unknown key `smy`"),
        ("-k period fleet", "not a key"),
        ("web1.arrow", "convert it"),
        ("-k sym --children fleet flat.parquet", "without stacks"),
        // Only the worker's pagg sees this file's rows.
        ("-k ip rounded.parquet", "/rounded.parquet: "),
    ];
    let trees = ["-k sym -g --children fleet"];
    let jobs = queries.iter().chain(&trees).chain(refusals.iter().map(|(job, _)| job));
    let jobs = jobs.enumerate().map(|(number, job)| format!("{job} -o report{number}\n"));
    shell.write("jobs", jobs.collect::<String>());
    // Hadoop's viewfs makes a local folder look like a remote one, which only Spark can open.
    let remote = "--conf spark.hadoop.fs.viewfs.mounttable.default.link./all=file://$PWD/all";
    let said = shell.out(&format!(
        "SPARK_LOCAL_IP=127.0.0.1 PYSPARK_SUBMIT_ARGS=\"{SPARK} {remote} pyspark-shell\" \
         PYTHONPATH='{}/scripts' python3 -B $F/spark_jobs.py < jobs",
        repository().display()
    ));
    let said: Vec<&str> = said.lines().collect();
    assert_eq!(said[..8], ["done"; 8]);
    for (index, (_, words)) in refusals.iter().enumerate() {
        assert!(said[8 + index].contains(words), "{said:?}");
    }

    for (number, query) in queries.iter().enumerate() {
        let expected: Vec<Value> = shell.rows(&format!("pagg {}", query.replace("viewfs:/", "")));
        assert!(expected.len() > 5);
        assert_eq!(shell.rows(&format!("pfilter '' report{number}")), expected, "{query}");
    }
    let tree = shell.out("pagg -k sym -g --children fleet | prender");
    assert_eq!(shell.out("prender report7"), tree);
    // `copy` is what Spark wrote back of one file.
    for view in ["pagg -k host,sym,ip,started --children --to csv", "pfold", "prender"] {
        let expected = shell.out(&format!("{view} fleet/web1.parquet"));
        assert_eq!(shell.out(&format!("{view} copy")), expected, "{view}");
    }
}

#[test]
fn spark_submit_folds_stacks_as_pfold_does() {
    need!(can_sample(), SAMPLING);
    need!(has_spark(), "Java and PySpark");
    let shell = with_fleet();
    let job = repository().join("scripts/spark_pagg.py");
    shell.run(&format!(
        "SPARK_LOCAL_IP=127.0.0.1 spark-submit {SPARK} '{}' -k host --folded -o folded fleet",
        job.display()
    ));
    let expected = shell.out("pfold -e cpu-clock -k host --all fleet");
    assert!(expected.contains("web2;") && expected.contains("web1;bare 3"), "{expected}");
    assert_eq!(shell.out("pfold -e cpu-clock -k host --all folded"), expected);
    assert!(shell.out("prender -e cpu-clock --to svg folded").contains("shared_leaf"));
}

#[test]
fn the_manuals_duckdb_query_equals_pagg() {
    need!(can_sample(), SAMPLING);
    need!(works("python3 -c 'import duckdb'"), "DuckDB");
    let shell = with_fleet();
    let manual = std::fs::read_to_string(repository().join("docs/notebooks.md")).unwrap();
    let (_, rest) = manual.split_once("```sql\n").unwrap();
    shell.write("query", rest.split_once("```").unwrap().0);
    shell.run("python3 -c 'import duckdb; duckdb.sql(open(\"query\").read())'");
    let expected = shell.out("pagg -k host,sym --children fleet | prender");
    assert!(expected.contains("shared_leaf"));
    assert_eq!(shell.out("prender report.parquet"), expected);
}
