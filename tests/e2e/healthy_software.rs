//! Real software gets no error and no warning, even when it fails for reasons of its own.

use crate::support::Scratch;

#[track_caller]
fn assert_quiet(job: &[&str], ending: &str) {
    let scratch = Scratch::with(&["tests/programs/greet.c"]);
    let outcome = scratch.trace(job);
    assert_eq!(outcome.ending(), ending, "{outcome:#?}");
    assert!(
        scratch.report_text().lines().last().unwrap().contains("nothing wrong found"),
        "{}",
        scratch.report_text()
    );
}

#[test]
fn tools() {
    assert_quiet(&["sh", "-c", "g++ -O2 -flto -x c++ greet.c && ./a.out; gcc missing.c"], "exit 1");
    assert_quiet(&["sh", "-c", "git init -q . && git add greet.c && git grep no-such-text"], "exit 1");
    assert_quiet(
        &["perl", "-MPOSIX", "-MSocket", "-e", "fork or exit; wait; getpwuid 0; die 'no'"],
        "exit 255",
    );
    assert_quiet(&["ucx_info", "-d", "-t", "self"], "exit 0");
    assert_quiet(&["ompi_info"], "exit 0");
    assert_quiet(&["timeout", "-s", "KILL", "0.2", "sleep", "60"], "SIGKILL");
}

#[test]
fn a_pool_of_workers_after_threads() {
    let script = "import multiprocessing, numpy, subprocess\n\
        numpy.ones((300, 300)) @ numpy.ones((300, 300))\n\
        with multiprocessing.get_context('fork').Pool(2) as pool: pool.map(abs, range(9))\n\
        subprocess.run(['true'], preexec_fn=int)";
    assert_quiet(&["/usr/bin/python3", "-c", script], "exit 0");
}

#[test]
fn a_value_error_after_failed_probes() {
    let script = "import ctypes, scipy.linalg, scipy.optimize\n\
        from mpi4py import MPI\n\
        for name in 'libcuda.so.1', './greet.c':\n  try: ctypes.CDLL(name)\n  except OSError as error: print(error)\n\
        hasattr(ctypes.CDLL(None), 'no_such_function')\n\
        int('seven')";
    assert_quiet(&["/usr/bin/python3", "-c", script], "exit 1");
    assert_quiet(&["mpirun.openmpi", "-n", "2", "/usr/bin/python3", "-c", script], "exit 1");
}
