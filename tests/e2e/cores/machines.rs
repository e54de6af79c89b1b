//! The same crashes on each machine.

use super::{NULL_STORE, NULL_STORE_STACK, built_by, fault_stack, own_functions, summary};

fn check(architecture: &str, pc: &str, compiler: &str, emulator: &str, root: &str) {
    let scratch = built_by(compiler);
    let diagnose = |hook: &str, arguments: &str| {
        // The filter leaves qemu's own core empty.
        let filter = if emulator.is_empty() { "" } else { "echo 0 >/proc/self/coredump_filter;" };
        scratch.dump(&format!("{filter} FAIL_IN='{hook}' {emulator} ./app {arguments}"));
        scratch.core(&["--sysroot", root, "core"])
    };

    let cores = diagnose("", "store");
    assert_eq!((summary(&cores), &*cores.cores[0].architecture), (NULL_STORE, architecture));
    assert_eq!(cores.report.not_seen, [""; 0]);
    let groups: Vec<_> =
        cores.threads.iter().map(|group| (group.tids.len(), own_functions(&group.stack))).collect();
    assert_eq!(groups, [(1, NULL_STORE_STACK.to_vec()), (1, vec!["odd_worker"]), (3, vec!["idle_worker"])]);

    let arguments = [("cell".into(), "0x0".into()), ("amount".into(), "42".into())];
    assert_eq!(fault_stack(&cores)[0].arguments, arguments);
    assert!(cores.report.findings[0].evidence[0].registers.iter().any(|(name, _)| name == pc));

    for handler in ["plain", "info", "abort", "blocked", "blocked-elsewhere"] {
        let cores = diagnose("", &format!("store {handler}"));
        assert_eq!(summary(&cores), NULL_STORE, "{handler}");
        assert_eq!(own_functions(fault_stack(&cores)), NULL_STORE_STACK, "{handler}");
    }
    // Here the handler is at fault, and not what it interrupted.
    assert_eq!(own_functions(fault_stack(&diagnose("", "timer")))[..2], ["store_cell", "faulty_timer"]);

    for (hook, arguments, expected) in [
        ("", "call", "call through a NULL pointer from run_step (app)"),
        ("", "assert plain", "an assertion failed in run_step (app)"),
        ("constructor", "open", "in a constructor of libplugin.so, under dlopen of libplugin.so"),
        ("destructor", "close", "in a destructor of libplugin.so, inside dlclose(libplugin.so)"),
        ("exit handler", "open", "in a destructor of libplugin.so, during exit"),
    ] {
        let cores = diagnose(hook, arguments);
        assert!(summary(&cores).contains(expected), "{}", summary(&cores));
    }
}

#[test]
fn x86_64() {
    check("x86-64", "rip", "gcc", "", "/");
}

#[test]
fn aarch64_with_signed_return_addresses() {
    let (compiler, root) = (
        "clang --target=aarch64-linux-gnu -fuse-ld=lld -mbranch-protection=standard",
        "/usr/aarch64-linux-gnu",
    );
    check("aarch64", "pc", compiler, &format!("qemu-aarch64 -cpu max,pauth-impdef=on -L {root}"), root);
}

#[test]
fn ppc64le() {
    let root = "/usr/powerpc64le-linux-gnu";
    check(
        "ppc64le",
        "nip",
        "clang --target=powerpc64le-linux-gnu -fuse-ld=lld",
        &format!("qemu-ppc64le -L {root}"),
        root,
    );
}
