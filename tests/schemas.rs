//! `schemas/` and the manual say what the code does. Their lists of columns come from the table of
//! columns, and the list of flags from the commands: `PERFPIPE_REGENERATE=1 scripts/test schemas`
//! writes them.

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

/// Replaces the generated block of that name.
fn fill(page: &mut String, name: &str, text: &str) {
    let mark = format!("<!-- generated: {name} -->\n");
    let start = page.find(&mark).expect(name) + mark.len();
    let end = start + page[start..].find("<!-- end -->").unwrap();
    page.replace_range(start..end, &format!("\n{text}\n"));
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
        let rows: String = columns.iter().map(row).collect();
        fill(&mut page, name, &format!("| Column | Type | Meaning |\n|---|---|---|\n{rows}"));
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
fn the_manuals_flags_are_those_of_the_commands() {
    let shell = Shell::new();
    let table = |command: &str| shell.out(&format!("{command} --generate markdown"));
    let filters = COMMANDS.map(table);
    let is_flag = |line: &str| line.starts_with("| `-");
    let is_common = |line: &str| is_flag(line) && filters.iter().all(|it| it.contains(line));
    let joined = |lines: Vec<&str>| lines.join("\n") + "\n";

    let mut page = fs::read_to_string(repository().join("docs/flags.md")).unwrap();
    let common = joined(filters[0].lines().filter(|it| is_common(it)).collect());
    fill(&mut page, "common", &format!("| Argument | Meaning |\n|---|---|\n{common}"));
    for (name, table) in COMMANDS.iter().zip(&filters) {
        fill(&mut page, name, &joined(table.lines().filter(|it| !is_common(it)).collect()));
    }
    for name in SUBCOMMANDS {
        // A flag that means what it does in one of the subcommand's filters is only named.
        let table = table(&format!("perfpipe {name}"));
        let about = table.lines().next().unwrap();
        let (mut own, mut taken) =
            (Vec::from_iter(table.lines().filter(|it| !is_common(it))), String::new());
        for (filter, flags) in COMMANDS.iter().zip(&filters).filter(|it| about.contains(it.0)) {
            let is_taken = |line: &mut &str| {
                is_flag(line) && flags.contains(line.split_once("` |").unwrap().1)
            };
            let names = own.extract_if(.., is_taken).map(|line| line.split(" |").next().unwrap());
            let names = Vec::from_iter(names.map(|it| &it[2..])).join("; ");
            if !names.is_empty() {
                taken += &format!("\nFrom [{filter}](#{filter}): {names}.\n");
            }
        }
        fill(&mut page, &format!("perfpipe {name}"), &(joined(own) + &taken));
    }
    check_or_write("docs/flags.md", &page);
}
