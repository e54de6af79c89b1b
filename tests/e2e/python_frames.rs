//! Python's frames appear in native stacks, in every release and without debug symbols.

use serde_json::Value;

use crate::support::{ROOT, Scratch, cache};

const SCRIPT: &str = "\
import ctypes, os, threading
def opened():
    yield ctypes.CDLL('libresolv.so.2')
def größe():
    first = [1,
             2]
    list(opened())
    if os.fork() == 0:
        os._exit(3)
    os.wait()
    sorted([1], key=lambda value:
        ctypes.string_at(8))
thread = threading.Thread(target=größe)
thread.start()
thread.join()
";

/// The script's own frames, as `function:line`.
fn lines(stack: &Value) -> Vec<String> {
    let own = stack
        .as_array()
        .unwrap()
        .iter()
        .filter(|frame| frame["file"].as_str().is_some_and(|it| it.ends_with("my é.py")));
    own.map(|frame| format!("{}:{}", frame["function"].as_str().unwrap(), frame["line"])).collect()
}

fn check(scratch: &Scratch, python: &str) {
    scratch.write("my é.py", SCRIPT);
    assert_eq!(scratch.trace(&[python, "my é.py"]).ending(), "SIGSEGV");
    let last_stack = |options: &[&str]| {
        lines(&scratch.events(&[&["--stacks"], options].concat()).last().unwrap()["stack"])
    };
    assert_eq!(last_stack(&["-e", "dlopen", "-l", "libresolv"]), ["opened:3", "größe:7"]);
    assert_eq!(last_stack(&["-e", "dlopen", "-l", "_ctypes"]), ["<module>:1"]);
    assert_eq!(last_stack(&["-e", "fork_call"]), ["größe:8"]);
    assert_eq!(last_stack(&["-e", "exit_call"]), ["größe:9"]);
    let finding = &scratch.report().findings[0];
    assert!(finding.summary.ends_with("called by my é.py:12"), "{finding:#?}");
    assert_eq!(
        lines(&serde_json::to_value(&finding.evidence[0].stack).unwrap()),
        ["<lambda>:12", "größe:11"]
    );
}

fn prefix(version: &str) -> String {
    Scratch::new()
        .sh(&format!("'{ROOT}/scripts/fetch-python' {version} '{}'", cache().display()))
        .trim()
        .to_owned()
}

#[test]
fn in_every_release() {
    for minor in 6..=14 {
        println!("3.{minor}");
        check(&Scratch::new(), &format!("{}/bin/python", prefix(&format!("3.{minor}"))));
    }
}

#[test]
fn in_a_stripped_interpreter() {
    check(&Scratch::new(), "/usr/bin/python3");
}

#[test]
fn in_a_shared_library_that_is_opened_late() {
    let (scratch, prefix) = (Scratch::new(), prefix("3.12"));
    let host = format!(
        r#"#include <dlfcn.h>
        #include <stdlib.h>
        int main(int count, char **words) {{
            setenv("PYTHONHOME", "{prefix}", 1);
            void *python = dlopen("{prefix}/lib/libpython3.12.so", RTLD_NOW | RTLD_GLOBAL);
            return ((int (*)(int, char **))dlsym(python, "Py_BytesMain"))(count, words);
        }}"#
    );
    scratch.write("host.c", host).sh("gcc host.c -o host");
    check(&scratch, "./host");
}
