//! The signal that ended the process, and the fault behind it where a handler raised it again.

use ldtrace_model::Pid;
use ldtrace_model::event::AccessKind;
use ldtrace_model::signal::{Signal, code};
use ldtrace_model::tables::{FrameKind, Location};

use super::threads::{Remains, Walk};
use crate::arch::{Registers, SignalFrame};
use crate::memory::{Memory, ReadAhead, read_value};
use crate::sys::signals::SignalInfo;

/// The red zone, the vector registers and the rest of a signal frame.
const SIGNAL_FRAME_REACH: u64 = 16 << 10;
const RAISING_FUNCTIONS: [&str; 6] = ["raise", "gsignal", "abort", "kill", "pthread_kill", "tgkill"];
/// How deep in libc a thread is when its own signal arrives.
const RAISING_FRAMES: usize = 4;
/// As the kernel gives it for a sender in another pid namespace.
const UNKNOWN_SENDER: Pid = 0;
const SEGV_NO_PERMISSION: i32 = 2;

/// One signal, as it reached the thread.
pub struct Arrival {
    pub info: SignalInfo,
    pub registers: Registers,
    /// A place in the handler that it went to, if that is still on the stack.
    pub handler: Option<Location>,
}

struct Raising {
    signal: Option<Signal>,
    is_abort: bool,
}

pub fn read_signal_info(memory: &dyn Memory, address: u64) -> Option<SignalInfo> {
    let [signal, _, code, _, sender, upper] = read_value::<[i32; 6]>(memory, address)?;
    Some(SignalInfo {
        signal: Signal(signal),
        code,
        sender: [libc::SI_USER, libc::SI_QUEUE, libc::SI_TKILL].contains(&code).then_some(sender as Pid),
        address: u64::from(sender as u32) | u64::from(upper as u32) << 32,
        value: None,
    })
}

fn sent(signal: Signal, sender: Option<Pid>) -> SignalInfo {
    SignalInfo { signal, code: libc::SI_TKILL, sender, address: 0, value: None }
}

