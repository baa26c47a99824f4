//! Tells source files apart by their paths, and names each by as little of its path as it takes:
//! `main.c`, but `parser/mod.rs` beside `network/mod.rs`.

use foldhash::HashMap;

/// The path, and then ever shorter ends of it down to the base name.
pub(crate) fn suffixes(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    [path].into_iter().chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]))
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Without `.` and `..`. Each folder that includes a header has a spelling of its own for it.
fn normalized(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for (place, part) in path.split('/').enumerate() {
        match (part, parts.last()) {
            (".", _) => {}
            ("", _) if place > 0 => {}
            ("..", Some(last)) if !["", ".."].contains(last) => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() { path.to_owned() } else { parts.join("/") }
}

struct SourceFile {
    /// What stands for it until it is named. It ends in the base name.
    key: String,
    path: Option<String>,
    /// The name that an earlier stage gave it, or that has been written out already.
    name: Option<String>,
}

/// The files by their base names.
#[derive(Default)]
pub(super) struct SourceFiles(HashMap<String, Vec<SourceFile>>);

impl SourceFiles {
    /// The key of the file at this path.
    pub fn of_path(&mut self, path: &str) -> &str {
        let path = normalized(path);
        let files = self.0.entry(base_name(&path).to_owned()).or_default();
        let is_named_so = |it: &SourceFile| {
            it.path.is_none() && suffixes(&path).any(|end| Some(end) == it.name.as_deref())
        };
        let known = files.iter().position(|it| it.path.as_ref() == Some(&path));
        let place = known.or_else(|| files.iter().position(is_named_so)).unwrap_or_else(|| {
            files.push(SourceFile { key: path.clone(), path: None, name: None });
            files.len() - 1
        });
        files[place].path = Some(path);
        &files[place].key
    }

    /// The key of the file that an earlier stage called so.
    pub fn of_name(&mut self, name: &str) -> &str {
        let files = self.0.entry(base_name(name).to_owned()).or_default();
        let known = files.iter().position(|it| it.key == name || it.name.as_deref() == Some(name));
        let fitting: Vec<usize> = (0..files.len()).filter(|&it| files[it].ends_in(name)).collect();
        let place = match (known, &fitting[..]) {
            (Some(place), _) | (None, &[place]) => place,
            _ => {
                files.push(SourceFile { key: name.into(), path: None, name: Some(name.into()) });
                files.len() - 1
            }
        };
        &files[place].key
    }

    /// The shortest end of the file's path that no other file has.
    pub fn name<'a>(&'a self, key: &'a str) -> &'a str {
        let files = self.0.get(base_name(key)).map_or(&[][..], Vec::as_slice);
        let Some(file) = files.iter().find(|it| it.key == key) else { return key };
        let is_taken = |end: &str| {
            let mut others = files.iter().filter(|it| it.key != key);
            others.any(|it| it.ends_in(end) || it.name.as_deref() == Some(end))
        };
        file.name.as_deref().or_else(|| suffixes(key).rev().find(|it| !is_taken(it))).unwrap_or(key)
    }

    /// Keeps the names as they are now, whatever files come later.
    pub fn fix_names(&mut self) {
        let unnamed = self.0.values().flatten().filter(|file| file.name.is_none());
        let names: HashMap<String, String> =
            unnamed.map(|file| (file.key.clone(), self.name(&file.key).to_owned())).collect();
        for file in self.0.values_mut().flatten().filter(|file| file.name.is_none()) {
            file.name = names.get(&file.key).cloned();
        }
    }
}

impl SourceFile {
    fn ends_in(&self, end: &str) -> bool {
        self.path.as_deref().is_some_and(|path| suffixes(path).any(|it| it == end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(files: &mut SourceFiles, paths: &[&str]) -> Vec<String> {
        let keys: Vec<String> = paths.iter().map(|it| files.of_path(it).to_owned()).collect();
        keys.iter().map(|key| files.name(key).to_owned()).collect()
    }

    #[test]
    fn only_namesakes_get_folders() {
        let paths = ["/p/main.rs", "/p/a/src/lib.rs", "/p/b/src/lib.rs", "/p/c/lib.rs"];
        let expected = ["main.rs", "a/src/lib.rs", "b/src/lib.rs", "c/lib.rs"];
        assert_eq!(names(&mut SourceFiles::default(), &paths), expected);
        assert_eq!(names(&mut SourceFiles::default(), &["./io/../x/a.S", "x//./a.S"]), ["a.S"; 2]);
    }

    #[test]
    fn a_name_that_was_given_out_stays_with_its_file() {
        let mut files = SourceFiles::default();
        files.of_path("/a/mod.rs");
        files.fix_names();
        assert_eq!(names(&mut files, &["/b/mod.rs", "/a/mod.rs"]), ["b/mod.rs", "mod.rs"]);
        assert_eq!(files.of_name("b/mod.rs"), "/b/mod.rs");
    }
}
