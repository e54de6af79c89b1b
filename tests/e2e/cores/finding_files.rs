//! Names come from the right file, wherever it is, and never from another.

use super::{NULL_STORE, built_by, crashed, fault_stack, summary};

const IN_PLUGIN: &str = "in fail_if (libplugin.so)";

#[test]
fn a_rebuilt_library_is_not_used_with_or_without_a_build_id() {
    for build_id in ["sha1", "none"] {
        let compiler = format!("gcc -Wl,--build-id={build_id}");
        let scratch = built_by(&compiler);
        scratch.dump("FAIL_IN=constructor ./app open");
        assert!(summary(&scratch.core(&["core"])).contains(IN_PLUGIN));

        scratch.sh(&format!(
            "mkdir -p root$PWD; mv libplugin.so root$PWD; sed -i 's/fail_if/innocent_function/' faulty_hooks.c
            {compiler} -g -O2 -shared -fPIC faulty_hooks.c -o libplugin.so"
        ));
        let text = scratch.core_text(&["core"]);
        assert!(!text.contains("innocent") && text.contains("libplugin.so is not the file"), "{text}");
        assert!(summary(&scratch.core(&["--sysroot", "root", "core"])).contains(IN_PLUGIN));
    }
}

#[test]
fn a_program_that_has_moved_is_named_with_exe() {
    let scratch = crashed();
    scratch.sh("mv app renamed; gcc -O0 threaded_fault.c -o other");
    let text = scratch.core_text(&["core"]);
    assert!(
        text.contains("NULL+0x18") && text.contains("/app was not found") && !text.contains("store_cell"),
        "{text}"
    );
    assert_eq!(summary(&scratch.core(&["--exe", "renamed", "core"])), NULL_STORE);
    assert!(scratch.core_refusal(&["--exe", "other", "core"]).contains("other is not the program"));
}

#[test]
fn a_folder_that_moved_as_a_whole_needs_no_option() {
    let scratch = built_by("gcc");
    scratch.dump("FAIL_IN=constructor ./app open");
    scratch.sh("mkdir 'bug report'; mv core app libplugin.so 'bug report'");
    assert!(summary(&scratch.core(&["bug report"])).contains(IN_PLUGIN));
}

#[test]
fn a_stripped_program_gets_its_lines_from_debug_dir_or_its_original() {
    let scratch = built_by("gcc");
    scratch.sh("cp app original; strip app; id=$(readelf -n app | sed -n 's/.*Build ID: //p')
        folder=debug/.build-id/$(echo $id | cut -c1-2); mkdir -p $folder
        objcopy --only-keep-debug original $folder/$(echo $id | cut -c3-).debug");
    scratch.dump("./app store");
    assert_eq!(fault_stack(&scratch.core(&["core"]))[0].function, None);
    for option in [["--debug-dir", "debug"], ["--exe", "original"]] {
        let cores = scratch.core(&[option[0], option[1], "core"]);
        assert_eq!(fault_stack(&cores)[0].source().unwrap(), "threaded_fault.c:31");
    }
}

#[test]
fn programs_that_are_linked_or_started_unusually() {
    for (flags, launcher) in [("-static", ""), ("-no-pie", ""), ("", "/lib64/ld-linux-x86-64.so.2")] {
        let scratch = built_by("gcc");
        scratch.sh(&format!("gcc -g -O2 {flags} threaded_fault.c -o app"));
        scratch.dump(&format!("{launcher} ./app store plain"));
        assert_eq!(summary(&scratch.core(&["core"])), NULL_STORE, "{flags}{launcher}");
    }
}
