//! Jobs on a real Slurm of two nodes, and on Open MPI across two hosts, in namespaces of their own.

use crate::running::built_by;
use crate::support::{LDTRACE, ROOT, Scratch};

/// A name for its output, a command, and what it must print.
pub type Step<'a> = (&'a str, &'a str, &'a [&'a str]);

/// `by_host` runs a program with another copy of its library on the second host.
fn prepare(mpi: &str) -> Scratch {
    let scratch = built_by(&format!("mpicc.{mpi} -g -pthread"), &["mpi_rank_fails", "mpi_spawn"]);
    scratch.write(
        "hang.c",
        "#include <pthread.h>\npthread_mutex_t lock; int main(void) { for (;;) pthread_mutex_lock(&lock); }",
    );
    scratch.write("job.py", "import os, time\ndef dawdle():\n  open('at' + os.environ['SLURM_PROCID'], 'w')\n  while not os.path.exists('go'): time.sleep(0.05)\ndawdle()\n");
    scratch.write("by_host", "#!/bin/sh\ncase $(hostname) in n2|second) age=old;; *) age=new;; esac\nLD_LIBRARY_PATH=$age exec ./sized\n");
    scratch.sh(
        "gcc hang.c -o hang; chmod +x by_host; mkdir old new
        for age in old new; do echo \"int size(void) { return 0; } int in_$age;\" | gcc -shared -fPIC -x c - -o $age/libsize.so; done
        echo 'int size(void); int main(void) { return size(); }' | gcc -x c - -Lnew -lsize -o sized",
    );
    scratch
}

pub fn check(scratch: &Scratch, cluster: &str, steps: &[Step]) {
    let script: String = steps
        .iter()
        .map(|(name, command, _)| format!("{command} >{name}.out 2>&1; echo \"status $?\" >>{name}.out\n"))
        .collect();
    scratch.write("commands.sh", format!("PATH='{}':$PATH\n{script}", LDTRACE.trim_end_matches("/ldtrace")));
    let as_root = if nix::unistd::geteuid().is_root() { "" } else { "--map-root-user" };
    scratch.sh(&format!("unshare {as_root} --net --pid --fork --kill-child --mount-proc '{ROOT}/tests/programs/{cluster}' sh commands.sh"));
    for (name, _, wanted) in steps {
        let output = std::fs::read_to_string(scratch.file(&format!("{name}.out"))).unwrap();
        assert!(wanted.iter().all(|text| output.contains(text)), "{name} lacks one of {wanted:?}:\n{output}");
    }
}

#[test]
fn mpich_on_slurm() {
    let scratch = prepare("mpich");
    scratch.write("stuck.c", "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\npthread_mutex_t lock; void *idle(void *none) { pause(); }\nint main(void) { pthread_t other; pthread_create(&other, 0, idle, 0); while (atoi(getenv(\"SLURM_PROCID\"))) pthread_mutex_lock(&lock); pause(); }");
    scratch.sh("gcc -g stuck.c -o stuck");
    scratch
        .write("batch.sh", "#!/bin/sh\nldtrace run -o batch.ldtrace -- srun --mpi=pmi2 ./mpi_rank_fails\n");
    let steps: [Step; _] = [
        ("healthy", "srun -N2 --mpi=pmi2 ldtrace run -o healthy.ldtrace -- ./mpi_rank_fails", &["status 0"]),
        ("report", "ldtrace report healthy.ldtrace", &["nothing wrong found", "exited with status 0"]),
        (
            "batch",
            "sbatch -N2 --wait -o batch batch.sh && cat batch",
            &["each gets an ldtrace", "nothing wrong found"],
        ),
        (
            "crash",
            "ldtrace run -- srun -N2 -K --mpi=pmi2 ./mpi_rank_fails crash",
            &["error[crash]", "On n2.", "on n2) failed first", "rank 0 "],
        ),
        (
            "tree_of_hang",
            "ldtrace run --timeout 1 -- srun -N2 ./stuck",
            &["error[deadlock]", "─ rank 1\n", "\nother threads of ranks 0-1"],
        ),
        ("copy", "ldtrace run -- srun -N2 ./by_host", &["different builds of libsize.so", "old/libsize.so"]),
        (
            "hang",
            "ldtrace run --timeout 1 -- srun -N2 ./hang",
            &["error[deadlock]", "\nranks 0-1\n", "On n[1-2].", "status 124"],
        ),
        (
            "start",
            "{ srun -N2 -n4 -J waiting python3 job.py >waited 2>&1; echo $? >ended; } & until ls at0 at1 at2 at3; do sleep 0.1; done",
            &["status 0"],
        ),
        (
            "attach",
            "srun --jobid=$(squeue -h -n waiting -o %i) --overlap -N2 -n4 ldtrace attach -o hung.ldtrace",
            &["run: ldtrace report hung.ldtrace\nstatus 0"],
        ),
        ("tree", "ldtrace report hung.ldtrace", &["ranks 0-3\n", "dawdle job.py:", "left as it was"]),
        ("lost", "rm hung.ldtrace/*.n2.*; ldtrace report hung.ldtrace", &["left no trace", "no verdict"]),
        ("launcher", "ldtrace attach $(pgrep -ox srun)", &["no verdict", "--overlap ldtrace attach"]),
        ("unharmed", "touch go; wait; cat ended", &["0\nstatus 0"]),
        (
            "doubt",
            "ldtrace run -- srun --switch 1 -N2 /bin/true",
            &[
                "were not traced",
                "run: srun --switch 1 -N2 /",
                "/ldtrace run -o /",
                "/job.ldtrace -- /bin/true",
            ],
        ),
    ];
    check(&scratch, "two_node_slurm.sh", &steps);
}

#[test]
fn other_ways_to_launch_on_slurm() {
    let scratch = prepare("mpich");
    scratch.sh("mkdir sub; cp /bin/echo sub/only_there");
    let abort = "./mpi_rank_fails abort";
    let steps: [Step; _] = [
        (
            "script",
            "ldtrace run -- sh -c 'srun -N2 true; true'",
            &["no verdict", "srun started no rank within", "run: ldtrace run -- srun -N2 true\n"],
        ),
        (
            "wrapped",
            "ldtrace run -- timeout 50 env A=1 srun -N2 true",
            &["each gets an ldtrace", "nothing wrong"],
        ),
        (
            "allocated",
            "ldtrace run -- salloc -J name -N 2 srun -N2 true",
            &["each gets an ldtrace", "nothing wrong"],
        ),
        (
            "hydra",
            &format!("salloc -N1 -n2 ldtrace run -- mpirun.mpich -genv A=1 {abort}"),
            &["called MPI_Abort with code 7"],
        ),
        (
            "abort",
            &format!(
                "srun -N2 --mpi=pmi2 sh -c 'exec ldtrace run -o abort.ldtrace -- {abort} 2>>said'; cat said"
            ),
            &["called MPI_Abort with code 7"],
        ),
        ("saved", "ldtrace report abort.ldtrace", &["called MPI_Abort with code 7", "rank 1 (pid"]),
        (
            "function",
            "bash -c 'f() { echo kept $n $SLURM_JOB_NAME; }; export -f f; n=5 ldtrace run -- srun bash -c f'",
            &["kept 5 bash\n"],
        ),
        ("folder", "ldtrace run -- srun -D sub only_there found", &["found\n", "status 0"]),
        ("unwritable", "ldtrace run -o /proc/job -- srun echo ran", &["ran\n", "no verdict", "status 0"]),
        ("slow", "ldtrace run --timeout 1 -- srun -N2 sleep 50", &["ranks 0-1\n", "nanosleep", "status 124"]),
        (
            "until",
            "ldtrace run --until mpi-init -- srun -N2 -K --mpi=pmi2 ./mpi_rank_fails crash",
            &["on n2) failed first"],
        ),
        (
            "rerun",
            "ldtrace run -o again -- srun true; ldtrace run -o again -- srun ./absent; ldtrace report again",
            &["newest of 2", "status 127"],
        ),
    ];
    check(&scratch, "two_node_slurm.sh", &steps);
}

/// Runs the command that ldtrace advises for this one.
fn as_advised(command: &str) -> String {
    format!(
        "{{ {command} 2>advice; cat advice; sed -n 's/.* run: //p' advice >advised.sh; rm -rf job.ldtrace; sh advised.sh && ldtrace report job.ldtrace; }}"
    )
}

#[test]
fn a_wrapped_task_is_as_slurm_would_start_it() {
    let scratch = Scratch::new();
    scratch.write("name.c", "#include <stdio.h>\nint main(int count, char **words) { puts(*words); }");
    scratch.write("programs", "# ranks and commands\n0 echo 'first  of' %t\n\t1-1\t./bin/name\n");
    scratch.write("crash.c", "int main(void) { return *(volatile int *)0; }");
    scratch.sh(
        "mkdir bin; gcc name.c -o bin/name; gcc -g -Wl,--build-id=0x0123456789abcdef crash.c -o crash
        mkdir -p debug/.build-id/01; objcopy --only-keep-debug crash debug/.build-id/01/23456789abcdef.debug; strip crash",
    );
    let same_name = |task: &str| {
        format!(
            "{{ export PATH=$PATH:$PWD/bin; srun {task} >plain; ldtrace run -- srun {task} | diff plain -; }}"
        )
    };
    let steps: [Step; _] = [
        ("dot", &same_name("-D bin ./name"), &["nothing wrong", "\nstatus 0"]),
        ("path", &same_name("name"), &["nothing wrong", "\nstatus 0"]),
        ("by_hand", "srun ldtrace run -- ./bin/name", &["/./bin/name\n"]),
        ("no_path", "ldtrace run -- srun --export=NONE hostname", &["\nstatus 127"]),
        (
            "named",
            "ldtrace run -- salloc -J mine srun -lu printenv SLURM_JOB_NAME",
            &["0: mine\n", "nothing wrong"],
        ),
        (
            "copied",
            &as_advised("ldtrace run -- env SLURM_BCAST=$PWD/copy srun ./bin/name"),
            &["/copy\n", "no verdict", "/bin/name\n", "nothing wrong"],
        ),
        (
            "table",
            &as_advised("ldtrace run -- srun -N2 --multi-prog programs"),
            &["takes the programs from a file", "no verdict", "nothing wrong found in 2 processes"],
        ),
        ("debug", "ldtrace run --debug-dir debug -- srun ./crash", &["main crash.c:1"]),
        (
            "leaks",
            &as_advised(
                "ldtrace run -- srun --export=ALL,LD_PRELOAD=$(gcc -print-file-name=libasan.so) ./bin/name",
            ),
            &["LD_PRELOAD would apply to ldtrace", "no verdict", "nothing wrong", "\nstatus 0"],
        ),
    ];
    check(&scratch, "two_node_slurm.sh", &steps);
}

#[test]
fn open_mpi_on_two_hosts() {
    const MPIRUN: &str = "mpirun.openmpi --host 10.99.0.1,10.99.0.2";
    // Its one rank is on this host, which has no room for another.
    const SPAWN: &str = "mpirun.openmpi --host 10.99.0.1:1,10.99.0.2:1 -n 1 ./mpi_spawn";
    let run = |options: &str, program: &str| format!("ldtrace run {options} -- {MPIRUN} {program}");
    let churn = "for count in $(seq 1100); do (:); done";
    let scratch = prepare("openmpi");
    scratch.write("profile.c", "#include <mpi.h>\n#include <stdio.h>\nvoid *world = MPI_COMM_WORLD;\nint MPI_Finalize(void) { puts(\"profiled\"); return PMPI_Finalize(); }");
    scratch.write("hosts", "10.99.0.1 slots=1\n10.99.0.2 slots=1\n");
    scratch.write(
        "parts",
        "# one on each\n// host\n--host 10.99.0.1 -n 1 true\n\n--host 10.99.0.2 -n 1 echo second\n",
    );
    scratch.sh("mkdir tools; cp /bin/true tools/tool; cp /bin/echo java");
    scratch.write("brief.c", "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }");
    scratch.sh("gcc -shared -fPIC $(mpicc.openmpi --showme:compile) profile.c -o libprofile.so; mpicc.openmpi brief.c -o brief");
    let steps: [Step; _] = [
        (
            "healthy",
            &run("", "./mpi_rank_fails"),
            &["each gets an ldtrace", "nothing wrong found", "status 0"],
        ),
        ("crash", &run("", "./mpi_rank_fails crash"), &["error[crash]", "On second.", "rank 1 (pid"]),
        ("copy", &run("", "./by_host"), &["different builds of libsize.so"]),
        (
            "batch",
            &format!("echo '{}' >batch.sh; sh batch.sh", run("", "./mpi_rank_fails")),
            &["nothing wrong found"],
        ),
        (
            "variable",
            "OMPI_MCA_orte_default_hostfile=hosts ldtrace run -- mpirun.openmpi -n 2 true",
            &["each gets an ldtrace", "nothing wrong found in 2 processes"],
        ),
        (
            "hidden",
            &as_advised("ldtrace run -- mpirun.openmpi --mca orte_default_hostfile hosts -n 2 true"),
            &["rank 1 of mpirun.openmpi", "no verdict", "nothing wrong found in 2 processes"],
        ),
        ("path", &as_advised(&run("", "--path $PWD/tools tool")), &["no verdict", "nothing wrong found in 2"]),
        ("file", &as_advised("ldtrace run -- mpirun.openmpi --app parts"), &["no verdict", "nothing wrong found in 2"]),
        (
            "java",
            &format!("{{ {MPIRUN} ./java 'a b' >plain; {} >traced; grep -cxFf plain traced; cat traced; }}", as_advised(&run("", "./java 'a b'"))),
            &["4\n-", "no verdict", "nothing wrong found in 2"],
        ),
        ("hang", &run("--timeout 1", "./hang"), &["error[deadlock]", "status 124"]),
        (
            "preload",
            &as_advised(&run("", "-x LD_PRELOAD=$PWD/libprofile.so ./brief")),
            &["profiled\n", "no verdict", "nothing wrong found in 2 processes", "\nstatus 0"],
        ),
        (
            "script",
            &format!("ldtrace run -- sh -c 'mpirun.openmpi -n 2 true; {MPIRUN} true'"),
            &["rank 1 of mpirun.openmpi (pid", "no verdict"],
        ),
        ("spawn", &format!("ldtrace run -- {SPAWN} crash"), &["MPI_Comm_spawn", "no verdict"]),
        ("spawn_in_script", &format!("ldtrace run -- sh -c '{SPAWN}; true'"), &["MPI_Comm_spawn", "no verdict"]),
        (
            "uncounted",
            "ldtrace run -- sh -c 'mpirun.mpich -pmi-port -iface link0 -launcher rsh -launcher-exec ./remote -hosts 10.99.0.1,10.99.0.2 -n 2 true &
                sleep 2'",
            &["started on other hosts", "no verdict"],
        ),
        (
            "long_ago",
            &format!("ldtrace run -- sh -c '{churn}; {MPIRUN} true; {churn}; {churn}; {churn}'"),
            &["ended long before", "started on other hosts", "no verdict"],
        ),
        (
            "singleton",
            "echo 10.99.0.2 >other; OMPI_MCA_orte_default_hostfile=other ldtrace run -- ./mpi_spawn",
            &["MPI_Comm_spawn started on other hosts", "no verdict"],
        ),
        ("local", "ldtrace run -- mpirun.openmpi --timeout 50 -n 2 true -f input", &["nothing wrong found"]),
    ];
    check(&scratch, "two_hosts.sh", &steps);
}
