//! The recorder's events are compared with what a program says it got, on each libc.

use ldtrace_model::words::file_name;
use serde_json::{Value, json};

use crate::libcs::{MUSL_GCC, sysroot};
use crate::samples::{Host, ThisMachine};
use crate::support::{Outcome, Scratch};
use crate::timeline::{is_within, matching, only, text};

const PLUGIN: &str = "./libplugin.so";
/// How long the program's slow functions sleep.
const SLEEP_NS: u64 = 20_000_000;

fn printed<'a>(output: &'a str, label: &str) -> &'a str {
    output.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(": ")).unwrap()
}

fn check_tour(compiler: &str) -> Vec<Value> {
    check_tour_on(&mut ThisMachine, compiler, "GLIBC_2.2.5")
}

/// `version` is that of `puts`.
pub fn check_tour_on(host: &mut impl Host, compiler: &str, version: &str) -> Vec<Value> {
    let scratch = Scratch::with(&["tests/programs/loader_tour.c", "tests/programs/loader_tour_plugin.c"]);
    host.build(
        &scratch,
        &format!(
            "{compiler} -g -shared -fPIC loader_tour_plugin.c -o libplugin.so
         {compiler} -g loader_tour.c -o tour -ldl -Wl,--disable-new-dtags,-rpath,$PWD"
        ),
    );
    let untraced = host.finish(&scratch, &mut scratch.command(&["./tour"]));
    let traced = host.finish(&scratch, &mut scratch.traced(&[], &["./tour"]));
    assert_eq!(untraced.ending(), "exit 7", "{untraced:#?}");
    assert_eq!((traced.status, &traced.stdout), (untraced.status, &untraced.stdout), "{traced:#?}");
    assert!(
        scratch.report().not_seen.is_empty() && !scratch.report().has_error(),
        "{}",
        scratch.report_text()
    );

    let events = scratch.events(&["--stacks"]);
    check_successful_calls(&events, &traced);
    check_failed_calls(&events, &traced, &scratch);
    let unloads = compiler != MUSL_GCC;
    check_constructors_and_destructors(&events, unloads);
    if unloads {
        check_calls_of_glibc(&events, &traced, version);
    }
    events
}

fn check_successful_calls(events: &[Value], run: &Outcome) {
    let [handle, answer] = ["plugin", "answer"].map(|label| printed(&run.stderr, label));
    let open =
        only(events, json!({"event": "dlopen", "path": PLUGIN, "flags": "NOW|GLOBAL", "result": handle}));
    assert!(is_within(only(events, json!({"event": "load", "path": PLUGIN, "handle": handle})), open));
    let callers: Vec<_> =
        open["stack"].as_array().unwrap().iter().map(|frame| text(frame, "function")).collect();
    assert_eq!(callers[..3], ["dlopen", "open_plugin", "main"]);
    assert_eq!(open["stack"][1]["line"], 9);

    let lookup =
        only(events, json!({"event": "dlsym", "symbol": "answer", "path": PLUGIN, "result": answer}));
    let close = only(events, json!({"event": "dlclose", "path": PLUGIN, "handle": handle, "result": 0}));
    [lookup, close].into_iter().for_each(assert_succeeded_in_main);
}

fn assert_succeeded_in_main(call: &Value) {
    assert!(call["stack"][1]["function"] == "main" && call["error"].is_null(), "{call}");
}

fn check_calls_of_glibc(events: &[Value], run: &Outcome, version: &str) {
    let [puts, isolated] = ["puts", "isolated"].map(|label| printed(&run.stderr, label));
    let versioned =
        only(events, json!({"event": "dlvsym", "symbol": "puts", "version": version, "result": puts}));
    let close = only(events, json!({"event": "dlclose"}));
    assert!(is_within(only(events, json!({"event": "unload", "path": PLUGIN})), close));

    let isolate =
        only(events, json!({"event": "dlmopen", "path": "libm.so.6", "namespace": -1, "result": isolated}));
    let loads =
        matching(events, json!({"event": "load"})).into_iter().filter(|load| is_within(load, isolate));
    let names: Vec<_> = loads.map(|load| file_name(text(load, "path"))).collect();
    assert_eq!(names[..2], ["libm.so.6", "libc.so.6"]);
    [versioned, isolate].into_iter().for_each(assert_succeeded_in_main);
}

fn check_failed_calls(events: &[Value], run: &Outcome, scratch: &Scratch) {
    let lookup = only(events, json!({"event": "dlsym", "symbol": "no_such_symbol", "result": "0x0"}));
    assert_eq!(lookup["error"], printed(&run.stdout, "missing symbol"));
    let open =
        only(events, json!({"event": "dlopen", "path": "libabsent.so", "flags": "LAZY", "result": "0x0"}));
    assert_eq!(open["error"], printed(&run.stdout, "missing library"));
    let search = only(events, json!({"event": "search", "path": scratch.file("libabsent.so")}));
    assert!(is_within(search, open) && text(search, "error").starts_with("No such file"), "{search}");
}

fn check_constructors_and_destructors(events: &[Value], unloads: bool) {
    let run = |event: &str, function: &str| only(events, json!({"event": event, "function": function}));
    let open = only(events, json!({"event": "dlopen", "path": PLUGIN}));
    let close = only(events, json!({"event": "dlclose"}));
    let [slow, second] = ["slow_constructor", "second_constructor"].map(|name| run("init", name));
    let [destructor, handler, goodbye] =
        ["slow_destructor", "plugin_exit_handler", "say_goodbye"].map(|name| run("fini", name));
    let inside =
        [(slow, open, true), (second, open, true), (destructor, close, unloads), (handler, close, unloads)];
    for (function, call, is_inside) in inside {
        assert!(function["path"] == PLUGIN && is_within(function, call) == is_inside, "{function} {call}");
    }
    assert!(slow["time_ns"].as_u64() < second["time_ns"].as_u64());
    assert!(handler["via"] == "atexit" && goodbye["via"] == "atexit" && destructor["via"].is_null());
    for sleeper in [slow, destructor, goodbye] {
        assert!(sleeper["duration_ns"].as_u64() >= Some(SLEEP_NS), "{sleeper}");
    }
}

pub fn compiler_for_sysroot(sysroot: &str, loader: &str) -> String {
    format!(
        "gcc --sysroot={sysroot} -B{sysroot}/usr/lib64 -L{sysroot}/usr/lib64 -L{sysroot}/lib64 \
         -Wl,-rpath,{sysroot}/lib64,--dynamic-linker={sysroot}/lib64/{loader}"
    )
}

fn check_tour_on_glibc(version: &str) {
    let sysroot = sysroot(version);
    let events = check_tour(&compiler_for_sysroot(&sysroot, "ld-linux-x86-64.so.2"));
    assert!(
        !matching(&events, json!({"event": "load", "path": format!("{sysroot}/lib64/libc.so.6")})).is_empty()
    );
}

#[test]
fn on_the_glibc_of_this_machine() {
    check_tour("gcc");
}

#[test]
fn on_glibc_2_17() {
    check_tour_on_glibc("2.17");
}

#[test]
fn on_glibc_2_28() {
    check_tour_on_glibc("2.28");
}

#[test]
fn on_glibc_2_34() {
    check_tour_on_glibc("2.34");
}

#[test]
fn on_glibc_2_39() {
    check_tour_on_glibc("2.39");
}

#[test]
fn on_musl() {
    check_tour(MUSL_GCC);
}
