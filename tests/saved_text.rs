//! Tables as Windows, editors, spreadsheets and notebooks save them.

use crate::support::*;

const CLEAN: &str = "sym,count,period\nété,2,1500\nsum,1,500\ntotal,4,2500\n";

fn report(shell: &Shell, text: impl AsRef<[u8]>) -> Vec<String> {
    shell.write("in", text);
    shell.cells("pagg -k sym in", "sym,count,period")
}

#[test]
fn each_gives_the_clean_result() {
    let shell = Shell::new();
    let expected = report(&shell, CLEAN);
    assert_eq!(expected, ["total 4 2500", "été 2 1500", "sum 1 500"]);
    let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    assert_eq!(report(&shell, &marked), expected);
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(
            report(&shell, marked.encode_utf16().flat_map(encode).collect::<Vec<_>>()),
            expected
        );
    }
    for saved in [
        CLEAN.replace("1500", "\"1,500\""),
        format!("{CLEAN}Total,7,4500\n"),
        format!("{CLEAN}\nGrand Total,7,4500\n\n"),
        format!("{CLEAN}Summe,7,4500\n").replace(',', ";"),
        CLEAN.replace("count,period", "count(*),sum(period)").replace("count(*)", "sum(count)"),
    ] {
        assert_eq!(report(&shell, &saved), expected, "{saved}");
    }
}

#[test]
fn a_function_that_is_called_sum_is_data_even_if_it_weighs_as_the_rest() {
    let shell = Shell::new();
    shell.write("stacks", "a 2\nb 3\nsum 5\n");
    for table in
        ["pimport stacks --to csv", "pimport stacks | pagg -k sym --to csv | (sed -u 1q; tac)"]
    {
        assert_eq!(sum(&shell.rows(&format!("{table} | pagg -k sym")), "period"), 10, "{table}");
    }
}

#[test]
fn a_summary_without_weights_gets_no_equal_shares() {
    let shell = Shell::new();
    for column in ["seconds", "share", "Total ms", "time", "cpu"] {
        shell.write("in", format!("sym,{column}\na,90\nb,10\n"));
        for stage in ["pagg -k sym", "prender", "pfold"] {
            shell.refuses(&format!("{stage} in"), 1, column);
        }
    }
    shell.write("in", "sym,time\na,1\nb,2\na,3\n");
    assert_eq!(shell.cells("pagg -k sym in", "sym,count"), ["a 2", "b 1"]);
}

#[test]
fn durations_and_timestamps_are_read_in_their_own_units() {
    need!(works("python3 -c 'import polars'"), "Polars");
    let shell = Shell::new();
    for unit in ["ms", "us", "ns"] {
        shell.run(&format!(
            r#"python3 -c 'import polars as pl, datetime as d
rows = pl.DataFrame({{
    "sym": ["a", "b"], "count": [1, 1],
    "period": pl.Series([d.timedelta(seconds=2)] * 2, dtype=pl.Duration("{unit}")),
    "wait": pl.Series([d.timedelta(seconds=s) for s in (0.5, 2)], dtype=pl.Duration("{unit}")),
    "started": pl.Series([d.datetime(2026, 1, 1, h) for h in (9, 11)], dtype=pl.Datetime("{unit}", "UTC")),
}})
rows.write_parquet("in.parquet"); rows.write_ipc_stream("in.arrow")'"#
        ));
        for file in ["in.parquet", "in.arrow"] {
            let late = format!("pfilter 'started > \"2026-01-01T12:00:00+02:00\"' {file}");
            assert_eq!(shell.cells(&late, "sym,period"), ["b 2000000000"], "{unit} {file}");
            let long = format!("pfilter '' {file} --to parquet | pfilter 'wait > 1s'");
            assert_eq!(shell.cells(&long, "sym"), ["b"], "{unit} {file}");
        }
    }
}
