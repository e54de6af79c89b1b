//! Checks every folder of `samples/` against its `case.toml`. `samples/README.md` has the keys.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ldtrace_model::report::{MAX_SUMMARY_CHARS, Severity};
use serde::Deserialize;

use crate::support::{Outcome, Scratch, TRACE, cache, finish};

const FIRST_SCREEN_LINES: usize = 60;
const DIFF_TOP_LINES: usize = 8;
/// With one core busy, a race goes another way in two runs of three.
const RACE_ATTEMPTS: usize = 20;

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
    #[serde(default)]
    is_race: bool,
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

/// Where a sample runs.
pub trait Host {
    /// Long enough for a sample to get to where it hangs.
    const TIMEOUT: &str;
    fn build(&self, scratch: &Scratch, script: &str);
    fn finish(&mut self, scratch: &Scratch, command: &mut Command) -> Outcome;
}

pub struct ThisMachine;

impl Host for ThisMachine {
    const TIMEOUT: &str = "3s";

    fn build(&self, scratch: &Scratch, script: &str) {
        scratch.sh(script);
    }

    fn finish(&mut self, _: &Scratch, command: &mut Command) -> Outcome {
        finish(command)
    }
}

/// Builds a sample. No other runs until the guard is dropped.
pub fn prepare(name: &str) -> (Scratch, Case, MutexGuard<'static, ()>) {
    prepare_for(&ThisMachine, name)
}

fn prepare_for(host: &impl Host, name: &str) -> (Scratch, Case, MutexGuard<'static, ()>) {
    /// Samples share what they install, and several need both cores to fail as described.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let scratch = Scratch::with(&[&format!("samples/{name}")]);
    let text = std::fs::read_to_string(scratch.file("case.toml")).unwrap();
    let text =
        text.replace("{dir}", scratch.path().to_str().unwrap()).replace("{cache}", cache().to_str().unwrap());
    let case: Case = toml::from_str(&text).unwrap();
    let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    case.setup.iter().chain([&case.build]).for_each(|script| host.build(&scratch, script));
    (scratch, case, turn)
}

pub fn check_on<H: Host>(host: &mut H, name: &str) {
    let (scratch, case, _turn) = prepare_for(host, name);
    let mut finish = |command: &mut Command| host.finish(&scratch, command);
    let job = shlex::split(&case.run).unwrap();
    let (options, ending) = if case.plain == "hang" {
        (&["--timeout", H::TIMEOUT][..], "exit 124")
    } else {
        (&[][..], &*case.plain)
    };
    let mut traced = finish(scratch.traced(options, &job).envs(&case.env));
    for _ in (0..RACE_ATTEMPTS).filter(|_| case.is_race) {
        if traced.ending() == ending && missing_evidence(&scratch.report_text(), &case).is_none() {
            break;
        }
        traced = finish(scratch.traced(options, &job).envs(&case.env));
    }
    assert_eq!(traced.ending(), ending, "{traced:#?}");
    if case.kind.contains("none") {
        check_healthy(
            &scratch,
            &traced,
            (case.plain != "hang").then(|| finish(scratch.command(&job).envs(&case.env))),
        );
    } else {
        check_diagnosis(&scratch, &case);
    }
    if let Some(fix) = &case.fixed_env {
        scratch.sh(&format!("mv {TRACE} bad"));
        assert_eq!(finish(scratch.traced(&[], &job).envs(&case.env).envs(fix)).ending(), "exit 0");
        assert!(!scratch.report().has_error(), "{}", scratch.report_text());
        check_diff(&scratch, fix);
    }
}

/// The trace is of the job with the fix.
fn check_diff(scratch: &Scratch, fix: &BTreeMap<String, String>) {
    let diff = scratch.ldtrace(&["diff", TRACE, "bad"]);
    let top = diff.stdout.lines().take(DIFF_TOP_LINES).collect::<String>();
    assert!(
        diff.ending() == "exit 1"
            && fix.iter().all(|(name, value)| top.contains(name) && top.contains(value)),
        "{diff:#?}"
    );
}

fn check_healthy(scratch: &Scratch, traced: &Outcome, untraced: Option<Outcome>) {
    let text = scratch.report_text();
    assert!(scratch.report().findings.iter().all(|finding| finding.severity == Severity::Note), "{text}");
    assert!(text.lines().count() == 1 || !traced.status.success(), "{text}");
    let Some(untraced) = untraced else { return };
    let [mut traced, mut untraced] =
        [traced, &untraced].map(|outcome| outcome.stdout.lines().collect::<Vec<_>>());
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
    assert_eq!(missing_evidence(&text, case), None, "{text}");
}

fn missing_evidence<'a>(report: &str, case: &'a Case) -> Option<&'a String> {
    let first_screen = || report.lines().take(FIRST_SCREEN_LINES);
    case.evidence.iter().find(|wanted| !first_screen().any(|line| line.contains(*wanted)))
}

macro_rules! samples {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            check_on(&mut ThisMachine, &stringify!($name).replace('_', "-"));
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
    alloc_log archive_tool audio_export audit_flush bank_transfer batch_render blas_join board_firmware
    build_steps bundled_app busy_loaders cad_import child_exit_join child_pool climate_ranks
    codec_lookup coll_plugin_ctor converge_check cpu_probe crash_logger custom_op deep_plugins
    exit_double_free exit_summary farewell_ok fast_hash filter_chain flow_check flux_pmi_dlclose
    flux_pmi_early_finalize font_cache frame_worker game_dice gpu_dispatch graph_export grid_sum
    guard_loader halo_exchange heat_slab hook_scan hot_reload index_upgrade invoice_print job_control
    job_spawner key_store label_printer layered_wrappers lazy_heap lazy_settings ledger_close
    licence_check line_buffer live_patch log_farewell mail_filter map_tiles menu_actions mesh_refine
    metrics_pump mpi_attr_cleanup mpi_call_counter mpi_custom_reduce mpi_early_rank mpi_module_path
    mpi_wrong_code mxnet_fork_efault name_lookup ocean_model ofi_put_null_handle once_driver op_registry
    optional_hook orbit_fit page_pool parallel_writer particle_bins photo_import pinned_buffer
    pixel_blend prefork_server print_queue probe_points profiler_plugin py_accel_choice py_cache_fork
    py_checksum py_child_assert py_compat_shim py_config_ext py_counted_heap py_event_bus
    py_executor_fork py_fastsum_import py_frame_rpc py_geo_fallback py_gil_ctor py_gil_worker
    py_idle_pool py_index_workers py_late_callback py_late_gather py_linear_job py_linker_script
    py_lint_run py_log_workers py_many_extensions py_mixed_solver py_rank_report py_store_handles
    py_token_count py_tree_depth py_two_gomps py_two_packages py_unit_names py_vector_kernels
    py_warm_cache py_watchdog py_worker_crash py_worker_waits quota_guard radar_view rate_limit
    reader_backends relocatable_kit request_worker resident_plugins ring_send route_table rpc_spawn
    rule_errors rules_daemon safe_fork scanner_driver script_host sensor_poll session_log shape_editor
    shape_rtti shared_common slow_backup smcuda_alltoallw_overflow smcuda_null_call snapshot_child
    soil_column solver_hooks spectrum_fork spell_check stencil_threads stock_sync stream_lock
    task_runner tax_report tenant_spaces text_search theme_switch thumb_pool ticket_desk tide_tables
    tidy_plugin trace_kit twin_codecs two_reports ucx_null_ops_info ucx_null_ops_mpi unit_catalog
    versioned_pair wave_solver weak_tracer zone_setup
}
