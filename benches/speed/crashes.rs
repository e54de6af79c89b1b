//! Jobs that crash, report included, beside gdb.

use anyhow::{Result, ensure};

use crate::lab::{GDB, Lab, ROOT, RUN, SCIPY, Series, in_turns};
use crate::table::{judged, time};

const DWARF_BYTES: u64 = 520_000_000;

pub fn measure(lab: &Lab) -> Result<()> {
    let sample = format!("'{ROOT}/samples/codec-lookup'");
    lab.sh(&format!("gcc -g -shared -fPIC {sample}/codec.c -o libcodec.so; gcc -g {sample}/host.c -o host"))?;
    let python = format!("python3 -c '{SCIPY}, ctypes; ctypes.string_at(8)'");
    for (name, job) in [("a small C program", "./host"), ("Python with scipy", &python)] {
        let [untraced, traced, gdb] = crash_in_turns(lab, 15, job)?;
        let (own, peer) = (traced.beyond(&untraced), gdb.beyond(&untraced));
        let beside = format!("ldtrace adds {}, gdb {}", time(own.median()), time(peer.median()));
        judged(name, own.over(&peer), 0.25, "x", &beside);
    }

    link_large_program(lab)?;
    let [_, traced, gdb] = crash_in_turns(lab, 1, "./large")?;
    let beside = format!("ldtrace {}, gdb {}", time(traced.median()), time(gdb.median()));
    judged("a program with 520 MB of DWARF: time", traced.over(&gdb), 0.2, "x", &beside);
    let [own, peer] =
        [lab.peak_megabytes(&format!("{RUN} ./large"))?, lab.peak_megabytes(&format!("{GDB} ./large"))?];
    judged("the same: memory", own / peer, 0.5, "x", &format!("ldtrace {own:.0} MB, gdb {peer:.0} MB"));
    Ok(())
}

fn crash_in_turns(lab: &Lab, rounds: usize, job: &str) -> Result<[Series; 3]> {
    let series = in_turns(rounds, |index| Ok(lab.attempt(&format!("{} {job}", ["", RUN, GDB][index]))?.0))?;
    lab.sh("ldtrace report job.ldtrace | grep -q '^error'").map(|()| series)
}

/// As in a large C++ project, each unit describes the same templates again.
fn link_large_program(lab: &Lab) -> Result<()> {
    lab.sh(&format!(
        "g++ -g -c '{ROOT}/benches/programs/many_types.cpp' -o unit.o; gcc -g -c '{ROOT}/tests/programs/inlined_fault.c' -o main.o
        objcopy --dump-section .debug_info=info unit.o"
    ))?;
    let units = DWARF_BYTES.div_ceil(lab.file("info").metadata()?.len());
    lab.sh(&format!("g++ {} main.o -o large", "unit.o ".repeat(units as usize)))?;
    ensure!(lab.file("large").metadata()?.len() > DWARF_BYTES, "the linker dropped the copies");
    Ok(())
}
