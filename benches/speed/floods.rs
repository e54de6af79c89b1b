//! Jobs that do nothing but what ldtrace records: what it adds, as a share of what a peer adds.

use anyhow::Result;

use crate::lab::{LD_DEBUG, Lab, ROOT, RUN, in_turns};
use crate::table::{judged, time};

pub fn measure(lab: &Lab) -> Result<()> {
    lab.sh(&format!("gcc -O2 '{ROOT}/benches/programs/loader_loops.c' -o loops"))?;
    let shell_loop = "sh -c 'i=0; while [ $i -lt 500 ]; do /bin/true; i=$((i + 1)); done'";
    let ld_debug = ("LD_DEBUG", LD_DEBUG);
    for (name, job, (peer_name, peer)) in [
        ("a million `dlsym` calls, of one name", "./loops dlsym 1000000 1", ld_debug),
        ("a million `dlsym` calls, of seven names in turn", "./loops dlsym 1000000 7", ld_debug),
        ("10,000 `dlopen` and `dlclose` cycles", "./loops dlopen 10000", ld_debug),
        ("a shell loop of 500 tiny programs", shell_loop, ("strace -f", "strace -f -o debug.strace")),
    ] {
        let [untraced, traced, peer] = in_turns(7, |index| {
            lab.sh("rm -f debug.* job.ldtrace")?;
            lab.seconds(&format!("{} {job}", ["", RUN, peer][index]))
        })?;
        let (own, peer) = (traced.beyond(&untraced), peer.beyond(&untraced));
        let [base, own_time, peer_time] = [&untraced, &own, &peer].map(|series| time(series.median()));
        let beside = format!("untraced {base}; ldtrace adds {own_time}, {peer_name} {peer_time}");
        judged(name, own.over(&peer), 0.5, "x", &beside);
    }
    Ok(())
}
