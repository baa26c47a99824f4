//! PLT stubs, as each linker lays them out.

use crate::support::*;

/// Compares every `<name@plt>` that a disassembler shows, and returns our names for them all.
pub fn stubs(folder: &Folder, objdump: &str, file: &str) -> Vec<String> {
    let (mut names, segments) = (folder.names(file, FULL), folder.segments(file));
    let listing = folder.sh(&format!("{objdump} -d {file}"));
    let labels = listing.lines().filter_map(|line| line.strip_suffix("@plt>:")?.split_once(" <"));
    let check = |(address, expected): (&str, &str)| {
        let symbol = names.lookup(segments.offset(hex(address)) + 4).symbol.unwrap();
        // objdump does not know the names of IFUNCs.
        if !expected.starts_with("*ABS*") {
            assert_eq!((&*symbol.name, symbol.offset), (&*format!("{expected}@plt"), 4));
        }
        symbol.name.to_string()
    };
    labels.map(check).collect()
}

/// Our names for all the bytes of a section.
fn names_in(folder: &Folder, file: &str, section: &str) -> Vec<String> {
    let headers = folder.sh(&format!("objdump -h {file}"));
    let fields = headers
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()))
        .find(|fields| fields.get(1) == Some(&section))
        .unwrap();
    let (size, offset, mut names) = (hex(fields[2]), hex(fields[5]), folder.names(file, SYMBOLS));
    let mut found: Vec<_> = (offset..offset + size)
        .filter_map(|offset| Some(names.lookup(offset).symbol?.name.to_string()))
        .collect();
    found.dedup();
    found
}

#[test]
fn plt_stubs_agree_with_objdump() {
    require!("gcc");
    for flags in [
        "",
        "-Wl,-z,now",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fcf-protection -Wl,-z,ibtplt",
        "-m32",
        "-m32 -fno-pie -no-pie",
    ] {
        let Ok(folder) = Folder::try_with_hot(flags) else {
            crate::support::skip(&format!("`gcc {flags}`"));
            continue;
        };
        assert!(stubs(&folder, "objdump", "hot").contains(&"strlen@plt".to_owned()), "{flags}");
        assert!(names_in(&folder, "hot", ".plt").contains(&"strlen@plt".to_owned()), "{flags}");
    }
}

#[test]
fn plt_stubs_of_mold() {
    require!("gcc", "mold");
    assert!(
        names_in(&Folder::with_hot("-fuse-ld=mold"), "hot", ".plt")
            .contains(&"strlen@plt".to_owned())
    );
}

#[test]
fn ifunc_stubs_have_the_function_s_name() {
    require!("gcc");
    assert!(
        names_in(&Folder::with_hot("-static"), "hot", ".plt").contains(&"strlen@plt".to_owned())
    );
}
