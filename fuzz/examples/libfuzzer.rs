//! Runs the target that `LDTRACE_FUZZ_TARGET` names under libFuzzer. `scripts/fuzz` builds and starts it.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<ldtrace_fuzz::Target> = LazyLock::new(|| {
    let name = std::env::var("LDTRACE_FUZZ_TARGET").unwrap_or_default();
    ldtrace_fuzz::target(&name).expect("LDTRACE_FUZZ_TARGET names a target")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET(input);
});
