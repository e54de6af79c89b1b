//! Samples that dump core: the diagnosis from the core alone, and the stacks beside gdb's.

use ldtrace_model::cores::CoreReport;

use super::summary;
use crate::samples::prepare;
use crate::support::Scratch;

const COMPARED_FRAMES: usize = 100;
/// An address and its offset in a library agree in these bits.
const WITHIN_PAGE: u64 = 0xfff;

fn check(name: &str, kind: &str, wanted: &[&str]) {
    let (scratch, case, turn) = prepare(name);
    let environment: String = case.env.iter().map(|(name, value)| format!("{name}='{value}' ")).collect();
    scratch.dump(&format!("{environment} {}", case.run));
    drop(turn);
    let (cores, text) = (scratch.core(&["core"]), scratch.core_text(&["core"]));
    assert_eq!(cores.report.findings[0].kind.name(), kind, "{text}");
    for wanted in wanted {
        assert!(summary(&cores).contains(wanted), "the summary lacks {wanted}:\n{text}");
    }
    assert_eq!(cores.report.not_seen, [""; 0]);
    compare_with_gdb(&scratch, &cores);
}

fn compare_with_gdb(scratch: &Scratch, cores: &CoreReport) {
    // Without DWARF's call sites, gdb shows the frames that are really on the stack.
    let listing = scratch.sh(&format!(
        "program=$(eu-readelf -n core | sed -n '/ FILE$/{{n;n;s|^[^/]*||;p}}')
        objcopy -g \"$program\" program; for library in *.so; do objcopy -g $library || true; done
        gdb -nx -batch -iex 'set debug-file-directory /none' -iex 'set auto-load off' -ex 'set backtrace past-main' \
            -ex 'thread apply all frame apply {COMPARED_FRAMES} -q print/x $pc' program core"
    ));
    let threads: Vec<_> = listing.split("\nThread ").skip(1).collect();
    assert_eq!(threads.len(), cores.threads.iter().map(|group| group.tids.len()).sum::<usize>(), "{listing}");
    for group in &cores.threads {
        let native = group.stack.iter().filter(|frame| !frame.inlined && !frame.python);
        let mut ours: Vec<_> =
            native.take(COMPARED_FRAMES).map(|frame| frame.address.0 & WITHIN_PAGE).collect();
        for tid in &group.tids {
            let lines =
                threads.iter().find(|thread| thread.contains(&format!("LWP {tid})"))).unwrap().lines();
            let addresses =
                lines.filter_map(|line| u64::from_str_radix(line.split_once(" = 0x")?.1, 16).ok());
            let mut gdbs: Vec<_> = addresses.map(|address| address & WITHIN_PAGE).collect();
            // gdb has no unwind tables for a library that has gone.
            if group.stack[0].unloaded && group.stack[1].unloaded {
                [&mut ours, &mut gdbs].into_iter().for_each(|frames| frames.truncate(1));
            }
            // In the compiler's own destructor, which has no unwind tables, gdb takes a saved register for a frame.
            if let Some(after) =
                group.stack.iter().filter(|frame| !frame.inlined).position(|frame| frame.guessed)
                && gdbs.len() == ours.len() + 1
            {
                gdbs.remove(after);
            }
            assert_eq!(ours, gdbs, "thread {tid}: {:#?}\n{listing}", group.stack);
        }
    }
}

macro_rules! samples {
    ($($name:ident $kind:literal $wanted:expr;)*) => {
        $(#[test]
        fn $name() {
            check(&stringify!($name).replace('_', "-"), $kind, &$wanted);
        })*
    };
}

samples! {
    alloc_log "crash" ["stack overflow", "liballoclog.so"];
    codec_lookup "use-after-dlclose" ["find_entry", "dlsym(\"codec_flush\")", "not in the link map"];
    coll_plugin_ctor "symbol-clash" ["ucs_pgtable_init", "libfabcoll.so"];
    filter_chain "crash" ["meter_read"];
    flux_pmi_dlclose "use-after-dlclose" ["kvs_put", "PMI_KVS_Put", "inside MPI_Init"];
    grid_sum "use-after-dlclose" ["A thread ran", "libgomp.so.1"];
    ledger_close "premature-fini" ["store_put", "destructors of libstore.so"];
    metrics_pump "premature-fini" ["pump_once", "libmetrics.so"];
    ofi_put_null_handle "crash" ["NULL+0x8 read in mca_btl_ofi_put", "inside MPI_Put"];
    page_pool "crash" ["pool_init", "in a constructor of libpagepool.so, under dlopen of libcache.so"];
    parallel_writer "duplicate-library" ["libmpi.so.40", "libmpich.so.12"];
    profiler_plugin "crash" ["libprofiler.so is cut short"];
    py_frame_rpc "symbol-clash" ["buffer_new"];
    py_vector_kernels "crash" ["build_masks", "in a constructor of libkernels.so"];
    request_worker "use-after-dlclose" ["thread-key destructor", "scratch_release in libscratch.so"];
    rules_daemon "crash" ["librules.so was rewritten"];
    smcuda_alltoallw_overflow "crash" ["opal_generic_simple_unpack", "inside MPI_Alltoallw"];
    smcuda_null_call "crash" ["NULL pointer from mca_common_cuda_is_gpu_buffer", "inside MPI_Allgather"];
    solver_hooks "crash" ["NULL pointer from iterate"];
    task_runner "use-after-dlclose" ["handler", "libnetprobe.so"];
    two_reports "symbol-clash" ["search_paths"];
    ucx_null_ops_info "crash" ["NULL read in uct_base_iface_t_init"];
    ucx_null_ops_mpi "crash" ["NULL read in uct_base_iface_t_init", "inside MPI_Init"];
}
