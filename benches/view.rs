//! Times `ldtrace view` on a pseudo-terminal, on real traces of two sizes. `scripts/bench view` runs it.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::pty::{Winsize, openpty};

const LDTRACE: &str = env!("CARGO_BIN_EXE_ldtrace");
const SIZES: [usize; 2] = [10_000, 1_000_000];
const SCREEN: Winsize = Winsize { ws_col: 200, ws_row: 50, ws_xpixel: 0, ws_ypixel: 0 };
const STARTS: usize = 15;
const PRESSES: usize = 200;
/// A frame ends by hiding the cursor, or by showing it in a prompt.
const FRAME_ENDS: [&[u8]; 2] = [b"\x1b[?25l", b"\x1b[?25h"];

/// Each with the keys that lead up to it, and the keys that are timed, round and round.
const MOVES: [(&str, &str, &str); 7] = [
    ("step through evidence", "", ",,,..."),
    ("next event", "3g", "j"),
    ("along a lane", "0", "hhhhhhhhhhllllllllll"),
    ("change lane", "01g", "jjjjjjkkkkkk"),
    ("zoom", "0", "++++++------"),
    ("pan", "0+++", "HHHHHHHHLLLLLLLL"),
    ("libraries at another moment", "04", "hhhhhlllll"),
];

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    std::env::set_current_dir(scratch.path())?;
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (source, options) in [
        ("samples/codec-lookup/codec.c", "-shared -fPIC -o libplugin.so"),
        ("tests/programs/plugin_churn.c", "-o churn"),
    ] {
        ensure!(
            Command::new("gcc").arg("-g").arg(root.join(source)).args(options.split(' ')).status()?.success()
        );
    }
    let mut traces = Vec::new();
    for size in SIZES {
        let trace = format!("{size}.ldtrace");
        ldtrace(&["run", "-o", &trace, "--", "./churn", &size.to_string()]).output()?;
        traces.push(trace);
    }
    let events = |trace: &str| {
        Ok(ldtrace(&["events", trace]).output()?.stdout.split(|&byte| byte == b'\n').count() as f64 - 1.0)
    };
    println!("| | small | large |\n|---|---|---|");
    let row =
        |name: &str, rounds: usize, decimals: usize, unit: &str, measure: &dyn Fn(&str) -> Result<f64>| {
            // In turns, since the machine's speed drifts.
            let mut values = [Vec::new(), Vec::new()];
            for index in 0..2 * rounds {
                values[index % 2].push(measure(&traces[index % 2])?);
            }
            let [small, large] = values.map(median);
            println!("| {name} | {small:.decimals$}{unit} | {large:.decimals$}{unit} |");
            anyhow::Ok(())
        };
    row("events", 1, 0, "", &events)?;
    row("`report`", STARTS, 1, " ms", &|trace| milliseconds(|| Ok(ldtrace(&["report", trace]).output()?)))?;
    row("first frame", STARTS, 1, " ms", &|trace| Session::start(trace)?.time_until("use-after-dlclose"))?;
    row("`report --again`", STARTS, 0, " ms", &|trace| {
        milliseconds(|| Ok(ldtrace(&["report", "--again", trace]).output()?))
    })?;
    row("whole timeline", STARTS, 0, " ms", &|trace| Session::start(trace)?.time_until("Timeline"))?;
    for (name, lead, keys) in MOVES {
        row(&format!("key: {name}"), 3, 2, " ms", &|trace| Session::ready(trace, lead)?.time_keys(keys))?;
    }
    row("key: typing a search", 3, 2, " ms", &|trace| Session::ready(trace, "/#")?.time_keys("#"))?;
    row("a search that finds nothing", 3, 0, " ms", &|trace| {
        let mut session = Session::ready(trace, "/")?;
        session.started = Instant::now();
        session.terminal.write_all(b"#")?;
        session.time_until("no event has")
    })?;
    row("peak memory", 1, 0, " MB", &|trace| Session::ready(trace, "4")?.peak_megabytes())
}

fn ldtrace(arguments: &[&str]) -> Command {
    // In a session of its own, or the view would take its size from the terminal that the benchmark runs in.
    let mut command = Command::new("setsid");
    command.arg(LDTRACE);
    command.args(arguments).env_remove("LD_LIBRARY_PATH").env("TERM", "xterm-256color").stdin(Stdio::null());
    command
}

fn milliseconds<T>(action: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    action().map(|_| start.elapsed().as_secs_f64() * 1e3)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

struct Session {
    child: Child,
    terminal: File,
    screen: vt100::Parser,
    started: Instant,
}

impl Session {
    fn start(trace: &str) -> Result<Self> {
        let pair = openpty(&SCREEN, None)?;
        let mut command = ldtrace(&["view", trace]);
        command.stdin(pair.slave.try_clone()?).stdout(pair.slave);
        let (screen, started) = (vt100::Parser::new(SCREEN.ws_row, SCREEN.ws_col, 0), Instant::now());
        Ok(Self { child: command.spawn()?, terminal: pair.master.into(), screen, started })
    }

    fn ready(trace: &str, keys: &str) -> Result<Self> {
        let mut session = Self::start(trace)?;
        session.time_until("Timeline")?;
        keys.bytes().try_for_each(|key| session.press(key))?;
        Ok(session)
    }

    /// Returns when its last byte came.
    fn next_frame(&mut self) -> Result<Instant> {
        let (mut frame, mut chunk) = (Vec::new(), [0; 1 << 16]);
        while !FRAME_ENDS.iter().any(|end| memchr::memmem::find(&frame, end).is_some()) {
            let count = self.terminal.read(&mut chunk).context("the view ended")?;
            frame.extend(&chunk[..count]);
        }
        let arrived = Instant::now();
        self.screen.process(&frame);
        Ok(arrived)
    }

    fn time_until(&mut self, text: &str) -> Result<f64> {
        loop {
            let arrived = self.next_frame()?;
            if self.screen.screen().contents().contains(text) {
                return Ok((arrived - self.started).as_secs_f64() * 1e3);
            }
        }
    }

    fn press(&mut self, key: u8) -> Result<()> {
        self.terminal.write_all(&[key])?;
        self.next_frame().map(drop)
    }

    /// The mean processor time of a press and its frame. On a busy machine the clock would time the scheduler.
    fn time_keys(&mut self, keys: &str) -> Result<f64> {
        let before = self.processor_milliseconds()?;
        keys.bytes().cycle().take(PRESSES).try_for_each(|key| self.press(key))?;
        Ok((self.processor_milliseconds()? - before) / PRESSES as f64)
    }

    fn processor_milliseconds(&self) -> Result<f64> {
        let figures = std::fs::read_to_string(format!("/proc/{}/schedstat", self.child.id()))?;
        Ok(figures.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e6)
    }

    fn peak_megabytes(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
