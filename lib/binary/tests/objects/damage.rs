//! Damaged files give less, and never a panic or a hang.

use std::fs;

use perfpipe_binary::{Miss, ObjectId, Search};

use crate::support::*;

#[test]
fn damaged_dwarf_falls_back_to_the_symbol_table() {
    require!("gcc");
    for section in ["info", "abbrev", "line", "aranges", "str"] {
        let folder = Folder::with_hot("");
        fs::write(folder.path("noise"), [0xab; 500]).unwrap();
        folder.sh(&format!("objcopy --update-section .debug_{section}=noise hot"));
        assert_eq!(
            symbol_name(&folder.names("hot", FULL).lookup(folder.sample().1)),
            Some("hot"),
            "{section}"
        );
    }
}

#[test]
fn random_damage() {
    require!("gcc");
    for flags in ["", "-gz"] {
        let folder = Folder::with_hot(&format!("-Wl,-z,noseparate-code {flags}"));
        let (original, offset) = (fs::read(folder.path("hot")).unwrap(), folder.sample().1);
        let id = ObjectId { build_id: None, file_id: None, ..folder.id("hot") };
        let (finder, mut random, mut named) = (finder(Search::default()), pseudo_random(1), 0);
        for round in 0..1000 {
            let mut bytes = original.clone();
            for _ in 0..20 {
                bytes[random() as usize % original.len()] = [0, 0xff, random() as u8][round % 3];
            }
            if round % 10 == 0 {
                bytes.truncate(random() as usize % original.len());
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
    let folder = Folder::new();
    folder.sh("mkfifo fifo; mkdir folder; touch empty");
    for name in ["fifo", "folder", "empty", "hot.c"] {
        let id = ObjectId {
            path: folder.path(name).to_str().unwrap().into(),
            build_id: None,
            file_id: None,
        };
        assert!(
            matches!(finder(Search::default()).names(&id, FULL), Err(Miss::Unreadable(_))),
            "{name}"
        );
    }
}
