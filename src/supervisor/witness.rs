//! A small process that shares ldtrace's process group and does nothing but collect signals.
//!
//! A signal sent to ldtrace alone must be passed to the job; one sent to the whole group, or to every
//! process of a batch job, has reached the job already. `siginfo` does not tell the two apart, but only
//! the second kind reaches the witness too.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ldtrace_model::Pid;
use ldtrace_model::signal::Signal;

use crate::procfs::Status;
use crate::sys::process;
use crate::sys::signals::{self, SignalInfo, SignalSet};

/// For a sender that signals each process in turn. Real-time signals come in bursts, and do not wait.
const GRACE: Duration = Duration::from_millis(25);
const POLL: Duration = Duration::from_millis(20);
const SIGCONT: Signal = Signal(libc::SIGCONT);

/// A signal and its sender. With signal zero: ldtrace is about to stop, or has woken.
type Question = [u32; 2];

pub struct Witness {
    pub pid: Pid,
    socket: UnixStream,
    /// Each came again before the witness had answered, which may have seen the two as one.
    maybe_merged: Vec<Question>,
}

impl Witness {
    pub fn start(job: Pid) -> io::Result<Self> {
        let (socket, own_end) = UnixStream::pair()?;
        let ldtrace = std::process::id();
        let open = process::open_descriptors()?;
        let pid = process::fork(|| {
            // So that `pkill ldtrace` does not look like a signal to the whole job.
            process::rename(c"signal-witness");
            signals::set_mask(SignalSet(u64::MAX));
            process::close_inherited(
                open.into_iter().filter(|&descriptor| descriptor != own_end.as_raw_fd()),
            );
            serve(&own_end, ldtrace, job).is_err().into()
        })?;
        Ok(Self { pid, socket, maybe_merged: Vec::new() })
    }

    pub fn also_got(&mut self, info: SignalInfo) -> bool {
        let (question, mut answer) = ([info.signal.0 as u32, info.sender.unwrap_or(0)], [0]);
        let answered = self.ask(question).and_then(|()| (&self.socket).read_exact(&mut answer));
        let (has_it, was_merged) = (answered.is_ok() && answer == [1], self.maybe_merged.contains(&question));
        self.maybe_merged.retain(|[signal, _]| *signal != question[0]);
        let is_pending_again = || Status::of(std::process::id()).signals("ShdPnd").contains(info.signal);
        if has_it && !info.signal.is_real_time() && is_pending_again() {
            self.maybe_merged.push(question);
        }
        has_it || was_merged
    }

    /// Stops ldtrace until a SIGCONT reaches it, or reaches only the job, which cannot go on without it.
    pub fn stop_ldtrace(&self, signal: Signal) {
        _ = self.ask([0, 1]);
        signals::take_default_action(signal);
        _ = self.ask([0, 0]);
    }

    fn ask(&self, question: Question) -> io::Result<()> {
        // A SIGSTOP to the group stops the witness too, and a SIGCONT to ldtrace alone does not wake it.
        let status = Status::of(self.pid);
        if status.is_stopped() || status.signals("ShdPnd").contains(Signal(libc::SIGSTOP)) {
            signals::send(self.pid, SIGCONT, None);
        }
        (&self.socket).write_all(bytemuck::bytes_of(&question))
    }
}

/// Ends when ldtrace does, which closes the socket.
fn serve(mut socket: &UnixStream, ldtrace: Pid, job: Pid) -> io::Result<()> {
    loop {
        let mut question: Question = [0; 2];
        match socket.read_exact(bytemuck::bytes_of_mut(&mut question)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let status = Status::of(job);
                if status.signals("ShdPnd").contains(SIGCONT) || !status.is_stopped() {
                    signals::send(ldtrace, SIGCONT, None);
                }
                continue;
            }
            result => result?,
        }
        match question {
            [0, is_stopping] => socket.set_read_timeout((is_stopping == 1).then_some(POLL))?,
            [signal, sender] => {
                let signal = Signal(signal as i32);
                let grace = if signal.is_real_time() { Duration::ZERO } else { GRACE };
                let mut pending = std::iter::from_fn(|| signals::wait_for(SignalSet::of(signal), grace));
                socket.write_all(&[pending.any(|got| got.sender.unwrap_or(0) == sender).into()])?;
            }
        }
    }
}
