//! Damaged files give less, and never a panic or a hang.

use std::fs;

use perfpipe_binary::{Miss, ObjectId, Search};

use crate::support::*;

#[test]
fn damaged_dwarf_falls_back_to_the_symbol_table() {
    require!("gcc");
    for section in ["info", "abbrev", "line", "aranges", "str"] {
        let bench = Bench::with_hot("");
        fs::write(bench.path("noise"), [0xab; 500]).unwrap();
        bench.sh(&format!("objcopy --update-section .debug_{section}=noise hot"));
        assert_eq!(
            symbol_name(&bench.names("hot", FULL).lookup(bench.sample().1)),
            Some("hot"),
            "{section}"
        );
    }
}

#[test]
fn random_damage() {
    require!("gcc");
    for flags in ["", "-gz"] {
        let bench = Bench::with_hot(&format!("-Wl,-z,noseparate-code {flags}"));
        let (whole, offset) = (fs::read(bench.path("hot")).unwrap(), bench.sample().1);
        let id = ObjectId { build_id: None, file_id: None, ..bench.id("hot") };
        let (finder, mut random, mut named) = (finder(Search::default()), scattered(1), 0);
        for round in 0..1000 {
            let mut bytes = whole.clone();
            for _ in 0..20 {
                bytes[random() as usize % whole.len()] = [0, 0xff, random() as u8][round % 3];
            }
            if round % 10 == 0 {
                bytes.truncate(random() as usize % whole.len());
            }
            fs::remove_file(&id.path).unwrap();
            fs::write(&id.path, bytes).unwrap();
            if let (Ok(mut names), Ok(tables)) =
                (finder.names(&id, FULL), finder.unwind_tables(&id))
            {
                for offset in (0..4096).step_by(8).chain([u64::MAX]) {
                    assert_eq!(names.lookup(offset).address, tables.address(offset));
                }
                named += usize::from(symbol_name(&names.lookup(offset)) == Some("hot"));
            }
        }
        assert!(named > 500, "only {named} of 1000 lightly damaged files kept the name");
    }
}

#[test]
fn only_regular_elf_files_are_read() {
    let bench = Bench::new();
    bench.sh("mkfifo fifo; mkdir folder; touch empty");
    for name in ["fifo", "folder", "empty", "hot.c"] {
        let id = ObjectId {
            path: bench.path(name).to_str().unwrap().into(),
            build_id: None,
            file_id: None,
        };
        assert!(
            matches!(finder(Search::default()).names(&id, FULL), Err(Miss::Unreadable(_))),
            "{name}"
        );
    }
}
