use super::{mpi_hello, plugin_host, text};
use crate::support::{LDTRACE, Scratch, TRACE, finish};

const PACKED: &str = "job.packed.ldtrace";

fn readings(scratch: &Scratch, trace: &str) -> Vec<String> {
    let commands =
        [&["events", "--stacks"][..], &["report", "-v"], &["why"], &["profile", "--folded"], &["export"]];
    commands.map(|command| text(scratch, &[command, &[trace]].concat())).into()
}

#[test]
fn a_packed_trace_reads_the_same_without_the_files() {
    let scratch = plugin_host();
    scratch.sh("cp /usr/bin/python3 python");
    let script = "import ctypes, os; ctypes.CDLL('./libplug.so'); os.system('./host ./libplug.so'); ctypes.string_at(8)";
    assert_eq!(scratch.trace(&["./python", "-c", script]).ending(), "SIGSEGV");
    let before = readings(&scratch, TRACE);
    assert!(before[0].contains("open_each.c:"));
    assert_eq!(scratch.ldtrace(&["pack", TRACE]).ending(), "exit 0");
    assert_eq!(scratch.sh(&format!("rm -r python host libplug.so one; stat -c %a {PACKED}")), "600\n");
    assert_eq!(readings(&scratch, PACKED), before);
    assert!(!readings(&scratch, TRACE)[0].contains("open_each.c:"));

    assert!(scratch.ldtrace(&["pack", "-o", "late", TRACE]).stderr.contains("host is gone or has changed"));
    for target in [PACKED, "dep.c"] {
        assert_eq!(scratch.ldtrace(&["pack", "-o", target, PACKED]).ending(), "exit 2");
    }
    assert_eq!(readings(&scratch, PACKED), before);
}

#[test]
fn markdown_names_no_user_home_or_host() {
    let scratch = plugin_host();
    let (home, host) = (scratch.file("mine"), scratch.sh("uname -n"));
    scratch.sh("mkdir -p mine home/ann; cp host mine/; cp libplug.so 'home/ann/lib```.so'");
    let job = [&*format!("{}/host", home.display()), "/nowhere/zoe/../ann", host.trim()];
    scratch.trace(&[&["env", "LD_PRELOAD=./home/ann/lib```.so"][..], &job].concat());
    let mut command = scratch.command(&[LDTRACE, "report", "--markdown", TRACE]);
    let markdown = finish(command.env("HOME", &home).env("USER", "zoe")).stdout;
    assert!(markdown.starts_with("### ldtrace: load-failure\n\n````text\n"), "{markdown}");
    assert!(
        markdown.contains("~/host /nowhere/<user>/../<user> ") && markdown.contains("libdep.so"),
        "{markdown}"
    );
    let words: Vec<_> = markdown.split(|it: char| !it.is_alphanumeric() && it != '-').collect();
    assert!(
        ["ann", "zoe", "mine", host.trim()].iter().all(|it| *it == "localhost" || !words.contains(it)),
        "{markdown}"
    );
}

#[test]
fn markdown_has_the_versions_of_the_runtimes() {
    let scratch = mpi_hello();
    let job = "mpirun.openmpi -n 1 ./hello.openmpi; mpirun.mpich -n 1 ./hello.mpich; /usr/bin/python3 -V";
    scratch.trace(&["sh", "-c", job]);
    let markdown = text(&scratch, &["report", "--markdown", TRACE]);
    let expected = scratch.sh(r#"getconf GNU_LIBC_VERSION; /usr/bin/python3 -V | cut -d. -f1,2
        ompi_info --version | sed -n '1s/ v/ /p'; mpichversion | awk 'NR == 1 { print $1, $3 }'"#);
    assert_eq!(expected.lines().count(), 4);
    assert!(expected.lines().all(|version| markdown.contains(version)), "{expected}{markdown}");
}

#[test]
fn a_folder_of_ranks_is_asked_and_packed_as_one_job() {
    let scratch = plugin_host();
    let rank = format!(
        "[ $PMI_RANK = 0 ] || export LD_LIBRARY_PATH=two; exec {LDTRACE} run --repeat 2 -o $0 -- ./host ./libplug.so"
    );
    for folder in [TRACE, "again"] {
        let outcome = finish(&mut scratch.command(&["mpirun.mpich", "-n", "2", "sh", "-c", &rank, folder]));
        assert!(outcome.stdout.lines().count() == 2 && outcome.stderr.contains("runs once"), "{outcome:#?}");
    }
    assert_eq!(scratch.ldtrace(&["diff", TRACE, "again"]).ending(), "exit 0");
    assert_eq!(scratch.ldtrace(&["pack", TRACE]).ending(), "exit 0");
    for trace in [TRACE, PACKED] {
        assert!(text(&scratch, &["diff", "--rank", "0,1", trace]).contains("two/libdep.so (another build)"));
        assert!(
            text(&scratch, &["why", "--rank", "1", trace, "libdep"]).contains("from LD_LIBRARY_PATH: found")
        );
        assert!(text(&scratch, &["profile", trace]).contains("The slowest of 2 ranks"));
        assert!(text(&scratch, &["report", "--markdown", trace]).contains("different builds of libdep.so"));
    }
}
