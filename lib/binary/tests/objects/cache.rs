//! The cache keeps a profile's objects, within its limit and its folder.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use perfpipe_binary::{Cache, Finder, ObjectId, Search, Stores};

use crate::support::*;

pub fn cached_finder(folder: &Folder) -> Finder {
    Finder::with_stores(
        Search::default(),
        Stores { cache: Some(folder.path("cache")), ..Stores::default() },
    )
}

fn store(folder: &Folder, limit: u64, name: &str) {
    let cache = Cache::at(&folder.path("cache"), limit).unwrap();
    cache.store(&folder.id(name), &File::open(folder.path(name)).unwrap()).unwrap();
}

fn entries(folder: &Folder) -> usize {
    fs::read_dir(folder.path("cache")).unwrap().count()
}

#[test]
fn outlives_rewriting_and_deleting() {
    require!("gcc");
    for flags in ["", "-Wl,--build-id=none"] {
        let folder = Folder::with_hot(flags);
        let mut sample = folder.sample();
        store(&folder, u64::MAX, "hot");
        folder.sh("echo overwritten in place > hot");
        assert_fully_named(&cached_finder(&folder), &sample);
        folder.sh("rm hot");
        sample.0.path.push_str(" (deleted)");
        assert_fully_named(&cached_finder(&folder), &sample);
        assert_eq!(folder.path("cache").metadata().unwrap().mode() & 0o777, 0o700);
    }
}

#[test]
fn a_stripped_copy_hides_nothing() {
    require!("gcc");
    let folder = Folder::with_hot("");
    let sample = folder.sample();
    folder.sh("strip hot -o stripped");
    store(&folder, u64::MAX, "stripped");
    assert_fully_named(&cached_finder(&folder), &sample);
    store(&folder, u64::MAX, "hot");
    store(&folder, u64::MAX, "stripped");
    folder.sh("rm hot");
    assert_fully_named(&cached_finder(&folder), &sample);
}

#[test]
fn refuses_another_file_and_a_key_that_is_a_path() {
    require!("gcc");
    let folder = Folder::with_hot("");
    let (cache, file) = (
        Cache::at(&folder.path("cache"), u64::MAX).unwrap(),
        File::open(folder.path("hot")).unwrap(),
    );
    for build_id in ["0123456789abcdef", "../escaped", ""] {
        assert!(
            cache
                .store(&ObjectId { build_id: Some(build_id.into()), ..folder.id("hot") }, &file)
                .is_err()
        );
    }
    assert_eq!(entries(&folder), 0);
    assert!(!folder.path("escaped.elf").exists());
}

#[test]
fn the_least_recently_used_goes_first() {
    require!("gcc");
    let folder = Folder::new();
    folder.sh("for name in a b c; do gcc hot.c -Wl,--build-id=0x${name}0000000 -o $name; done");
    let ids = ["a", "b", "c"].map(|name| folder.id(name));
    let limit = folder.path("a").metadata().unwrap().len() * 5 / 2;
    store(&folder, limit, "a");
    store(&folder, limit, "b");
    assert!(cached_finder(&folder).names(&ids[0], SYMBOLS).is_ok());
    store(&folder, limit, "c");
    folder.sh("rm a b c");
    assert_eq!(
        ids.map(|id| cached_finder(&folder).names(&id, SYMBOLS).is_ok()),
        [true, false, true]
    );
}

#[test]
fn runs_can_share_it() {
    require!("gcc");
    let folder = Folder::with_hot("-static");
    let sample = folder.sample();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                store(&folder, u64::MAX, "hot");
                assert_fully_named(&cached_finder(&folder), &sample);
            });
        }
    });
    assert_eq!(entries(&folder), 1);
}
