//! Drives `ldtrace view` on a pseudo-terminal. Times are in seconds.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::time::Instant;

use anyhow::{Context, Result};
use nix::pty::{Winsize, openpty};

use crate::lab::{Lab, status_megabytes};

const SCREEN: Winsize = Winsize { ws_col: 200, ws_row: 50, ws_xpixel: 0, ws_ypixel: 0 };
const PRESSES: usize = 200;
/// A frame ends by hiding the cursor, or by showing it in a prompt.
const FRAME_ENDS: [&[u8]; 2] = [b"\x1b[?25l", b"\x1b[?25h"];

pub struct Session {
    child: Child,
    terminal: File,
    screen: vt100::Parser,
    started: Instant,
}

impl Session {
    pub fn start(lab: &Lab, trace: &str) -> Result<Self> {
        let pair = openpty(&SCREEN, None)?;
        // In a session of its own, or the view would take its size from the terminal that the benchmark runs in.
        let mut command = lab.command(&format!("setsid ldtrace view {trace}"))?;
        command.env("TERM", "xterm-256color");
        command.stdin(pair.slave.try_clone()?).stdout(pair.slave);
        let (screen, started) = (vt100::Parser::new(SCREEN.ws_row, SCREEN.ws_col, 0), Instant::now());
        Ok(Self { child: command.spawn()?, terminal: pair.master.into(), screen, started })
    }

    pub fn ready(lab: &Lab, trace: &str, keys: &str) -> Result<Self> {
        let mut session = Self::start(lab, trace)?;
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

    pub fn time_until(&mut self, text: &str) -> Result<f64> {
        loop {
            let arrived = self.next_frame()?;
            if self.screen.screen().contents().contains(text) {
                return Ok((arrived - self.started).as_secs_f64());
            }
        }
    }

    fn press(&mut self, key: u8) -> Result<()> {
        self.terminal.write_all(&[key])?;
        self.next_frame().map(drop)
    }

    /// The mean processor time of a press and its frame. On a busy machine the clock would time the scheduler.
    pub fn time_keys(&mut self, keys: &str) -> Result<f64> {
        let before = self.processor_seconds()?;
        keys.bytes().cycle().take(PRESSES).try_for_each(|key| self.press(key))?;
        Ok((self.processor_seconds()? - before) / PRESSES as f64)
    }

    fn processor_seconds(&self) -> Result<f64> {
        let figures = std::fs::read_to_string(format!("/proc/{}/schedstat", self.child.id()))?;
        Ok(figures.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
    }

    pub fn time_answer(&mut self, key: u8, answer: &str) -> Result<f64> {
        self.started = Instant::now();
        self.terminal.write_all(&[key])?;
        self.time_until(answer)
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        status_megabytes(self.child.id(), "VmHWM:").context("the view ended")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
