//! The options of `run`.

use serde_json::json;

use crate::support::{Scratch, finish};

#[test]
fn a_slow_job_is_ended_but_not_called_a_deadlock() {
    let scratch = Scratch::new();
    let script = "import signal, threading, time\n\
        signal.signal(signal.SIGTERM, signal.SIG_IGN)\n\
        lock = threading.Lock()\n\
        def work():\n  with lock:\n    while True: pass\n\
        threading.Thread(target=work).start(); time.sleep(0.1); lock.acquire()";
    let outcome = finish(&mut scratch.traced(&["--timeout", "2"], &["/usr/bin/python3", "-c", script]));
    assert_eq!(outcome.ending(), "exit 124");
    assert!(outcome.stderr.contains("python3 was running in <string>:6"), "{outcome:#?}");
    assert_eq!((scratch.report().findings, scratch.events(&["-e", "stall"]).len()), (Vec::new(), 2));
}

#[test]
fn a_job_that_ends_in_time_keeps_its_status() {
    assert_eq!(
        finish(&mut Scratch::new().traced(&["--timeout", "1min"], &["sh", "-c", "exit 3"])).ending(),
        "exit 3"
    );
}

#[test]
fn a_timeout_of_zero_is_refused() {
    let outcome = finish(&mut Scratch::new().traced(&["--timeout", "0"], &["true"]));
    assert!(
        outcome.ending() == "exit 125" && outcome.stderr.contains("leave the option out"),
        "{outcome:#?}"
    );
}

#[test]
fn a_probed_function_has_its_arguments_and_result() {
    let scratch = Scratch::new();
    scratch.write("sum.cpp", "namespace math { long add(long a, long b) { return a + b; } }");
    scratch.write(
        "app.cpp",
        "namespace math { long add(long, long); }
         static int twice(int value) { return math::add(value, value); }
         int main() { return twice(21) != 42; }",
    );
    scratch.sh("g++ -O2 -shared -fPIC sum.cpp -o libsum.so; g++ app.cpp ./libsum.so -o app");
    let probes = ["libsum:math::add/2", "app:twice/1", "app:thrice", "libnone.so:f"]
        .map(|probe| format!("--probe={probe}"));
    assert_eq!(
        finish(&mut scratch.traced(&probes.each_ref().map(String::as_str), &["./app"])).ending(),
        "exit 0"
    );
    let calls = scratch
        .events(&["-e", "call"])
        .into_iter()
        .map(|it| json!([it["function"], it["arguments"], it["result"]]));
    assert_eq!(
        calls.collect::<Vec<_>>(),
        [json!(["twice", ["0x15"], "0x2a"]), json!(["math::add", ["0x15", "0x15"], "0x2a"])]
    );
    let gaps = scratch.report().not_seen;
    assert!(
        gaps.len() == 2 && gaps[0].contains("no function thrice") && gaps[1].contains("libnone.so:f"),
        "{gaps:?}"
    );
}

#[test]
fn a_missing_debug_folder_stops_any_command_but_a_rank() {
    let scratch = Scratch::new();
    for (command, ending, output) in [
        ("run --debug-dir absent echo ran", "exit 125", ""),
        ("run --debug-dir absent --per-rank -o ranks echo ran", "exit 0", "ran\n"),
        ("report --debug-dir absent ranks", "exit 2", ""),
    ] {
        let outcome = scratch.ldtrace(&Vec::from_iter(command.split(' ')));
        assert_eq!((outcome.ending().as_str(), &*outcome.stdout), (ending, output), "{command}");
        assert!(
            ["--debug-dir", "absent", "No such"].iter().all(|it| outcome.stderr.contains(it)),
            "{outcome:#?}"
        );
    }
}

#[test]
fn no_hidden_option_is_suggested() {
    let outcome = Scratch::new().ldtrace(&["run", "--json", "true"]);
    assert!(outcome.ending() == "exit 125" && !outcome.stderr.contains("similar"), "{outcome:#?}");
}

#[test]
fn a_deadlock_names_the_function_that_the_program_called() {
    let scratch = Scratch::new();
    scratch.write(
        "app.c",
        "#include <pthread.h>
         pthread_mutex_t lock; pthread_t thread;
         void *work(void *unused) { pthread_mutex_lock(&lock); return 0; }
         int main(void) { work(0); pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }",
    );
    scratch.sh("gcc -pthread app.c -o app");
    let outcome = finish(&mut scratch.traced(&["--timeout", "1"], &["./app"]));
    assert!(outcome.stderr.contains("main (app) waits in pthread_join for"), "{outcome:#?}");
}
