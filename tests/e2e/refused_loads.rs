//! A `dlopen` that fails through no fault of the file.

use crate::running::built;

#[test]
fn the_cause_is_what_ran_out_or_the_call_itself() {
    let scratch = built(&["refused_load"]);
    scratch.sh("echo >empty.c; gcc -shared empty.c -o libgood.so");
    for (way, cause) in [
        ("memory", "the process ran out of memory"),
        ("descriptors", "the process ran out of file descriptors"),
        ("flags", "the loader refused the call: invalid mode parameter"),
    ] {
        assert_eq!(scratch.trace(&["./refused_load", way, "./libgood.so"]).ending(), "exit 1");
        assert_eq!(scratch.report().findings[0].summary, format!("libgood.so could not be loaded: {cause}"));
    }
}
