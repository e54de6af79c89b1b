//! The input is a library, whose probes are planned.

use ldtrace::elf::ElfFile;
use ldtrace::inject::{Plan, Until, Wishes};

pub fn plan(library: &[u8]) -> bool {
    let Some(file) = ElfFile::parse(library.to_vec(), "libplanned.so".into()) else { return false };
    let probes = vec!["libplanned:entry".parse().unwrap()];
    Plan::for_file(&file, &Wishes { probes, quarantine: false, until: Some(Until::Main) }).is_some()
}
