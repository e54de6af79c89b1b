//! Handlers that print a header and then a frame a line: UCX, MXM, MVAPICH, Intel Fortran, glog, and any that
//! calls glibc's `backtrace_symbols`.

use ldtrace_model::signal::{Signal, code};
use rustc_hash::FxHashMap;

use super::assembler::{Assembler, is_worth_keeping};
use super::syntax::{
    frame_of, function, glibc_frame, group, hex, number, signal, tagged_origin, with_source,
};
use crate::logs::facts::{Crash, Origin, Printer};
use crate::logs::frame::Frame;
use crate::logs::lines::Line;

pub fn read(lines: &mut Vec<Line>) -> Vec<Crash> {
    let mut assembler = Assembler::default();
    let mut by_tid: FxHashMap<u32, usize> = FxHashMap::default();
    let start = pattern!(r"=== backtrace (?:\(tid: *(?<tid>[0-9]+)\) )?===|Image +PC +Routine|Backtrace:");
    lines.retain_mut(|line| {
        // MVAPICH labels its own lines.
        if line.text.contains(":mpi_rank_") {
            let label = pattern!(r":mpi_rank_(?<rank>[0-9]+)\]").captures(&line.text);
            line.rank = line.rank.or(label.and_then(|label| number(&label, "rank")));
        }
        if let Some((number, frame)) = frame(&line.text) {
            assembler.add(line, Printer::Handler, number, frame);
        } else if let Some((crash, tid)) = ucx_header(line).or_else(|| Some((other_header(line)?, None))) {
            let index = assembler.announce(line, crash);
            by_tid.extend(tid.map(|tid| (tid, index)));
        } else if let Some(start) = start.captures(&line.text) {
            assembler.expect(line, number(&start, "tid").and_then(|tid| by_tid.remove(&tid)));
        } else {
            assembler.pass(line);
            return true;
        }
        false
    });
    assembler.crashes.retain(is_worth_keeping);
    assembler.crashes
}

/// Also gives the thread, by which its backtrace is announced.
fn ucx_header(line: &Line) -> Option<(Crash, Option<u32>)> {
    let header = pattern!(concat!(
        r"\[[^\[\]:]+:\w+ *:\w+(?:: *(?<tid>\w+))?\s*\] +(?:Caught signal (?<signal>[0-9]+)(?<cause>.*)",
        r"|\S+:[0-9]+ +(?<message>(?:Assertion|Fatal:) .*))"
    ));
    let found = header.captures(&line.text)?;
    let cause = group(&found, "cause").unwrap_or_default();
    let codes = [
        ("Sent by the kernel", code::KERNEL),
        ("tkill", libc::SI_TKILL),
        ("kill(2)", libc::SI_USER),
        ("not mapped", code::SEGV_NOT_MAPPED),
        ("integer divide", code::FPE_INTEGER_DIVIDE),
    ];
    let crash = Crash {
        code: codes.iter().find(|(text, _)| cause.contains(text)).map(|known| known.1),
        address: address(cause),
        message: group(&found, "message").map(Into::into),
        ..Crash::new(
            tagged_origin(line),
            Printer::Ucx,
            group(&found, "signal").map_or(Some(Signal::ABRT), signal),
        )
    };
    Some((crash, number(&found, "tid")))
}

fn other_header(line: &Line) -> Option<Crash> {
    let header = pattern!(concat!(
        r"(?:(?:[Cc]aught|[Rr]eceived|[Gg]ot|Error:) (?:fatal )?signal:? (?:number )?|Caught error: .*\(signal ",
        r"|\*\*\* (?:Caught )?|^Segmentation fault: |forrtl: \w+ \([0-9]+\): (?:process \w+ \()?)(?<signal>[0-9]{1,2}\b|SIG[A-Z]+)"
    ));
    // Stars announce more than signals.
    let found =
        header.captures(&line.text).filter(|found| !found[0].starts_with('*') || found[0].contains("SIG"))?;
    let signal = signal(&found["signal"]);
    Some(Crash { address: address(&line.text), ..Crash::new(Origin::of(line), Printer::Handler, signal) })
}

fn address(text: &str) -> Option<u64> {
    hex(&pattern!(r"(?:at address |SIG(?:SEGV|BUS) \(@)(\(nil\)|0x[0-9a-f]+)").captures(text)?[1])
}

fn frame(text: &str) -> Option<(Option<u32>, Frame)> {
    // Python 3.14 prints the C stack too.
    let python = pattern!(
        r#"Binary file "(?<path>[^"]*)"(?:, at (?<symbol>[^+ ]*)\+(?<offset>0x[0-9a-f]+))? \[(?<address>0x[0-9a-f]+)\]"#
    );
    let with_bfd = pattern!(
        r"(?:^|\s)(?<number>[0-9]+) +(?<offset>0x[0-9a-f]{16}) +(?<function>\S.*?)\(\) +(?<file>\S*):(?<line>[0-9]+)"
    );
    let intel = pattern!(
        r"(?<path>\S+) +(?<address>[0-9A-F]{16}) +(?<function>\S+) +(?<line>[0-9]+|Unknown) +(?<file>\S+)$"
    );
    let glog = pattern!(
        r"^(?:\(.*pid=.*\) +)?@ +(?<address>0x[0-9a-f]+) +(?:(?:\(unknown\)|[0-9]+) +)?(?<function>\S.*)"
    );
    if let Some(found) = python.captures(text) {
        return Some((None, frame_of(&found)));
    }
    if let Some((before, frame)) =
        glibc_frame(text).filter(|(_, frame)| frame.path.is_some() || frame.address > Some(0xffff))
    {
        let numbering = pattern!(r"(?:^|[\s#\[(])(?<number>[0-9]{1,4})[:.\])]*\s*$").captures(before);
        return Some((numbering.and_then(|found| number(&found, "number")), frame));
    }
    let found = with_bfd.captures(text).or_else(|| intel.captures(text)).or_else(|| glog.captures(text))?;
    let frame = Frame { function: function(&found["function"]), ..frame_of(&found) };
    Some((number(&found, "number"), with_source(frame, &found)))
}
