//! Finds the package that owns a file.
//!
//! It reads the databases itself. `dpkg -S` takes a good part of a second, and `record` must start
//! no other program.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Package {
    pub name: String,
    /// The source package that it was built from.
    pub source: String,
}

fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|it| it.to_str()).unwrap_or_default()
}

/// A folder's entries that have this ending. Those that are named most like the file or one of its
/// folders come first, which mostly saves reading the thousands of others.
fn likeliest_first(folder: &Path, ending: &str, file: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|it| it.file_name().into_string().ok());
    let (mut names, file) =
        (Vec::from_iter(names.filter(|it| it.ends_with(ending))), file.to_lowercase());
    let common = |a: &str, b: &str| {
        let [a, b] = [a, b].map(|it| it.trim_start_matches("lib").bytes());
        a.zip(b).take_while(|(a, b)| a == b).count()
    };
    names.sort_by_cached_key(|name| Reverse(file.split('/').map(|it| common(name, it)).max()));
    names.iter().map(|name| folder.join(name)).collect()
}

/// The value of the first line that starts with `key`.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key))
}

pub fn dpkg_owner(root: &Path, file: &str) -> Option<Package> {
    // A package may predate the merging of /lib into /usr/lib.
    let lines = [file, file.strip_prefix("/usr").unwrap_or(file)].map(|it| format!("\n{it}\n"));
    let has_file =
        |list: &PathBuf| read(list).is_some_and(|text| lines.iter().any(|it| text.contains(it)));
    let lists = likeliest_first(&root.join("var/lib/dpkg/info"), ".list", file);
    let list = lists.into_iter().find(has_file)?;
    let name = list.file_stem()?.to_str()?.split(':').next()?;
    let status = read(&root.join("var/lib/dpkg/status"))?;
    let record = status.split("\n\n").find(|it| field(it, "Package: ") == Some(name))?;
    let source = field(record, "Source: ").and_then(|it| it.split(' ').next()).unwrap_or(name);
    Some(Package { name: name.to_owned(), source: source.to_owned() })
}

/// Whether apt knows the separate archive that has the `-dbgsym` packages.
pub fn apt_has_debug_archive(root: &Path) -> bool {
    let mut lists = fs::read_dir(root.join("var/lib/apt/lists")).into_iter().flatten().flatten();
    lists.any(|list| {
        let name = list.file_name().to_string_lossy().into_owned();
        name.contains("_Packages") && (name.contains("-debug_") || name.starts_with("ddebs."))
    })
}

pub fn pacman_owner(root: &Path, file: &str) -> Option<Package> {
    let line = format!("\n{}\n", file.strip_prefix('/')?);
    let has_file = |it: &PathBuf| read(&it.join("files")).is_some_and(|text| text.contains(&line));
    let folder =
        likeliest_first(&root.join("var/lib/pacman/local"), "", file).into_iter().find(has_file)?;
    // The folder is NAME-VERSION-RELEASE.
    let name = file_name(&folder).rsplitn(3, '-').last()?;
    Some(Package { name: name.to_owned(), source: name.to_owned() })
}

pub fn apk_owner(root: &Path, file: &str) -> Option<Package> {
    let (folder, name) = file.strip_prefix('/')?.rsplit_once('/')?;
    // Each folder's line is followed by those of its files.
    let has_file = |record: &&str| {
        let mut folders = record.split("\nF:").filter(|it| it.lines().next() == Some(folder));
        folders.any(|it| it.lines().any(|line| line.strip_prefix("R:") == Some(name)))
    };
    let installed = read(&root.join("lib/apk/db/installed"))?;
    let record = installed.split("\n\n").find(has_file)?;
    let name = field(record, "P:")?;
    Some(Package { name: name.to_owned(), source: field(record, "o:").unwrap_or(name).to_owned() })
}
