//! What is no core gets a clear error, and a damaged core never a panic.

use std::os::unix::fs::FileExt;

use ldtrace::cores::{self, Search};
use ldtrace::elf::FileStore;
use ldtrace::symbols::{Storage, Symbolizer};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{NULL_STORE, built_by, crashed, summary};

#[test]
fn each_kind_of_wrong_file_is_named() {
    let scratch = crashed();
    scratch.sh(
        "touch empty; mkfifo fifo; mkdir folder; gzip <threaded_fault.c >text.gz; head -c 500 core >start
        zstd <core | head -c 40 >start.zst; printf 'BZh91AY' >bzip
        cp core foreign; printf '\\363' | dd of=foreign bs=1 seek=18 conv=notrunc
        cp core huge; printf '\\377\\377\\377\\377\\377' | dd of=huge bs=1 seek=96 conv=notrunc",
    );
    for (file, cause) in [
        ("absent", "No such file"),
        ("empty", "is empty"),
        ("fifo", "is empty"),
        ("folder", "no file in folder"),
        ("/dev/zero", "not a core"),
        ("threaded_fault.c", "not a core"),
        ("text.gz", "not a core"),
        ("app", "a program or library"),
        ("start", "cut short after 500 bytes"),
        ("start.zst", "cannot be decompressed"),
        ("bzip", "bunzip2"),
        ("foreign", "aarch64 or ppc64le"),
        ("huge", "limit"),
    ] {
        let message = scratch.core_refusal(&[file]);
        assert!(
            message.contains(cause) && message.contains(file) && message.lines().count() == 1,
            "{message}"
        );
    }
    assert_eq!(summary(&scratch.core(&["empty", "core"])), NULL_STORE);
}

/// Changes words that are in use: in the headers, the notes, the link map and the stacks.
#[test]
fn no_damage_makes_it_panic() {
    let scratch = built_by("gcc");
    scratch.dump("FAIL_IN=destructor ./app close plain");
    let path = scratch.file("core");
    let original = std::fs::read(&path).unwrap();
    let words = original.as_chunks::<8>().0;
    let used: Vec<_> = (0..words.len()).filter(|&index| words[index] != [0; 8]).collect();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    let (store, storage) = (FileStore::default(), Storage::default());
    let symbolizer = Symbolizer::new(&storage, &[]);
    let search = Search { exe: None, sysroot: None, store: &store, servers: None };

    let place = prop_oneof![1 => 0..1024usize, 15 => 0..used.len()].prop_map(|index| used[index]);
    let other_word = (0..used.len()).prop_map(|index| u64::from_le_bytes(words[used[index]]));
    let value = prop_oneof![Just(0), Just(u64::MAX), any::<u64>(), 0..1u64 << 20, other_word];
    let diagnosed = std::cell::Cell::new(0);
    let config =
        Config { cases: 400, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&prop::collection::vec((place, value), 1..200), |changes| {
        for (index, value) in &changes {
            file.write_all_at(&value.to_le_bytes(), 8 * *index as u64).unwrap();
        }
        let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            cores::read(&path, &search, &symbolizer).map(|core| core.diagnose(&symbolizer).cores.len())
        }));
        changes.iter().for_each(|(index, _)| file.write_all_at(&words[*index], 8 * *index as u64).unwrap());
        diagnosed.set(diagnosed.get() + usize::from(matches!(read, Ok(Ok(_)))));
        prop_assert!(matches!(read, Ok(Ok(1) | Err(_))));
        Ok(())
    });
    outcome.unwrap();
    assert!(diagnosed.get() > 200, "too few get past the headers to test the rest");
}
