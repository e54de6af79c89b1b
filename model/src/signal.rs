//! Signals, by the numbers that Linux uses on every architecture that ldtrace reads.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Signal(pub i32);

const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
    "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ",
    "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

impl Signal {
    pub const ILL: Self = Self(libc::SIGILL);
    pub const TRAP: Self = Self(libc::SIGTRAP);
    pub const ABRT: Self = Self(libc::SIGABRT);
    pub const BUS: Self = Self(libc::SIGBUS);
    pub const FPE: Self = Self(libc::SIGFPE);
    pub const KILL: Self = Self(libc::SIGKILL);
    pub const SEGV: Self = Self(libc::SIGSEGV);
    pub const SYS: Self = Self(libc::SIGSYS);

    /// Whether a program gets this signal for something it did wrong.
    pub fn is_fault(self) -> bool {
        [Self::SEGV, Self::BUS, Self::ILL, Self::FPE, Self::TRAP, Self::SYS, Self::ABRT].contains(&self)
    }

    pub fn stops_by_default(self) -> bool {
        [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&self.0)
    }

    pub fn is_ignored_by_default(self) -> bool {
        [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT].contains(&self.0)
    }

    pub fn is_real_time(self) -> bool {
        self.0 > NAMES.len() as i32
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match NAMES.get(self.0.wrapping_sub(1) as usize) {
            Some(name) => write!(formatter, "SIG{name}"),
            None => write!(formatter, "SIG{}", self.0),
        }
    }
}

/// `si_code` values that the rules tell apart.
pub mod code {
    /// The kernel gives no address: on x86-64, a protection fault.
    pub const KERNEL: i32 = 0x80;
    pub const SEGV_NOT_MAPPED: i32 = 1;
    pub const FPE_INTEGER_DIVIDE: i32 = 1;
}
