//! A shell in a real terminal, on a tmux server of the test's own.

use std::time::{Duration, Instant};

use ldtrace_ui::shell_word;

use crate::support::{LDTRACE, Outcome, PATIENCE, Scratch, finish};

pub struct Tmux<'a> {
    scratch: &'a Scratch,
    /// Holds the server's socket.
    home: Scratch,
}

impl<'a> Tmux<'a> {
    /// Runs a script, in which `$LDTRACE` is the binary. Then it says how that ended, and whether the
    /// terminal's settings are as they were.
    pub fn run(scratch: &'a Scratch, script: &str) -> Self {
        let script = format!(
            "unset NO_COLOR VISUAL; LDTRACE={}; before=$(stty -g); ulimit -c 0\n{script}\n\
             status=$?; test \"$before\" = \"$(stty -g)\" && echo \"ended with $status, settings kept\"; read -r _",
            shell_word(LDTRACE)
        );
        scratch.write("session.sh", script);
        let tmux = Self { scratch, home: Scratch::new() };
        tmux.command(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "sh",
            "session.sh",
            ";",
            "set",
            "status",
            "off",
        ]);
        tmux
    }

    fn client(&self, words: &[&str]) -> Outcome {
        let mut client = self.scratch.command(&["tmux", "-u", "-f", "/dev/null", "-S"]);
        finish(client.arg(self.home.file("socket")).args(words).env("LC_ALL", "C.UTF-8"))
    }

    pub fn command(&self, words: &[&str]) -> String {
        let outcome = self.client(words);
        assert!(outcome.status.success(), "{words:?}: {outcome:#?}");
        outcome.stdout
    }

    pub fn press(&self, keys: &[&str]) {
        self.command(&[&["send-keys", "--"], keys].concat());
    }

    /// Returns the first screen that has all of these.
    #[track_caller]
    pub fn wait_for(&self, texts: &[&str]) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let screen = self.command(&["capture-pane", "-p"]);
            if texts.iter().all(|text| screen.contains(text)) {
                return screen;
            }
            assert!(Instant::now() < deadline, "no {texts:?} in\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Whether it is on the alternate screen, reports the mouse, and shows the cursor.
    pub fn modes(&self) -> String {
        self.command(&["display-message", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}"])
            .trim()
            .to_owned()
    }

    #[track_caller]
    pub fn assert_restored_after(&self, status: u8) -> String {
        let screen = self.wait_for(&[&format!("ended with {status}, settings kept")]);
        assert_eq!(self.modes(), "001");
        screen
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.client(&["kill-server"]);
    }
}
