//! Checks every folder of `samples/` against its `case.toml`. `samples/README.md` has the keys.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ldtrace_model::report::{MAX_SUMMARY_CHARS, Severity};
use serde::Deserialize;

use crate::support::{Outcome, Scratch, cache, finish};

const FIRST_SCREEN_LINES: usize = 60;

#[derive(Deserialize)]
pub struct Case {
    setup: Option<String>,
    build: String,
    pub run: String,
    plain: String,
    pub kind: Kinds,
    summary: Vec<String>,
    evidence: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    fixed_env: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Kinds {
    One(String),
    AnyOf(Vec<String>),
}

impl Kinds {
    pub fn contains(&self, kind: &str) -> bool {
        match self {
            Self::One(one) => one == kind,
            Self::AnyOf(kinds) => kinds.iter().any(|one| one == kind),
        }
    }
}

/// Builds a sample. No other runs until the guard is dropped.
pub fn prepare(name: &str) -> (Scratch, Case, MutexGuard<'static, ()>) {
    /// Samples share what they install, and several need both cores to fail as described.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let scratch = Scratch::with(&[&format!("samples/{name}")]);
    let text = std::fs::read_to_string(scratch.file("case.toml")).unwrap();
    let text =
        text.replace("{dir}", scratch.path().to_str().unwrap()).replace("{cache}", cache().to_str().unwrap());
    let case: Case = toml::from_str(&text).unwrap();
    let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    case.setup.iter().chain([&case.build]).for_each(|script| _ = scratch.sh(script));
    (scratch, case, turn)
}

fn check(name: &str) {
    let (scratch, case, _turn) = prepare(name);
    let job = shlex::split(&case.run).unwrap();
    let (options, ending) =
        if case.plain == "hang" { (&["--timeout", "3s"][..], "exit 124") } else { (&[][..], &*case.plain) };
    let traced = finish(scratch.traced(options, &job).envs(&case.env));
    assert_eq!(traced.ending(), ending, "{traced:#?}");
    if case.kind.contains("none") {
        check_healthy(&scratch, &traced, &finish(scratch.command(&job).envs(&case.env)));
    } else {
        check_diagnosis(&scratch, &case);
    }
    if let Some(fix) = &case.fixed_env {
        assert_eq!(finish(scratch.traced(&[], &job).envs(&case.env).envs(fix)).ending(), "exit 0");
        assert!(!scratch.report().has_error(), "{}", scratch.report_text());
    }
}

fn check_healthy(scratch: &Scratch, traced: &Outcome, untraced: &Outcome) {
    let text = scratch.report_text();
    assert!(scratch.report().findings.iter().all(|finding| finding.severity == Severity::Note), "{text}");
    assert_eq!(text.lines().count(), 1, "{text}");
    let [mut traced, mut untraced] =
        [traced, untraced].map(|outcome| outcome.stdout.lines().collect::<Vec<_>>());
    traced.sort_unstable();
    untraced.sort_unstable();
    assert_eq!(traced, untraced);
}

fn check_diagnosis(scratch: &Scratch, case: &Case) {
    let (report, text) = (scratch.report(), scratch.report_text());
    let first = report.findings.first().unwrap_or_else(|| panic!("{text}"));
    assert!(first.severity == Severity::Error && case.kind.contains(first.kind.name()), "{text}");
    assert!(first.summary.chars().count() <= MAX_SUMMARY_CHARS);
    for wanted in &case.summary {
        assert!(first.summary.contains(wanted), "the summary lacks {wanted}:\n{text}");
    }
    for wanted in &case.evidence {
        assert!(
            text.lines().take(FIRST_SCREEN_LINES).any(|line| line.contains(wanted)),
            "the report lacks {wanted}:\n{text}"
        );
    }
}

macro_rules! samples {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            check(&stringify!($name).replace('_', "-"));
        })*

        #[test]
        fn every_sample_is_checked() {
            let folders = std::fs::read_dir(format!("{}/samples", crate::support::ROOT)).unwrap().map(Result::unwrap);
            for name in folders.filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name().into_string().unwrap()) {
                assert!([$(stringify!($name)),*].contains(&&*name.replace('-', "_")), "{name} is not in the list");
            }
        }
    };
}

samples! {
    alloc_log batch_render build_steps bundled_app busy_loaders codec_lookup coll_plugin_ctor custom_op
    filter_chain flux_pmi_dlclose flux_pmi_early_finalize grid_sum halo_exchange hook_scan job_control
    layered_wrappers lazy_heap ledger_close licence_check metrics_pump mxnet_fork_efault
    ofi_put_null_handle page_pool parallel_writer particle_bins probe_points profiler_plugin
    py_counted_heap py_fastsum_import py_frame_rpc py_index_workers py_linear_job py_many_extensions
    py_rank_report py_two_packages py_vector_kernels py_warm_cache reader_backends relocatable_kit
    request_worker resident_plugins rules_daemon smcuda_alltoallw_overflow smcuda_null_call
    snapshot_child solver_hooks task_runner tenant_spaces text_search tidy_plugin two_reports
    ucx_null_ops_info ucx_null_ops_mpi
}