impl Remains<'_> {
    /// Oldest first, given the walk of the thread that took the last.
    pub fn arrivals(&self, walk: &Walk) -> Vec<Arrival> {
        let notes = &self.dump.notes;
        let (Some(signal), Some(&registers)) = (notes.signal, walk.registers.first()) else {
            return Vec::new();
        };
        let raising = self.raising(walk, 0);
        // In a static program without names, `abort` would not be recognised.
        let has_names =
            walk.stack.frames.iter().take(RAISING_FRAMES).any(|&frame| self.function(frame).is_some());
        let (is_raising, raises_without_abort) =
            (raising.is_some(), has_names && raising.is_some_and(|it| !it.is_abort));
        let last = notes.signal_info.unwrap_or_else(|| {
            let fault = (!is_raising).then(|| self.evident_fault(&registers, signal)).flatten();
            fault.unwrap_or(sent(signal, is_raising.then_some(notes.pid)))
        });
        let last = self.overflow_behind(&last, &registers).unwrap_or(last);
        let mut arrivals = vec![Arrival { info: last, registers, handler: None }];
        if !signal.is_fault() {
            return arrivals;
        }

        // A signal is blocked in its own handler, so one raised there arrives after the handler has returned.
        if last.sender == Some(notes.pid) && !is_raising {
            let left = self.left_frame(&registers).and_then(|frame| self.cause(&frame, &last, None));
            let info = left.or_else(|| self.evident_fault(&registers, signal));
            arrivals.extend(info.map(|info| Arrival { info, registers, handler: None }));
        }
        let frames = &walk.stack.frames;
        for index in (1..frames.len()).filter(|&index| frames[index].kind == FrameKind::Interrupted) {
            let later = arrivals.last().map_or(last, |later| later.info);
            let frame = walk.registers[index - 1]
                .sp()
                .and_then(|sp| (self.dump.machine.signal_frame)(sp, self.memory));
            let raised = self.raising(walk, index);
            // A crash reporter passes on what it got with `raise`, where any other handler would call `abort`.
            let is_passed_on = raised.is_none() && arrivals.len() == 1 && raises_without_abort;
            let cause = frame.and_then(|frame| self.cause(&frame, &later, raised));
            let Some(info) = cause.or(is_passed_on.then(|| sent(signal, Some(UNKNOWN_SENDER)))) else {
                break;
            };
            let handler =
                index.checked_sub(2).map(|handler| frames[handler]).filter(|&frame| !self.is_in_glibc(frame));
            let handler = handler.map(|frame| Location { offset: frame.lookup_offset(), ..frame.location });
            arrivals.push(Arrival { info, registers: walk.registers[index], handler });
        }
        arrivals.reverse();
        arrivals
    }

    /// With no room on the stack to run a fault's handler, the kernel sends a SIGSEGV that has no address.
    fn overflow_behind(&self, last: &SignalInfo, registers: &Registers) -> Option<SignalInfo> {
        let sp = registers.sp().filter(|_| (last.signal, last.code) == (Signal::SEGV, code::KERNEL))?;
        let room = self.mapping_at(sp.wrapping_sub(SIGNAL_FRAME_REACH));
        let is_full = room.is_none_or(|mapping| !mapping.permissions.contains('w'));
        self.evident_fault(registers, Signal::SEGV)
            .filter(|fault| is_full && fault.address.abs_diff(sp) < 1 << 32)
    }

    /// What the thread was doing in this frame, if it was sending itself a signal.
    fn raising(&self, walk: &Walk, index: usize) -> Option<Raising> {
        let frames = walk.stack.frames[index..].iter().enumerate();
        let own = frames.take_while(|(depth, frame)| *depth == 0 || frame.kind != FrameKind::Interrupted);
        let mut names: Vec<_> =
            own.take(RAISING_FRAMES).filter_map(|(_, &frame)| self.function(frame)).collect();
        names.retain(|name| RAISING_FUNCTIONS.contains(&name.as_str()));
        // The arguments of `tgkill` are still there, unless glibc had signals blocked around it.
        let argument = |position: usize| walk.registers[index].get(self.dump.machine.arguments[position]);
        let number =
            argument(2).filter(|number| (1..=64).contains(number) && argument(1) == Some(walk.tid.into()));
        let signal = number.map(|number| Signal(number as i32));
        let is_abort = names.iter().any(|name| name == "abort");
        let signal = signal.or(is_abort.then_some(Signal::ABRT));
        (signal.is_some() || !names.is_empty()).then_some(Raising { signal, is_abort })
    }

    /// The frame of a handler that has just returned to these registers, if it ran on the same stack.
    fn left_frame(&self, registers: &Registers) -> Option<SignalFrame> {
        let (sp, memory) = (registers.sp()? & !15, ReadAhead::new(self.memory));
        let places = (1..SIGNAL_FRAME_REACH / 16).map(|step| sp.wrapping_sub(16 * step));
        let mut frames = places.filter_map(|place| (self.dump.machine.signal_frame)(place, &memory));
        frames.find(|frame| frame.interrupted.values() == registers.values())
    }

    /// The signal that a frame was made for, if it led to the `later` one. A timer's signal did not.
    fn cause(&self, frame: &SignalFrame, later: &SignalInfo, raised: Option<Raising>) -> Option<SignalInfo> {
        let own_pid = Some(self.dump.notes.pid);
        let could_be = |signal| frame.possible_faults.contains(&signal);
        // Unless the handler asked for it, this is whatever was on the stack before.
        let saved = read_signal_info(self.memory, frame.info).filter(|info| {
            let is_about_frame = [frame.fault_address, frame.interrupted.pc()].contains(&Some(info.address));
            let is_fault =
                could_be(info.signal) && (info.code == code::KERNEL || (info.code > 0 && is_about_frame));
            is_fault || (info.signal == later.signal && info.sender.is_some() && info.sender != own_pid)
        });
        let is_repeated = could_be(later.signal) && later.sender == own_pid;
        let repeated =
            || is_repeated.then(|| self.fault(later.signal, frame.fault_address, &frame.interrupted));
        let evident = || {
            let fault = could_be(Signal::SEGV).then(|| self.evident_fault(&frame.interrupted, Signal::SEGV));
            fault.flatten()
        };
        match raised {
            Some(raised) => {
                raised.signal.filter(|signal| signal.is_fault()).map(|signal| sent(signal, own_pid))
            }
            None if frame.fault_address.is_none() => saved.or_else(repeated).or_else(evident),
            // qemu saves no true address on ppc64le, so the instruction is asked first.
            None => saved.or_else(evident).or_else(repeated),
        }
    }

    /// The fault that the next instruction cannot but take.
    fn evident_fault(&self, registers: &Registers, signal: Signal) -> Option<SignalInfo> {
        if [Signal::ILL, Signal::FPE].contains(&signal) {
            return Some(self.fault(signal, None, registers));
        }
        let forbids = |&(address, permission): &(u64, char)| match self.mapping_at(address) {
            Some(mapping) if signal == Signal::BUS => {
                !mapping.name.as_os_str().is_empty() && permission != 'x'
            }
            Some(mapping) => !mapping.permissions.contains(permission),
            None => signal == Signal::SEGV,
        };
        let accesses = (self.dump.machine.accesses)(registers, self.memory).into_iter();
        let uses =
            accesses.map(|access| (access.address, if access.kind == AccessKind::Write { 'w' } else { 'r' }));
        let (address, _) = std::iter::once((registers.pc()?, 'x')).chain(uses).find(forbids)?;
        matches!(signal, Signal::SEGV | Signal::BUS).then(|| self.fault(signal, Some(address), registers))
    }

    /// What the kernel would have said.
    fn fault(&self, signal: Signal, address: Option<u64>, registers: &Registers) -> SignalInfo {
        let (code, address) = match (signal, address) {
            (Signal::SEGV | Signal::BUS, None) => (code::KERNEL, 0),
            (Signal::SEGV, Some(address)) if self.mapping_at(address).is_none() => {
                (code::SEGV_NOT_MAPPED, address)
            }
            (Signal::SEGV | Signal::BUS, Some(address)) => (SEGV_NO_PERMISSION, address),
            // There is no telling which arithmetic went wrong, unless it was a division of integers.
            (Signal::FPE, _) if !self.divides_integers(registers) => (code::KERNEL, 0),
            _ => (1, registers.pc().unwrap_or(0)),
        };
        SignalInfo { signal, code, sender: None, address, value: None }
    }

    fn divides_integers(&self, registers: &Registers) -> bool {
        let text = crate::arch::decode_fault(registers, self.memory, None).map(|decoded| decoded.text);
        text.is_some_and(|text| {
            let mnemonic = text.split(' ').next().unwrap_or_default();
            ["div", "idiv"].contains(&mnemonic.trim_end_matches(['b', 'w', 'l', 'q']))
        })
    }
}
