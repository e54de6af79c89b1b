//! What an unloaded library leaves behind is a warning on a run that survives, unless it was tidied up.

use ldtrace_model::report::{Confidence, Kind, Severity};

use crate::support::{Scratch, finish};

/// `setup` and `tidy` are statements of a plugin, which a host opens, calls and closes.
fn host_of(setup: &str, tidy: &str, after_close: &str) -> Scratch {
    let scratch = Scratch::new();
    let headers = "#include <dlfcn.h>\n#include <pthread.h>\n#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>\n";
    let plugin = format!(
        "{headers}pthread_key_t key; pthread_t thread; int started;
        static void on_signal(int signal) {{}}
        static void release(void *value) {{}}
        static void *idle(void *unused) {{ started = 1; pause(); return 0; }}
        int answer(void) {{ {setup}; return 1; }}
        __attribute__((destructor)) static void tidy(void) {{ {tidy}; }}"
    );
    let host = format!(
        r#"{headers}int main(void) {{
            void *plugin = dlopen("./libone.so", RTLD_NOW);
            int (*answer)(void) = dlsym(plugin, "answer");
            answer();
            dlclose(plugin);
            {after_close};
            _exit(0);
        }}"#
    );
    scratch.write("one.c", plugin).write("host.c", host);
    scratch.sh("gcc -shared -fPIC one.c -o libone.so; cp libone.so libtwo.so; gcc host.c -o host");
    scratch
}

#[test]
fn each_kind_is_a_warning_unless_the_library_tidies_up() {
    for (setup, tidy, wording) in [
        (
            "signal(SIGUSR1, on_signal)",
            "signal(SIGUSR1, SIG_DFL)",
            "its SIGUSR1 handler on_signal was still installed",
        ),
        ("pthread_key_create(&key, release)", "pthread_key_delete(key)", "its thread-key destructor release"),
        ("putenv(\"PLUGIN_MODE=fast\")", "unsetenv(\"PLUGIN_MODE\")", "its putenv string for PLUGIN_MODE"),
        (
            "pthread_create(&thread, 0, idle, 0); while (!started) usleep(100); usleep(50000)",
            "pthread_cancel(thread); pthread_join(thread, 0)",
            "its thread idle was still running",
        ),
        ("on_exit((void (*)(int, void *))release, 0)", "", "its exit handler release"),
    ] {
        let scratch = host_of(setup, "", "");
        assert_eq!(scratch.trace(&["./host"]).ending(), "exit 0");
        let findings = scratch.report().findings;
        assert_eq!(findings.len(), 1, "{setup}: {findings:#?}");
        assert_eq!((findings[0].kind, findings[0].severity), (Kind::UseAfterDlclose, Severity::Warning));
        assert!(findings[0].summary.contains(wording), "{}", findings[0].summary);

        let scratch = if tidy.is_empty() {
            host_of("atexit((void (*)(void))release)", "", "")
        } else {
            host_of(setup, tidy, "")
        };
        scratch.trace(&["./host"]);
        assert_eq!(scratch.report().findings, [], "{setup}");
    }
}

#[test]
fn lookups_that_found_nothing_do_not_crowd_out_the_one_that_matters() {
    let reopen = r#"plugin = dlopen("./libtwo.so", RTLD_NOW);
        for (int turn = 0; turn < 1000; turn++) dlsym(plugin, turn % 2 ? "absent" : "missing");
        answer = dlsym(plugin, "answer"); dlclose(plugin); answer()"#;
    let scratch = host_of("", "", reopen);
    scratch.trace(&["./host"]);
    let finding = &scratch.report().findings[0];
    assert!(finding.evidence.iter().any(|step| step.label == "looked up"), "{finding:#?}");
}

#[test]
fn a_lookup_that_fails_on_a_closed_handle_is_blamed_on_the_close_if_that_freed_it() {
    for (flags, expected) in
        [("0", &[Kind::UseAfterDlclose][..]), ("RTLD_NODELETE", &[Kind::LoadFailure, Kind::UseAfterDlclose])]
    {
        let closed = format!(
            r#"plugin = dlopen("./libtwo.so", RTLD_NOW | {flags}); dlclose(plugin);
            answer = dlsym(plugin, "absent"); answer()"#
        );
        let scratch = host_of("", "", &closed);
        assert_eq!(scratch.trace(&["./host"]).ending(), "SIGSEGV");
        let kinds: Vec<_> = scratch.report().findings.iter().map(|finding| finding.kind).collect();
        assert_eq!(kinds, expected);
    }
}

#[test]
fn quarantine_turns_a_silent_stale_call_into_a_proven_one() {
    let scratch = host_of("", "", r#"dlopen("./libtwo.so", RTLD_NOW); answer()"#);
    assert_eq!(scratch.trace(&["./host"]).ending(), "exit 0");
    assert_eq!(finish(&mut scratch.traced(&["--quarantine"], &["./host"])).ending(), "SIGSEGV");
    let finding = &scratch.report().findings[0];
    assert_eq!((finding.kind, finding.confidence), (Kind::UseAfterDlclose, Confidence::Proven));
    assert!(finding.summary.contains("called answer in libone.so"), "{}", finding.summary);
}

#[test]
fn a_known_finding_can_be_suppressed_and_the_rest_fail_the_run() {
    let scratch =
        host_of("", "", r#"dlopen("./libone.so", RTLD_NOLOAD); if (!fork()) answer(); usleep(200000)"#);
    let run = |options: &[&str]| {
        finish(&mut scratch.traced(&[&["--error-exitcode", "9"], options].concat(), &["./host"]))
    };
    assert_eq!(run(&[]).ending(), "exit 9");
    assert_eq!(run(&["--suppress", "use-after-dlclose:libon"]).ending(), "exit 9");
    assert_eq!(run(&["--suppress", "crash:libone.so"]).ending(), "exit 9");
    let outcome = run(&["--suppress", "use-after-dlclose:libone.so"]);
    assert!(outcome.status.success() && outcome.stderr.starts_with("ldtrace: nothing wrong"), "{outcome:#?}");
    assert!(run(&["--suppress", "leak"]).stderr.contains("the kinds are"));
}
