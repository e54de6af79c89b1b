//! What each kind of probe puts in its record.

use super::arch::Context;
use super::ring::{Record, Ring};
use super::{doorbell, objects, peek, stack};
use crate::layout::Request;
use crate::probe::{Probe, ProbeKind};

/// Called by the trampoline.
pub(super) extern "C" fn on_probe(context: &Context, word: u32) {
    let (Some(_), Some(probe)) = (Ring::open(), Probe::from_word(word)) else { return };
    let arguments @ [first, second, third, fourth, fifth, sixth] = context.arguments();
    let values = [first, second, third, fourth, fifth, sixth, 0, 0];
    let mut record = Record::new(probe, context.pc, context.sp(), values);
    record.header.caller = context.return_address();

    match probe.kind {
        ProbeKind::Dlopen | ProbeKind::Dlmopen => {
            record.texts[0] = peek::text(if probe.kind == ProbeKind::Dlopen { first } else { second });
            record.stack = Some(stack::whole(context));
            objects::expect_loads_from(record.header.sp);
        }
        ProbeKind::Dlsym | ProbeKind::Dlvsym => {
            record.texts[0] = peek::text(second);
            if probe.kind == ProbeKind::Dlvsym {
                record.texts[1] = peek::text(third);
            }
            record.stack = Some(stack::rationed(context));
        }
        ProbeKind::Dlclose | ProbeKind::Runtime | ProbeKind::Exit => {
            record.stack = Some(stack::whole(context))
        }
        ProbeKind::ImmediateExit if first as u8 == 0 => return,
        ProbeKind::ImmediateExit => record.stack = Some(stack::whole(context)),
        ProbeKind::Return => {
            record.header.values[0] = context.result();
            objects::stop_expecting_loads_from(record.header.sp);
        }
        ProbeKind::LinkMapChanged => return objects::scan(context),
        ProbeKind::Opened => {
            record.texts[0] = peek::text(arguments[usize::from(probe.detail) % arguments.len()]);
            record.header.values[0] = context.result();
        }
        ProbeKind::LoaderError | ProbeKind::LoaderException => {
            objects::scan_if_starting(context);
            record.texts = super::glibc::error_strings(probe.kind, arguments).map(peek::text);
            record.stack = Some(stack::rationed(context));
        }
        ProbeKind::Sigaction => {
            // The handler is the first member of `struct sigaction`; 0 and 1 are SIG_DFL and SIG_IGN.
            let Some(handler) = peek::word(second) else { return };
            record.header.values[1] = handler;
            record.stack = (handler > 1).then(|| stack::rationed(context));
        }
        ProbeKind::Kill if second as i32 == 0 => return,
        ProbeKind::Ptrace => return step_aside_for_tracer(first as u32, second as u32),
        ProbeKind::ExitHandlerCall => record.header.values[1] = context.register(probe.detail),
        ProbeKind::Kill
        | ProbeKind::TailJump
        | ProbeKind::RegisterExitHandler
        | ProbeKind::ExitHandlerReturn => {}
        ProbeKind::Load | ProbeKind::Unload | ProbeKind::Mark => return,
    }
    record.submit();
}

/// A thread can have only one tracer, and the job's own comes first.
fn step_aside_for_tracer(request: u32, target: u32) {
    const PTRACE_TRACEME: u32 = 0;
    const PTRACE_ATTACH: u32 = 16;
    const PTRACE_SEIZE: u32 = 0x4206;
    match request {
        PTRACE_TRACEME => doorbell::ring(Request::Release, 0),
        PTRACE_ATTACH | PTRACE_SEIZE if target != 0 => doorbell::ring(Request::Release, target.into()),
        _ => return,
    };
}
