//! The cache keeps a profile's objects, within its limit and its folder.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use perfpipe_binary::{Cache, Finder, ObjectId, Search, Stores};

use crate::support::*;

pub fn cached_finder(bench: &Bench) -> Finder {
    Finder::with_stores(
        Search::default(),
        Stores { cache: Some(bench.path("cache")), ..Stores::default() },
    )
}

fn store(bench: &Bench, limit: u64, name: &str) {
    let cache = Cache::at(&bench.path("cache"), limit).unwrap();
    cache.store(&bench.id(name), &File::open(bench.path(name)).unwrap()).unwrap();
}

fn entries(bench: &Bench) -> usize {
    fs::read_dir(bench.path("cache")).unwrap().count()
}

#[test]
fn outlives_rewriting_and_deleting() {
    require!("gcc");
    for flags in ["", "-Wl,--build-id=none"] {
        let bench = Bench::with_hot(flags);
        let mut sample = bench.sample();
        store(&bench, u64::MAX, "hot");
        bench.sh("echo overwritten in place > hot");
        assert_fully_named(&cached_finder(&bench), &sample);
        bench.sh("rm hot");
        sample.0.path.push_str(" (deleted)");
        assert_fully_named(&cached_finder(&bench), &sample);
        assert_eq!(bench.path("cache").metadata().unwrap().mode() & 0o777, 0o700);
    }
}

#[test]
fn a_stripped_copy_hides_nothing() {
    require!("gcc");
    let bench = Bench::with_hot("");
    let sample = bench.sample();
    bench.sh("strip hot -o stripped");
    store(&bench, u64::MAX, "stripped");
    assert_fully_named(&cached_finder(&bench), &sample);
    store(&bench, u64::MAX, "hot");
    store(&bench, u64::MAX, "stripped");
    bench.sh("rm hot");
    assert_fully_named(&cached_finder(&bench), &sample);
}

#[test]
fn refuses_another_file_and_a_key_that_is_a_path() {
    require!("gcc");
    let bench = Bench::with_hot("");
    let (cache, file) = (
        Cache::at(&bench.path("cache"), u64::MAX).unwrap(),
        File::open(bench.path("hot")).unwrap(),
    );
    for build_id in ["0123456789abcdef", "../escaped", ""] {
        assert!(
            cache
                .store(&ObjectId { build_id: Some(build_id.into()), ..bench.id("hot") }, &file)
                .is_err()
        );
    }
    assert_eq!(entries(&bench), 0);
    assert!(!bench.path("escaped.elf").exists());
}

#[test]
fn the_least_recently_used_goes_first() {
    require!("gcc");
    let bench = Bench::new();
    bench.sh("for name in a b c; do gcc hot.c -Wl,--build-id=0x${name}0000000 -o $name; done");
    let ids = ["a", "b", "c"].map(|name| bench.id(name));
    let limit = bench.path("a").metadata().unwrap().len() * 5 / 2;
    store(&bench, limit, "a");
    store(&bench, limit, "b");
    assert!(cached_finder(&bench).names(&ids[0], SYMBOLS).is_ok());
    store(&bench, limit, "c");
    bench.sh("rm a b c");
    assert_eq!(
        ids.map(|id| cached_finder(&bench).names(&id, SYMBOLS).is_ok()),
        [true, false, true]
    );
}

#[test]
fn runs_can_share_it() {
    require!("gcc");
    let bench = Bench::with_hot("-static");
    let sample = bench.sample();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                store(&bench, u64::MAX, "hot");
                assert_fully_named(&cached_finder(&bench), &sample);
            });
        }
    });
    assert_eq!(entries(&bench), 1);
}
