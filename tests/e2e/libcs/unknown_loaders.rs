//! A loader that works, but is not as ldtrace expects, is left alone, and the report says so.

use ldtrace::elf::{ElfFile, Linkage};
use serde_json::json;

use super::MUSL_GCC;
use crate::running::built_by;
use crate::support::{Scratch, finish};
use crate::timeline::matching;

/// Runs a program that fails to open a library, on a changed copy of its loader.
fn trace_on_changed_loader(compiler: &str, change: impl Fn(&mut Vec<u8>)) -> Scratch {
    let scratch = built_by(compiler, &["open_each"]);
    let loader = scratch.sh("readelf -l open_each | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p'");
    let mut bytes = std::fs::read(loader.trim()).unwrap();
    change(&mut bytes);
    scratch
        .write("loader", bytes)
        .sh(&format!("chmod +x loader; {compiler} open_each.c -o open_each -Wl,-I$PWD/loader"));
    let job = ["./open_each", "libabsent.so"];
    let (untraced, traced) = (finish(&mut scratch.command(&job)), scratch.trace(&job));
    assert_eq!((traced.status, &traced.stdout), (untraced.status, &untraced.stdout), "{traced:#?}");
    scratch
}

fn assert_left_alone(scratch: &Scratch) {
    let (report, events) = (scratch.report(), scratch.events(&[]));
    assert!(
        report.findings.is_empty() && report.not_seen[0].contains("layout ldtrace does not know"),
        "{report:#?}"
    );
    let names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(names, ["exec", "gap", "exit"]);
}

fn hide_symbol(bytes: &mut [u8], name: &str) {
    let position = memchr::memmem::find(bytes, format!("{name}\0").as_bytes()).unwrap();
    bytes[position] = b'X';
}

#[test]
fn a_glibc_whose_namespaces_cannot_be_told_apart() {
    assert_left_alone(&trace_on_changed_loader("gcc", |bytes| {
        let file = ElfFile::parse(bytes.clone(), Default::default()).unwrap();
        // Within a namespace that the program never uses.
        let address = Linkage::of(&file).unwrap().address_of("_rtld_global").unwrap() + 1024;
        let segment = file.segment_at(address).unwrap();
        bytes[(address - segment.addresses.start + segment.file_offset) as usize] = 0x55;
    }));
}

#[test]
fn a_glibc_without_the_hook_for_debuggers() {
    assert_left_alone(&trace_on_changed_loader("gcc", |bytes| hide_symbol(bytes, "_dl_debug_state")));
}

#[test]
fn a_musl_whose_list_of_objects_cannot_be_confirmed() {
    assert_left_alone(&trace_on_changed_loader(MUSL_GCC, |bytes| hide_symbol(bytes, "dl_iterate_phdr")));
}

#[test]
fn a_musl_whose_messages_cannot_be_found_is_followed_without_them() {
    let scratch = trace_on_changed_loader(MUSL_GCC, |bytes| hide_symbol(bytes, "vsnprintf"));
    assert!(scratch.report().not_seen[0].contains("the loader's messages"), "{}", scratch.report_text());
    let events = scratch.events(&[]);
    let opens = matching(&events, json!({"event": "dlopen", "path": "libabsent.so", "result": "0x0"}));
    assert!(opens.len() == 1 && opens[0]["error"].is_null(), "{opens:?}");
}
