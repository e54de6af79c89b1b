//! `ldtrace explain`, on the logs of real programs and real printers.

use ldtrace_model::report::{Confidence, Finding, Kind, Report, Severity};

use crate::support::{LDTRACE, Scratch, cache, finish};

const GDB: &str = "gdb -nx -batch -iex 'set width 60'";
const PYTHON: &str = "/usr/bin/python3";

/// With `./crash` built.
pub fn crashing_ranks() -> Scratch {
    let scratch = Scratch::with(&["tests/programs/mpi_ranks_crash.c"]);
    scratch.sh("mpicc.openmpi -g -o crash mpi_ranks_crash.c");
    scratch
}

/// All that a job printed, and what its shell said of it. It is also saved as `job.log`.
pub fn log_of(scratch: &Scratch, job: &str) -> String {
    scratch.sh(&format!("(set +e; ulimit -c 0; {job}; true) >job.log 2>&1; cat job.log"))
}

/// A built sample, and the settings that it runs with.
fn sample(name: &str) -> (Scratch, String) {
    let scratch = Scratch::with(&[&format!("samples/{name}")]);
    let case = std::fs::read_to_string(scratch.file("case.toml")).unwrap();
    let case =
        case.replace("{dir}", scratch.path().to_str().unwrap()).replace("{cache}", cache().to_str().unwrap());
    let case: toml::Table = toml::from_str(&case).unwrap();
    scratch.sh(case["build"].as_str().unwrap());
    let settings = case.get("env").into_iter().flat_map(|settings| settings.as_table().unwrap());
    (scratch, settings.map(|(name, value)| format!("{name}={value} ")).collect())
}

fn explained(scratch: &Scratch, job: &str) -> (Report, String) {
    let log = log_of(scratch, job);
    let [json, text] = [&["explain", "--json", "job.log"][..], &["explain", "job.log"]].map(|arguments| {
        let outcome = scratch.ldtrace(arguments);
        assert!(outcome.status.success(), "{outcome:#?}\n{log}");
        outcome.stdout
    });
    println!("{log}\n{text}");
    (serde_json::from_str(&json).unwrap(), text)
}

#[track_caller]
fn first<'a>(report: &'a Report, kind: Kind, words: &[&str]) -> &'a Finding {
    let finding = &report.findings[0];
    assert_eq!((finding.kind, finding.severity), (kind, Severity::Error));
    words.iter().for_each(|word| assert!(finding.summary.contains(word), "no {word} in {}", finding.summary));
    finding
}

#[track_caller]
fn about<'a>(report: &'a Report, words: &str) -> &'a Finding {
    report.findings.iter().find(|finding| finding.summary.contains(words)).expect(words)
}

#[test]
fn ranks_with_one_stack_are_one_finding() {
    let scratch = crashing_ranks();
    let mpirun = "mpirun.openmpi --mca pml ob1 --mca osc sm --mca odls_base_sigkill_timeout 2 -n 4";
    let (report, text) = explained(&scratch, &format!("{mpirun} ./crash"));
    assert_eq!((report.findings.len(), report.processes.len()), (2, 4));
    assert_eq!(about(&report, "NULL+0x18 access in store (crash)").pids.len(), 2);
    assert_eq!(about(&report, "division by zero or overflow in share (crash)").pids.len(), 2);
    assert!(text.contains("share mpi_ranks_crash.c:9 < balance") && text.contains("cannot prove"));

    let (report, _) = explained(&scratch, &format!("{mpirun} --tag-output --timestamp-output ./crash"));
    assert_eq!(about(&report, "in store").ranks, [0, 2]);
    assert_eq!(about(&report, "in share").ranks, [1, 3]);
}

#[test]
fn ucx_backtraces_get_their_ranks_from_mpich_labels() {
    let scratch = Scratch::with(&["tests/programs/mpi_ranks_crash.c"]);
    scratch.sh("mpicc.mpich -g -o crash mpi_ranks_crash.c");
    let (report, _) = explained(&scratch, "mpiexec.mpich -l -n 1 ./crash");
    assert_eq!(first(&report, Kind::Crash, &["NULL+0x18 access in store"]).ranks, [0]);
}

#[test]
fn another_build_gives_no_names() {
    let scratch = crashing_ranks();
    log_of(&scratch, "./crash 1");
    let unread = scratch.ldtrace(&["explain", "--no-local-files", "job.log"]).stdout;
    assert!(unread.contains("in crash+0x") && !unread.contains("this machine"), "{unread}");
    scratch.sh("mpicc.openmpi -g -O2 -o crash mpi_ranks_crash.c");
    let rebuilt = scratch.ldtrace(&["explain", "job.log"]).stdout;
    assert!(rebuilt.contains("in crash+0x") && rebuilt.contains("another build of crash"), "{rebuilt}");
}

