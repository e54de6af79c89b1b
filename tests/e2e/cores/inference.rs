//! What the core of an untraced process shows beyond its stacks.

use super::{fault_stack, summary};
use crate::support::Scratch;

/// With `host`, which misuses `libplug.so`.
pub fn stale_plugin() -> Scratch {
    let scratch = Scratch::with(&["tests/programs/stale_plugin.c"]);
    scratch.write("plug.c", "const char plug_text[] = \"text\"; void plug_run(void) {}");
    scratch.sh("gcc -g stale_plugin.c -o host; gcc -shared -fPIC plug.c -o libplug.so");
    scratch
}

#[test]
fn an_unloaded_library_is_named_while_its_link_map_is_left() {
    let scratch = stale_plugin();
    for (arguments, expected) in [
        ("call", "main (host) called plug_run in libplug.so, which had been unloaded"),
        ("read", "main (host) read plug_text in libplug.so, which had been unloaded"),
        ("exit", "libc called an exit handler, plug_run in libplug.so, which had been unloaded"),
        ("exit reuse", "libc called an exit handler that is no longer mapped"),
        ("lookup reuse", "main (host) called dlsym(\"plug_run\") on a handle that is not in the link map"),
        // Any wild pointer would look like this.
        ("call reuse", "SIGSEGV: jump to an address that holds no code from main (host)"),
    ] {
        scratch.dump(&format!("./host {arguments}"));
        let cores = scratch.core(&["core"]);
        assert!(summary(&cores).starts_with(expected), "{arguments}: {}", summary(&cores));
    }
}

#[test]
fn an_unloaded_library_that_was_rebuilt_gives_no_names() {
    let scratch = stale_plugin();
    scratch.dump("./host call");
    scratch.sh(
        "sleep 0.02; sed -i s/plug_run/plug_new/ plug.c; gcc -shared -fPIC plug.c -o new; cp new libplug.so",
    );
    let cores = scratch.core(&["core"]);
    assert!(
        summary(&cores).contains("+0x") && summary(&cores).contains("in libplug.so"),
        "{}",
        summary(&cores)
    );
}

#[test]
fn a_lock_cycle_is_found_in_a_core_that_a_signal_or_gdb_forced() {
    let scratch = Scratch::with(&["tests/programs/lock_cycle.c"]);
    scratch.sh("gcc -g lock_cycle.c -o locks; mkfifo said");
    for force in ["kill -ABRT $!", "gcore $!; kill $!"] {
        scratch.dump(&format!("./locks >said & read word <said; {force}; wait"));
        let cores = scratch.core(&["core"]);
        let wanted = ["2 threads wait for each other", "accounts_lock", "journal_lock"];
        assert!(wanted.iter().all(|part| summary(&cores).contains(part)), "{}", summary(&cores));
    }
}

#[test]
fn a_forked_child_that_waits_for_its_parents_lock() {
    let (scratch, case, _turn) = crate::samples::prepare("snapshot-child");
    let wait = "until child=$(pgrep -P $!) && grep -q '^202 ' /proc/$child/syscall; do sleep 0.05; done";
    scratch.dump(&format!("{} & {wait}; gcore $child; kill -9 $child $!", case.run));
    let cores = scratch.core(&["core"]);
    assert!(summary(&cores).contains("waits in a forked child for the lock"), "{}", summary(&cores));
}

#[test]
fn an_uncaught_exception_has_its_type_and_text() {
    let scratch = Scratch::new();
    scratch.write(
        "throw.cpp",
        "#include <stdexcept>
        namespace mesh { struct BadCell : std::out_of_range { using out_of_range::out_of_range; }; }
        __attribute__((noinline)) void check_cell(int count) { if (count > 1) throw 5; throw mesh::BadCell(\"cell 7\"); }
        int main(int count, char **) { check_cell(count); }",
    );
    scratch.sh("g++ -O1 throw.cpp -o throw");
    for (arguments, expected) in [("", "threw 'mesh::BadCell': cell 7"), ("number", "threw 'int'")] {
        scratch.dump(&format!("./throw {arguments}"));
        let cores = scratch.core(&["core"]);
        assert!(summary(&cores).contains(&format!("check_cell (throw) {expected}")), "{}", summary(&cores));
    }
}

#[test]
fn a_signal_that_faulthandler_passed_on_is_not_blamed_on_what_it_interrupted() {
    let scratch = Scratch::new();
    scratch.sh("mkfifo said");
    let job = "/usr/bin/python3 -X faulthandler -c 'import time; print(flush=True); time.sleep(100)'";
    scratch.dump(&format!("{job} >said & read word <said; kill -ABRT $!; wait"));
    assert!(summary(&scratch.core(&["core"])).contains("did not crash by itself"));
}

#[test]
fn a_stack_overflow_that_left_no_room_for_its_handler() {
    let (scratch, case, _turn) = crate::samples::prepare("heat-slab");
    scratch.dump(&case.run);
    assert!(summary(&scratch.core(&["core"])).contains("stack overflow in relax"));
}

#[test]
fn a_destructor_that_ended_in_a_jump_to_libc() {
    let scratch = stale_plugin();
    scratch.write(
        "hook.c",
        "#include <stdio.h>\n__attribute__((destructor)) void close_log(void) { fclose(NULL); }",
    );
    scratch.sh("gcc -O2 -w -shared -fPIC plug.c hook.c -o libplug.so");
    scratch.dump("./host call");
    let cores = scratch.core(&["core"]);
    assert!(summary(&cores).contains("in a destructor of libplug.so, inside dlclose"), "{}", summary(&cores));
}

#[test]
fn python_threads_and_the_fault_behind_faulthandler() {
    let scratch = Scratch::new();
    scratch.write(
        "job.py",
        "import ctypes, threading, time
def wait_for_work():
    time.sleep(100)
def read_header():
    ctypes.string_at(24)
for _ in range(3):
    threading.Thread(target=wait_for_work, daemon=True).start()
time.sleep(0.2)
read_header()
",
    );
    scratch.dump("/usr/bin/python3 -X faulthandler job.py");
    let cores = scratch.core(&["core"]);
    assert!(summary(&cores).starts_with("SIGSEGV: NULL+0x18 read"), "{}", summary(&cores));
    let has = |stack: &[ldtrace_model::report::Frame], function: &str, line| {
        stack.iter().any(|frame| {
            frame.python && frame.function.as_deref() == Some(function) && frame.line == Some(line)
        })
    };
    assert!(has(fault_stack(&cores), "read_header", 5));
    assert!(
        cores.threads[1].tids.len() == 3 && has(&cores.threads[1].stack, "wait_for_work", 3),
        "{cores:#?}"
    );
}
