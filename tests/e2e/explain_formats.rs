//! Printers that no package provides, on short logs written in their formats.

use ldtrace_model::report::{Finding, Report};

fn explain(log: &str) -> Report {
    ldtrace::logs::explain(log.as_bytes(), None).unwrap()
}

/// Each frame's function, and its source line if the log has that.
fn stack(finding: &Finding) -> Vec<String> {
    let frames = finding.evidence[0].stack.iter();
    frames
        .map(|frame| frame.function.iter().cloned().chain(frame.source()).collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn mxm_gives_a_pid_and_source_lines() {
    let report = explain(
        "\
[node7:4121:0] Caught signal 11 (Segmentation fault)
==== backtrace ====
 2 0x000000000005a1dc mxm_handle_error()  /build/mxm/util/debug/debug.c:641
 3 0x000000000005a34c mxm_error_signal_handler()  /build/mxm/util/debug/debug.c:616
 4 0x0000000000036280 killpg()  ??:0
 5 0x0000000000001a37 pack_halo()  /src/halo.c:52
 6 0x0000000000001c19 main()  /src/main.c:20
 7 0x00000000000223d5 __libc_start_main()  ??:0
===================
",
    );
    let [finding] = &report.findings[..] else { panic!("{report:#?}") };
    assert_eq!(finding.summary, "SIGSEGV in pack_halo (halo.c), called by main (main.c)");
    assert_eq!(finding.pids, [4121]);
    assert_eq!(stack(finding), ["pack_halo halo.c:52", "main main.c:20", "__libc_start_main"]);
}

#[test]
fn mvapich_labels_keep_ranks_apart() {
    let report = explain(
        "\
[node7:mpi_rank_3][error_sighandler] Caught error: Segmentation fault (signal 11)
[node7:mpi_rank_5][error_sighandler] Caught error: Bus error (signal 7)
[node7:mpi_rank_3][print_backtrace]   0: /opt/mv2/lib/libmpi.so.12(print_backtrace+0x1c) [0x7f31c2a4110c]
[node7:mpi_rank_5][print_backtrace]   0: /opt/mv2/lib/libmpi.so.12(print_backtrace+0x1c) [0x7e55d1a4110c]
[node7:mpi_rank_3][print_backtrace]   1: /opt/mv2/lib/libmpi.so.12(error_sighandler+0x59) [0x7f31c2a41209]
[node7:mpi_rank_3][print_backtrace]   2: /lib64/libc.so.6(+0x36280) [0x7f31c1e36280]
[node7:mpi_rank_5][print_backtrace]   1: /opt/mv2/lib/libmpi.so.12(error_sighandler+0x59) [0x7e55d1a41209]
[node7:mpi_rank_5][print_backtrace]   2: /lib64/libc.so.6(+0x36280) [0x7e55d0e36280]
[node7:mpi_rank_5][print_backtrace]   3: ./heat(read_mesh+0x21) [0x401b41]
[node7:mpi_rank_3][print_backtrace]   3: ./heat(pack_halo+0x17) [0x401a37]
[node7:mpi_rank_3][print_backtrace]   4: ./heat(main+0x49) [0x401c19]
",
    );
    let [first, second] = &report.findings[..] else { panic!("{report:#?}") };
    assert_eq!((&*first.summary, &*first.ranks), ("SIGSEGV in pack_halo (heat)", &[3][..]));
    assert_eq!((&*second.summary, &*second.ranks), ("SIGBUS in read_mesh (heat)", &[5][..]));
    assert_eq!(stack(first), ["pack_halo", "main"]);
    assert_eq!(stack(second), ["read_mesh"]);
}

#[test]
fn intel_fortran_gives_a_table_of_frames() {
    let report = explain(
        "\
forrtl: severe (174): SIGSEGV, segmentation fault occurred
Image              PC                Routine            Line        Source
heat               0000000000404A53  for__signal_handl     Unknown  Unknown
libpthread-2.28.s  00007F31C1E12C20  Unknown               Unknown  Unknown
heat               0000000000403A37  pack_halo_                 52  halo.f90
heat               0000000000403C19  MAIN__                     20  main.f90
libc-2.28.so       00007F31C1A23493  __libc_start_main     Unknown  Unknown
",
    );
    let [finding] = &report.findings[..] else { panic!("{report:#?}") };
    assert_eq!(finding.summary, "SIGSEGV in pack_halo_ (heat)");
    assert_eq!(stack(finding), ["pack_halo_ halo.f90:52", "MAIN__ main.f90:20", "__libc_start_main"]);
}

#[test]
fn glog_gives_an_address_and_demangled_names() {
    let report = explain(
        "\
*** Aborted at 1700000000 (unix time) try \"date -d @1700000000\" if you are using GNU date ***
PC: @           0x401a37 Halo::pack()
*** SIGSEGV (@0x18) received by PID 4121 (TID 0x7f31c2b00740) from PID 24; stack trace: ***
    @     0x7f31c2a41209 google::(anonymous namespace)::FailureSignalHandler()
    @     0x7f31c1e36280 (unknown)
    @           0x401a37 Halo::pack()
    @           0x401c19 main
    @     0x7f31c1e223d5 __libc_start_main
",
    );
    let [finding] = &report.findings[..] else { panic!("{report:#?}") };
    assert_eq!(finding.summary, "SIGSEGV: NULL+0x18 access in Halo::pack");
    assert_eq!(stack(finding), ["Halo::pack", "main", "__libc_start_main"]);
}