#[test]
fn a_signal_raised_again_has_a_uid_and_pid_for_its_address() {
    let (scratch, settings) = sample("ucx-null-ops-mpi");
    let (report, text) = explained(&scratch, &format!("{settings} mpirun.openmpi -n 1 ./hello"));
    let words = ["NULL access in uct_base_iface_t_init", "libuct_accel.so", "inside MPI_Init"];
    let finding = first(&report, Kind::Crash, &words);
    assert_eq!((report.findings.len(), &finding.ranks[..]), (1, &[0][..]));
    assert!(text.contains(&format!("uid {} and pid {}", nix::unistd::getuid(), finding.pids[0])));
}

#[test]
fn an_abort_has_its_message_and_its_transport() {
    let (scratch, settings) = sample("smcuda-alltoallw-overflow");
    let mpirun = cache().join("ompi402/bin/mpirun");
    let (report, text) = explained(&scratch, &format!("{settings} {} -n 2 ./transpose", mpirun.display()));
    first(&report, Kind::Crash, &["buffer overflow detected", "btl smcuda", "inside MPI_Alltoallw"]);
    assert!(text.contains("OMPI_MCA_btl=^smcuda"));
}

#[test]
fn ld_debug_names_the_closed_library_only_if_it_can() {
    let (scratch, settings) = sample("flux-pmi-dlclose");
    let (report, _) = explained(&scratch, &format!("{settings} LD_DEBUG=files,bindings ./hello"));
    let finding =
        first(&report, Kind::UseAfterDlclose, &["libpmi.so was finalized before the dlsym", "kvs_put"]);
    assert_eq!(finding.confidence, Confidence::Likely);
    let (report, text) = explained(&scratch, &format!("{settings} ./hello"));
    first(&report, Kind::Crash, &["in dlsym", "inside MPI_Init"]);
    assert!(!text.contains("libpmi.so"));
}

#[test]
fn gdb_shows_a_null_argument_in_wrapped_frames() {
    let (report, _) = explained(&crashing_ranks(), &format!("{GDB} -ex run -ex 'bt full' --args ./crash 0"));
    let finding = first(&report, Kind::Crash, &["NULL argument cell in store"]);
    let sources: Vec<_> = finding.evidence[0].stack.iter().filter_map(|frame| frame.source()).collect();
    assert_eq!(sources, ["mpi_ranks_crash.c:8", "mpi_ranks_crash.c:20"]);
}

#[test]
fn gdb_shows_the_phase() {
    let (scratch, _) = sample("page-pool");
    let (report, _) = explained(&scratch, &format!("{GDB} -ex run -ex bt ./app"));
    first(&report, Kind::Crash, &["assertion failed in pool_init", "in a constructor", "under dlopen"]);
}

#[test]
fn a_callback_into_nowhere_is_likely_and_with_ld_debug_proven() {
    let (scratch, _) = sample("request-worker");
    let (report, _) = explained(&scratch, &format!("{GDB} -ex run -ex 'thread apply all bt' ./server"));
    assert_eq!(
        first(&report, Kind::UseAfterDlclose, &["thread-key destructor"]).confidence,
        Confidence::Likely
    );
    let (report, _) =
        explained(&scratch, &format!("{GDB} -ex 'set env LD_DEBUG=files' -ex run -ex bt ./server"));
    assert_eq!(first(&report, Kind::UseAfterDlclose, &["libscratch.so"]).confidence, Confidence::Proven);
}

#[test]
fn threads_that_wait_for_the_loader_are_a_deadlock() {
    let scratch = Scratch::with(&["tests/programs/wait_in_constructor.c"]);
    scratch
        .write("app.c", "#include <dlfcn.h>\nint main(void) { return !dlopen(\"./libpool.so\", RTLD_NOW); }");
    scratch.sh("gcc -g -shared -fPIC -o libpool.so wait_in_constructor.c && gcc -o app app.c");
    let (report, _) = explained(
        &scratch,
        &format!("{GDB} -ex 'handle SIGALRM stop' -ex run -ex 'thread apply all bt' ./app"),
    );
    first(&report, Kind::Deadlock, &["start_pool", "inside dlopen", "find_helper"]);
}

#[test]
fn gfortran_and_a_sanitizer_are_read_as_gdb_is() {
    let scratch = Scratch::new();
    scratch
        .write("a.f90", "subroutine fill()\ninteger, pointer :: p => null()\np = 1\nend\ncall fill()\nend\n");
    scratch.write("b.c", "int peek(int *p) { return p[4]; }\nint main(void) { return peek(0); }");
    scratch.sh("gfortran -g -o a a.f90 && gcc -g -fsanitize=address -o b b.c");
    first(&explained(&scratch, "./a").0, Kind::Crash, &["SIGSEGV in fill", "(a.f90)"]);
    first(&explained(&scratch, "./b").0, Kind::Crash, &["NULL+0x10 access in peek (b.c)"]);
}

