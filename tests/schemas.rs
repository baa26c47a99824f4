//! `schemas/` and the manual say what the code does. Their lists of columns come from the table of
//! columns: `PERFPIPE_REGENERATE=1 scripts/test schemas` writes them.

use std::collections::BTreeSet;
use std::fs;

use perfpipe_table::columns::{self, Column, TableKind};
use serde_json::{Value, json};

use crate::support::*;

fn check_or_write(path: &str, expected: &str) {
    let path = repository().join(path);
    if std::env::var_os("PERFPIPE_REGENERATE").is_some() {
        fs::write(&path, expected).unwrap();
    }
    let is_current = fs::read_to_string(&path).unwrap() == expected;
    assert!(is_current, "run `PERFPIPE_REGENERATE=1 scripts/test schemas` for {}", path.display());
}

fn columns_of(table: TableKind) -> Vec<&'static Column> {
    let groups = columns::GROUPS.into_iter().filter(|it| it.0[0].name != columns::RUN);
    let all = groups.flat_map(|(columns, own)| columns.iter().map(move |column| (column, own)));
    all.filter(|(it, own)| *own == table || it.also_in.contains(&table)).map(|it| it.0).collect()
}

#[test]
fn the_schemas_are_those_of_the_table_of_columns() {
    let tables = [
        (
            "samples",
            "A row per sample or loss. The fields of the leaf frame are columns too. Each --tag adds a string column.",
            columns_of(TableKind::Samples),
        ),
        (
            "frame",
            "An element of a stack. Sources fill the fields up to dso_offset, and psym the rest.",
            columns::FRAME_COLUMNS.iter().collect(),
        ),
        (
            "report",
            "A row per event and key, from pagg. Any column of the input can be a key, and --distinct KEY adds the int64 column distinct_KEY.",
            columns_of(TableKind::Report),
        ),
        (
            "annotation",
            "A row per instruction and event, from pannotate. Functions come heaviest first, each in the order of sym_offset. A .cold part is under its function's sym, and its sym_offset counts on from the part before it.",
            columns_of(TableKind::Listing),
        ),
        (
            "counts",
            "A row per event, run and interval, from pstat. The period is the scaled total, and null if the event was not counted. With -I, the time is the end of the interval.",
            ["event", "count", "period", "unit", "run", "counted_share", "time", "cgroup"]
                .map(|it| columns::find(it).unwrap())
                .to_vec(),
        ),
        (
            "diff",
            "A row per event and key, from pdiff. The keys come first. With --children the weights are inclusive.",
            columns_of(TableKind::Diff),
        ),
    ];
    for (table, description, columns) in tables {
        let line = |it: &&Column| {
            let (name, kind) = (it.name, it.kind.type_name());
            let meaning = json!(it.meaning.replace('`', "") + ".");
            format!(r#"    {{"column": "{name}", "type": "{kind}", "meaning": {meaning}}}"#)
        };
        let lines = columns.iter().map(line).collect::<Vec<_>>().join(",\n");
        let head = format!("  \"table\": \"{table}\",\n  \"description\": {},", json!(description));
        let schema = format!("{{\n{head}\n  \"columns\": [\n{lines}\n  ]\n}}\n");
        serde_json::from_str::<Value>(&schema).unwrap();
        check_or_write(&format!("schemas/{table}.json"), &schema);
    }
}

#[test]
fn the_manuals_lists_are_those_of_the_table_of_columns() {
    let names =
        ["samples", "frames", "optional", "keys", "annotations", "diffs", "reports", "counts"];
    let mut page = fs::read_to_string(repository().join("docs/columns.md")).unwrap();
    for (name, (columns, _)) in names.into_iter().zip(columns::GROUPS) {
        let row = |it: &Column| {
            format!(
                "| `{}` | {} | {} |\n",
                it.name,
                it.kind.type_name().replace('<', "\\<"),
                it.meaning
            )
        };
        let mark = format!("<!-- generated: {name} -->\n");
        let start = page.find(&mark).expect(name) + mark.len();
        let end = start + page[start..].find("<!-- end -->").unwrap();
        let rows: String = columns.iter().map(row).collect();
        page.replace_range(
            start..end,
            &format!("\n| Column | Type | Meaning |\n|---|---|---|\n{rows}\n"),
        );
    }
    check_or_write("docs/columns.md", &page);
}

#[test]
fn a_recording_has_the_columns_of_its_schema() {
    need!(can_sample(), SAMPLING);
    let rows = Shell::with_split("").rows("psample -g -- ./split 3 | psym");
    let names = |row: &Value| row.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    let known =
        |columns: &[Column]| BTreeSet::from_iter(columns.iter().map(|it| it.name.to_owned()));
    assert_eq!(names(&rows[0]), known(&[columns::SAMPLE_COLUMNS, columns::FRAME_COLUMNS].concat()));
    assert_eq!(names(&rows[0]["stack"][0]), known(columns::FRAME_COLUMNS));
}

#[test]
fn the_manual_has_every_flag() {
    let page = |name| fs::read_to_string(repository().join("docs").join(name)).unwrap();
    let subcommands = SUBCOMMANDS.map(|name| format!("perfpipe {name}"));
    for stage in COMMANDS.into_iter().chain(subcommands.iter().map(String::as_str)) {
        let help = Shell::new().out(&format!("{stage} -h"));
        let lines = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        for flag in
            lines.filter_map(|line| line.split([' ', ',', '[']).find(|it| it.starts_with("--")))
        {
            assert!(page("commands.md").contains(flag), "{stage} {flag}");
        }
    }
}
