//! Many cores are one job.

use super::{NULL_STORE, built_by};

#[test]
fn ranks_are_grouped_by_crash_site_with_the_odd_one_first() {
    let scratch = built_by("gcc");
    scratch.sh("mkdir cores");
    for (rank, step) in ["store", "store", "call", "store plain"].iter().enumerate() {
        scratch.dump(&format!(
            "SLURM_STEP_ID=0 SLURM_PROCID={rank} JOB_TOKEN=hunter2 ./app {step} --token=hunter2"
        ));
        scratch.sh(&format!("zstd <core >cores/core.app.{rank}.zst"));
    }
    let cores = scratch.core(&["cores", "cores/core.app.0.zst"]);
    let findings: Vec<_> = cores.report.findings.iter().map(|it| (&*it.summary, &*it.ranks)).collect();
    let odd = "SIGSEGV: call through a NULL pointer from run_step (app)";
    assert_eq!(findings, [(odd, &[2][..]), (NULL_STORE, &[0, 1, 3])]);
    let idle = cores.threads.last().unwrap();
    assert_eq!((idle.tids.len(), &*idle.ranks), (12, &[0, 1, 2, 3][..]));

    let text = scratch.core_text(&["cores"]);
    assert!(text.contains("ranks 0-1,3") && text.contains("2 errors in 4 cores with 20 threads"), "{text}");
    assert!(!scratch.core_text(&["--json", "cores"]).contains("hunter2"));
}