#[test]
fn faulthandler_gives_the_crashing_thread() {
    let scratch = Scratch::new();
    let script = "import ctypes, threading, time\nfrom mpi4py import MPI\nimport faulthandler; faulthandler.enable()\n\
        threading.Thread(target=time.sleep, args=[50], daemon=True).start()\n\
        def peek():\n    ctypes.string_at(8)\npeek()\n";
    scratch.write("job.py", script);
    let (report, text) =
        explained(&scratch, &format!("OMPI_MCA_pml=ob1 mpirun.openmpi --tag-output -n 1 {PYTHON} job.py"));
    assert_eq!(first(&report, Kind::Crash, &["SIGSEGV", "_ctypes", "at job.py:6"]).ranks, [0]);
    assert!(report.findings.len() == 1 && text.contains("peek job.py:6") && !text.contains("threading.py"));
}

#[test]
fn a_failed_load_is_an_error_only_if_it_ended_something() {
    let scratch = Scratch::new();
    scratch
        .write("lib.c", "int absent(void); int f(void) { return absent(); }")
        .write("app.c", "int f(void); int main(void) { return f(); }");
    scratch.sh("gcc -shared -fPIC -o libf.so lib.c && gcc -o app app.c -L. -lf -Wl,--allow-shlib-undefined && gcc -m32 -shared -o lib32.so lib.c");
    let python = |code: &str| format!("{PYTHON} -c 'import ctypes; {code}'");
    for (job, words) in [
        ("./app".into(), "libf.so was not found"),
        ("LD_LIBRARY_PATH=. ./app".into(), "libf.so needs absent"),
        (python("ctypes.CDLL(\"./lib32.so\")"), "wrong ELF class"),
        (python("ctypes.CDLL(\"libm.so.6\").absent"), "absent was looked up in libm.so.6"),
    ] {
        assert_eq!(
            first(&explained(&scratch, &job).0, Kind::LoadFailure, &[words]).confidence,
            Confidence::Proven
        );
    }
    let (report, _) = explained(&scratch, "LD_PRELOAD=libabsent.so /bin/true");
    assert_eq!(report.findings.iter().map(|finding| finding.severity).collect::<Vec<_>>(), [Severity::Note]);
}

#[test]
fn mpi_misuse_is_told_from_a_crash() {
    let scratch = Scratch::with(&["tests/programs/mpi_hello.c"]);
    scratch.write(
        "late.c",
        "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); MPI_Finalize(); MPI_Barrier(MPI_COMM_WORLD); }",
    );
    for mpi in ["openmpi", "mpich"] {
        let (report, _) = explained(&scratch, &format!("mpicc.{mpi} -o late late.c && ./late"));
        first(&report, Kind::PrematureFini, &["after MPI_Finalize"]);
    }
    scratch.sh("mpicc.mpich -c mpi_hello.c && mpicc.openmpi -o mixed mpi_hello.o");
    first(&explained(&scratch, "./mixed").0, Kind::DuplicateLibrary, &["MPICH communicator", "Open MPI"]);
}

#[test]
fn a_healthy_log_says_so() {
    let scratch = Scratch::with(&["tests/programs/mpi_hello.c"]);
    scratch.sh("mpicc.openmpi -o hello mpi_hello.c");
    let (report, text) = explained(&scratch, "LD_DEBUG=files,libs mpirun.openmpi -n 2 ./hello");
    assert!(report.findings.is_empty() && text.contains("no failure"));
    let (report, text) = explained(&scratch, "./hello; gcc -v; gcc mpi_hello.c; ls -l /usr/lib");
    assert!(report.findings.is_empty() && text.contains("nothing recognisable"));
}

#[test]
fn what_is_no_log_is_refused() {
    let scratch = Scratch::new();
    scratch.sh("touch empty; echo text | gzip >log.gz; truncate -s 257M huge; cp /bin/true elf");
    for (file, reason) in [
        ("empty", "empty"),
        ("log.gz", "zcat"),
        ("huge", "256 MiB"),
        ("elf", "ELF"),
        (".", "directory"),
        ("absent", "No such"),
    ] {
        let outcome = scratch.ldtrace(&["explain", file]);
        assert!(outcome.ending() == "exit 2" && outcome.stderr.contains(reason), "{outcome:#?}");
    }
    let endless = finish(&mut scratch.command(&["sh", "-c", &format!("yes | {LDTRACE} explain -")]));
    assert!(endless.ending() == "exit 2" && endless.stderr.contains("tail -n"), "{endless:#?}");
}
