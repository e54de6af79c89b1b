//! What each kind of probe puts in its record.

use super::arch::Context;
use super::doorbell::hazards;
use super::ring::{Record, Ring};
use super::{config, doorbell, exec, kernel, musl, objects, output, peek, stack, stamps};
use crate::layout::Request;
use crate::probe::{Probe, ProbeKind};

const SIGKILL: i32 = 9;
const ENOENT: i64 = 2;
const EFAULT: i64 = 14;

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
            // Python looks this up in each module that it has just opened, with the same long stack.
            let is_import = record.texts[0].first_chunk() == Some(b"PyInit_");
            record.stack =
                Some(if is_import { stack::nearest_callers(context) } else { stack::rationed(context) });
        }
        ProbeKind::Dlclose | ProbeKind::Runtime => record.stack = Some(stack::whole(context)),
        // The launcher may kill ldtrace too, so the call waits until its record is saved.
        ProbeKind::Abort => {
            record.stack = Some(stack::whole(context));
            record.submit();
            doorbell::ring(Request::InspectExit, true.into());
            return;
        }
        ProbeKind::Exit => {
            output::expect_complaint();
            record.stack = Some(stack::whole(context));
        }
        // musl's loader gives up through libc.
        ProbeKind::ImmediateExit if musl::is_the_loader() && objects::is_starting() => {
            return objects::scan(context);
        }
        ProbeKind::ImmediateExit => return on_last_exit(context, record, first as u8),
        ProbeKind::Fork | ProbeKind::CreateThread | ProbeKind::RegisterForkHandlers | ProbeKind::User => {
            record.stack = Some(stack::rationed(context))
        }
        ProbeKind::RegisterUnownedForkHandlers => {
            record.header.values[3] = 0;
            record.stack = Some(stack::rationed(context));
            record_as(ProbeKind::RegisterForkHandlers, &mut record);
        }
        ProbeKind::CreateThreadKey => record.stack = (second != 0).then(|| stack::rationed(context)),
        ProbeKind::Setenv | ProbeKind::Unsetenv | ProbeKind::Putenv => {
            // The value is never stored. It is passed on so that a credential can be hidden wherever it turns up.
            let mut parts = peek::text(first).splitn(2, |&byte| byte == b'=');
            record.texts = [(); 2].map(|()| parts.next().unwrap_or_default());
            if probe.kind == ProbeKind::Setenv {
                record.texts[1] = peek::text(second);
            }
            record.stack = Some(stack::once_in_a_loop(context));
        }
        ProbeKind::ExecFailed => {
            exec::note_failure();
            record.texts[0] = peek::text(first);
            record.header.values = [context.result(), 0, 0, 0, 0, 0, 0, 0];
            if context.result() as i64 == -EFAULT {
                let [argument, index, pointer] = exec::bad_pointer(first, second, third).unwrap_or_default();
                record.header.values = [context.result(), argument, index, pointer, 0, 0, 0, 0];
                record.stack = Some(stack::whole(context));
            }
            if context.result() as i64 == -ENOENT && exec::is_worth_explaining(first) {
                record.submit();
                doorbell::ring(Request::FindInterpreter, first);
                return;
            }
        }
        ProbeKind::Write => match output::written(first as u32, second, third) {
            Some(text) => record.texts[0] = text,
            None => return,
        },
        ProbeKind::LoaderOutput | ProbeKind::StreamOutput if objects::is_starting() => {
            objects::scan_if_starting(context);
            record_as(ProbeKind::LoaderOutput, &mut record);
            return output::submit_loader_output(&mut record, first as u32, second, third);
        }
        ProbeKind::LoaderOutput => return,
        ProbeKind::StreamOutput => {
            record_as(ProbeKind::Write, &mut record);
            return output::submit_stream_output(&mut record, first as u32, second, third);
        }
        ProbeKind::Raise if first as i32 != SIGKILL => return,
        ProbeKind::Return => {
            record.header.values[0] = context.result();
            objects::stop_expecting_loads_from(record.header.sp);
            if probe.detail != 0 && context.result() as i32 == 0 {
                record.submit();
                return pass_milestone(context.return_address());
            }
        }
        ProbeKind::BeforeMain if probe.detail != 0 => return pass_milestone(context.pc),
        ProbeKind::BeforeMain => return pass_milestone(context.return_address()),
        ProbeKind::LinkMapChanged if musl::is_the_loader() => {
            return musl::on_link_map_hook(context, probe.detail != 0);
        }
        ProbeKind::LinkMapChanged => return objects::scan(context),
        ProbeKind::Opened => {
            record.texts[0] = peek::text(arguments[usize::from(probe.detail) % arguments.len()]);
            record.header.values[0] = context.result();
            if context.result() as i32 >= 0 {
                stamps::note_opened(record.texts[0], context.result());
            }
        }
        ProbeKind::Opening => return musl::note_path(first),
        ProbeKind::OpenReturned => {
            let (path, result) = musl::opened(context.result() as i32);
            (record.texts[0], record.header.values[0]) = (peek::text(path), result as u64);
            record_as(ProbeKind::Opened, &mut record);
        }
        ProbeKind::ErrorPrinted => {
            musl::scan_if_loading(context);
            output::expect_complaint();
            (record.texts[1], record.header.values[0]) = (peek::text(context.register(probe.detail)), 0);
            record_as(ProbeKind::LoaderError, &mut record);
        }
        ProbeKind::LoaderError | ProbeKind::LoaderException => {
            objects::scan_if_starting(context);
            output::expect_complaint();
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
        ProbeKind::Ptrace => return hazards::before_ptrace(first, second),
        ProbeKind::Exec => return hazards::before_exec(kernel::CURRENT_FOLDER, first),
        ProbeKind::ExecAt => return hazards::before_exec(first, second),
        ProbeKind::ExecDescriptor => return hazards::before_exec(first, c"".as_ptr() as u64),
        ProbeKind::Prctl => return hazards::before_prctl(first, second, third),
        ProbeKind::SystemCall => return hazards::before_system_call(arguments),
        ProbeKind::ExitHandlerCall => record.header.values[1] = context.register(probe.detail),
        ProbeKind::ExitHandlerChosen => {
            let [function, argument] =
                probe.detail.to_le_bytes().map(|number| context.register(number.into()));
            [record.header.values[1], record.header.values[0]] = musl::unwrapped(function, argument);
            record_as(ProbeKind::ExitHandlerCall, &mut record);
        }
        ProbeKind::RegisterExitHandler => {
            [record.header.values[0], record.header.values[1]] = musl::unwrapped(first, second)
        }
        ProbeKind::Kill
        | ProbeKind::TailJump
        | ProbeKind::Raise
        | ProbeKind::RoutineEnd
        | ProbeKind::DeleteThreadKey
        | ProbeKind::RegisterOnExit
        | ProbeKind::ExitHandlerReturn => {}
        ProbeKind::Load | ProbeKind::Unload | ProbeKind::Mark | ProbeKind::Script => return,
    }
    record.submit();
}

fn record_as(kind: ProbeKind, record: &mut Record) {
    record.header.probe = Probe::from(kind).to_word();
}

fn pass_milestone(caller: u64) {
    doorbell::ring(Request::Milestone, caller);
}

fn on_last_exit<'call>(context: &'call Context, mut record: Record<'call>, status: u8) {
    if status != 0 {
        record.stack = Some(stack::whole(context));
        record.submit();
    }
    // It may be a child of `vfork` that was let go, and a bell that nobody answers would stop its parent's recording.
    if exec::has_failed_in_this_thread() && config().inspects_every_exit == 0 {
        return;
    }
    let has_failed = status != 0 && objects::has_libraries() && !exec::has_failed_in_this_thread();
    if has_failed || config().inspects_every_exit != 0 {
        doorbell::ring(Request::InspectExit, has_failed.into());
    } else if objects::has_libraries() && config().is_awaited != 0 {
        // ldtrace can read the destructors' records while the kernel takes the process apart.
        doorbell::ring(Request::Drain, 0);
    }
}
