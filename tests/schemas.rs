//! `schemas/` and the manual say what the code does.

use std::collections::BTreeSet;
use std::fs;

use perfpipe_table::columns::{self, Column};
use serde_json::Value;

use crate::support::*;

fn described(table: &str) -> Vec<(String, String)> {
    let json = fs::read_to_string(repository().join(format!("schemas/{table}.json"))).unwrap();
    let schema: Value = serde_json::from_str(&json).unwrap();
    let columns = schema["columns"].as_array().unwrap().iter();
    let columns = columns.inspect(|column| assert!(column["meaning"].is_string(), "{column}"));
    columns.map(|column| (text(&column["column"]), text(&column["type"]))).collect()
}

fn known<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Vec<(String, String)> {
    columns.into_iter().map(|it| (it.name.to_owned(), it.kind.type_name().to_owned())).collect()
}

#[test]
fn the_schemas_have_the_columns_and_types_of_the_code() {
    assert_eq!(described("frame"), known(columns::FRAME_COLUMNS));
    assert_eq!(
        described("samples"),
        known(
            [columns::SAMPLE_COLUMNS, columns::FRAME_COLUMNS, columns::OPTIONAL_COLUMNS]
                .concat()
                .iter()
        )
    );
    let all: BTreeSet<_> =
        ["samples", "report", "annotation", "diff"].into_iter().flat_map(described).collect();
    assert_eq!(all, known(columns::all()).into_iter().collect());
}

#[test]
fn a_recording_has_the_columns_of_its_schema() {
    need!(can_sample(), SAMPLING);
    let rows = Shell::with_split("").rows("psample -g -- ./split 3 | psym");
    let names = |row: &Value| row.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    let usual = described("samples").into_iter().map(|it| it.0);
    let usual = usual.filter(|name| columns::OPTIONAL_COLUMNS.iter().all(|it| it.name != name));
    assert_eq!(names(&rows[0]), usual.collect());
    assert_eq!(
        names(&rows[0]["stack"][0]),
        described("frame").into_iter().map(|it| it.0).collect()
    );
}

#[test]
fn a_name_that_was_added_later_may_still_be_a_users() {
    let shell = Shell::new();
    shell.write("in.csv", "syscall,User_Sym,user_dso,period\n10,1,2,5\n9,3,4,5\n");
    let rows = shell.rows("pfilter 'syscall > 9' in.csv | pagg -k syscall,User_Sym,user_dso");
    let cells = ["syscall", "User_Sym", "user_dso"].map(|name| rows[0][name].as_i64());
    assert_eq!((rows.len(), cells), (1, [Some(10), Some(1), Some(2)]), "{rows:?}");
    shell.run("psample --dry-run --tag syscall=read --tag user_sym=a -- true");
}

#[test]
fn the_manual_has_every_column_and_flag() {
    let page = |name| fs::read_to_string(repository().join("docs").join(name)).unwrap();
    for column in columns::all() {
        assert!(page("columns.md").contains(&format!("`{}`", column.name)), "{}", column.name);
    }
    for stage in COMMANDS {
        let help = Shell::new().out(&format!("{stage} -h"));
        let lines = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        for flag in lines.filter_map(|line| line.split([' ', ',']).find(|it| it.starts_with("--")))
        {
            assert!(page("commands.md").contains(flag), "{stage} {flag}");
        }
    }
}
