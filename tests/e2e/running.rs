//! A job that a test talks to while it runs.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::sys::signal::{SIGKILL, killpg};
use nix::unistd::Pid;

use crate::support::{PATIENCE, Scratch, ending};

/// A scratch folder with these programs of `tests/programs` built in it.
pub fn built(programs: &[&str]) -> Scratch {
    built_by("gcc -g -pthread", programs)
}

pub fn built_by(compiler: &str, programs: &[&str]) -> Scratch {
    let sources: Vec<_> = programs.iter().map(|name| format!("tests/programs/{name}.c")).collect();
    let scratch = Scratch::with(&sources.iter().map(String::as_str).collect::<Vec<_>>());
    for name in programs {
        scratch.sh(&format!("{compiler} {name}.c -o {name}"));
    }
    scratch
}

pub struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// `None` once everyone has closed the pipe.
    #[track_caller]
    pub fn next_line(&self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert_ne!(line, Err(RecvTimeoutError::Timeout));
        line.ok()
    }

    #[track_caller]
    pub fn expect(&self, line: &str) {
        assert_eq!(self.next_line().as_deref(), Some(line));
    }

    #[track_caller]
    pub fn skip_to(&self, wanted: impl Fn(&str) -> bool) {
        while !wanted(self.next_line().unwrap().trim_end()) {}
    }

    #[track_caller]
    pub fn printed_pid(&self) -> Pid {
        Pid::from_raw(self.next_line().unwrap().parse().unwrap())
    }

    /// Leaves stdin open, for whatever outlives the command.
    #[track_caller]
    pub fn ending(&mut self) -> String {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        ending(self.child.try_wait().unwrap().unwrap())
    }

    #[track_caller]
    pub fn finish(&mut self) -> String {
        self.child.stdin = None;
        self.ending()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = killpg(self.pid(), SIGKILL);
            _ = self.child.wait();
        }
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn status_field(pid: Pid, name: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

pub fn is_stopped(pid: Pid) -> bool {
    status_field(pid, "State:").starts_with(['T', 't'])
}

/// Asleep, with every signal so far taken.
pub fn is_idle(pid: Pid) -> bool {
    status_field(pid, "ShdPnd:").bytes().all(|digit| digit == b'0')
        && status_field(pid, "State:").starts_with('S')
}
