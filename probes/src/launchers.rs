//! Launchers: how they tell a process its rank, and how they and their wrappers are called.

/// The environment that one launcher gives to a rank.
pub struct RankMarker {
    pub rank: &'static str,
    /// Tell one launch from another, when a rank itself starts a launcher.
    pub launch: &'static [&'static str],
    /// Must hold an ordinary step number: Slurm gives a batch script and `salloc` a rank of 0 too.
    pub step: Option<&'static str>,
}

const fn marker(rank: &'static str, launch: &'static [&'static str]) -> RankMarker {
    RankMarker { rank, launch, step: None }
}

impl RankMarker {
    /// `number` reads a variable of the environment.
    pub fn rank_in(&self, number: impl Fn(&str) -> Option<u32>) -> Option<u32> {
        let is_a_step =
            self.step.is_none_or(|name| number(name).is_some_and(|step| step < FIRST_SPECIAL_STEP));
        number(self.rank).filter(|_| is_a_step)
    }
}

/// An MPI's own marker comes before a scheduler's, which may have only started the MPI's daemon.
pub const RANK_MARKERS: &[RankMarker] = &[
    marker("OMPI_COMM_WORLD_RANK", &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"]),
    marker("PMI_RANK", &["PMI_FD", "PMI_SIZE", "PMI_JOBID"]),
    marker("PMI_ID", &["PMI_PORT"]),
    marker("PMIX_RANK", &["PMIX_NAMESPACE"]),
    marker("MV2_COMM_WORLD_RANK", &[]),
    marker("PALS_RANKID", &["PALS_APID"]),
    marker("FLUX_TASK_RANK", &["FLUX_JOB_ID"]),
    RankMarker {
        rank: "SLURM_PROCID",
        launch: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
        step: Some("SLURM_STEP_ID"),
    },
];

/// The number of ranks. An MPI's own comes first here too.
pub const SIZE_VARIABLES: [&str; 5] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS"];

/// Each names one launch, alike on all its hosts.
pub const LAUNCH_NAMES: [&[&str]; 5] = [
    &["PMIX_NAMESPACE"],
    &["OMPI_MCA_ess_base_jobid"],
    &["PALS_APID"],
    &["FLUX_JOB_ID"],
    &["SLURM_JOB_ID", "SLURM_STEP_ID"],
];

/// A requeued Slurm job has the names of its earlier attempt, but for this.
pub const ATTEMPT: &str = "SLURM_RESTART_COUNT";

/// A launcher takes its hosts from the allocation that it runs in.
pub const NODE_COUNTS: [&str; 2] = ["SLURM_JOB_NUM_NODES", "PBS_NUM_NODES"];

/// Each names a file of hosts for a launcher.
pub const HOST_FILES: [&str; 4] = [
    "OMPI_MCA_orte_default_hostfile",
    "PRTE_MCA_prte_default_hostfile",
    "HYDRA_HOST_FILE",
    "I_MPI_HYDRA_HOST_FILE",
];

/// Under the schedulers that set these, a launcher reaches other hosts through a library, with no ssh to be seen.
pub const SCHEDULER_HOSTS: [&str; 2] = ["PBS_NODEFILE", "LSB_MCPU_HOSTS"];

/// What a launcher runs on each of its other hosts.
const DAEMONS: &str = "orted prted hydra_pmi_proxy hydra_bstrap_proxy";

/// Slurm numbers its batch, extern and interactive steps from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// Whether a launcher gives this variable a new value for every job or rank.
pub fn varies_by_launch(variable: &str) -> bool {
    const ENDINGS: &str = "_rank _rankid _procid _id _jobid _vpid _apid _namespace _uri _fd _port _session_dir \
        _tmpdir _tmpdir_base _hostname _nodelist _node_regex _local_peers _applied_binding _cpu_affinity_list";
    let ends_with = |ending: &str| {
        let start = variable.len().saturating_sub(ending.len());
        variable.get(start..).is_some_and(|end| end.eq_ignore_ascii_case(ending))
    };
    ENDINGS.split_whitespace().any(ends_with)
}

/// A program that only starts others.
pub struct Starter {
    /// Separated by spaces.
    names: &'static str,
    pub role: Role,
}

pub enum Role {
    /// It starts ranks, and ldtrace can put itself on its command line.
    Launcher {
        options: &'static Options,
        /// Those that list other hosts. `None` if ranks always start from a daemon.
        hosts: Option<&'static str>,
        obstacles: &'static [Obstacle],
    },
    /// It starts ranks or a batch job, and its command line is not read.
    UnreadLauncher,
    /// It runs what follows its options, its operands and any `NAME=VALUE` as it is.
    Wrapper { options: &'static Options, operands: usize },
    /// A wrapper whose command runs in an allocation of nodes.
    Allocator { options: &'static Options },
    /// A shell, or a launcher's daemon.
    Other,
}

/// What makes a launcher act on the program itself, so that nothing may be put in the program's place.
#[derive(Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub options: &'static str,
    pub variables: &'static str,
    pub programs: &'static str,
    /// Follows the name of the option, variable or program in a sentence.
    pub effect: &'static str,
    pub remedy: Remedy,
    /// What the user must see to before the remedy works.
    pub condition: Option<&'static str>,
}

/// How the command is rewritten for the user, so that each rank runs under an ldtrace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// ldtrace goes in front of the program, and nothing else changes.
    InFront,
    /// The option or variable is left out.
    LeaveOut,
    /// The program gets its whole path, from the option's folders.
    FindInFolders,
    /// A script with the program's name runs ldtrace.
    StandIn,
    /// In the program's place is a file whose lines hold ranks and a command. A copy of it gets ldtrace.
    EditTable,
    /// The option's file holds a part of the command on each line, and those move to the command.
    InlineFile { comments: &'static [&'static str] },
}

const fn obstacle(options: &'static str, effect: &'static str, remedy: Remedy) -> Obstacle {
    Obstacle { options, variables: "", programs: "", effect, remedy, condition: None }
}

const fn copying(options: &'static str) -> Obstacle {
    let condition = Some("keep the program where every host sees it");
    Obstacle { condition, ..obstacle(options, "copies the program to each host", Remedy::LeaveOut) }
}

const SRUN_OBSTACLES: &[Obstacle] = &[
    Obstacle { variables: "SLURM_BCAST", ..copying("bcast") },
    obstacle("multi-prog", "takes the programs from a file", Remedy::EditTable),
    Obstacle {
        variables: "SRUN_CONTAINER SRUN_CONTAINER_ID",
        condition: Some("mount ldtrace and this folder in it, at the same paths"),
        ..obstacle(
            "container container-id container-image container-name",
            "starts the program in a container",
            Remedy::InFront,
        )
    },
    Obstacle {
        variables: "SLURM_TEST_EXEC",
        ..obstacle("", "makes srun look for the program itself", Remedy::InFront)
    },
];

const MPIRUN_OBSTACLES: &[Obstacle] = &[
    obstacle("app", "takes the programs from a file", Remedy::InlineFile { comments: &["#", "//"] }),
    obstacle("configfile", "takes the programs from a file", Remedy::InlineFile { comments: &["#"] }),
    obstacle("path", "changes where the program is found", Remedy::FindInFolders),
    copying("s preload-binary"),
    Obstacle { programs: "java", ..obstacle("", "gets more arguments from Open MPI", Remedy::StandIn) },
];

/// Each may list variables for the ranks, with their values.
pub const EXPORT_LISTS: [&str; 3] = ["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV", "OMPI_MCA_mca_base_env_list"];

/// Any that acts on the program must be an [`Obstacle`] too. They are written without their dashes, and separated by spaces.
pub struct Options {
    pub flags: &'static str,
    pub with_one_value: &'static str,
    pub with_two_values: &'static str,
    /// Flags that another launcher of the same name gives a list of ranks.
    pub with_ranks: &'static str,
    /// Whether a letter's value may follow it in the same word, as in `-N2`.
    pub is_getopt: bool,
}

const fn getopt(flags: &'static str, with_one_value: &'static str) -> Options {
    Options { flags, with_one_value, with_two_values: "", with_ranks: "", is_getopt: true }
}

const fn wrapper(names: &'static str, options: &'static Options, operands: usize) -> Starter {
    Starter { names, role: Role::Wrapper { options, operands } }
}

const SLURM: Options = getopt(
    "l label O overcommit overlap exact exclusive s oversubscribe u unbuffered v verbose Q quiet K K0 K1 \
        kill-on-bad-exit k no-kill pty E preserve-env contiguous X disable-status propagate spread-job use-min-nodes \
        quit-on-interrupt nice I immediate H hold reboot resv-ports Z no-allocate bcast multi-prog",
    "n ntasks N nodes c cpus-per-task p partition t time A account J job-name w nodelist x exclude m \
        distribution o output e error i input D chdir q qos C constraint G gpus r relative mpi mem mem-per-cpu gres jobid \
        export cpu-bind ntasks-per-node gpus-per-node gpus-per-task hint reservation comment mem-bind gpu-bind mem-per-gpu \
        cpus-per-gpu ntasks-per-socket ntasks-per-core ntasks-per-gpu threads-per-core cores-per-socket sockets-per-node \
        F nodefile d dependency L licenses M clusters W wait signal network cpu-freq gres-flags open-mode task-prolog \
        task-epilog mail-type mail-user time-min tmp b begin deadline switches mincpus S core-spec thread-spec B \
        extra-node-info gpus-per-socket gpu-freq accel-bind acctg-freq profile prolog epilog priority prefer wckey mcs-label \
        bb bbf cluster-constraint delay-boot het-group msg-timeout slurmd-debug T threads tres-per-task tres-bind cpu_bind \
        container container-id container-image container-name container-mounts container-workdir",
);

/// Open MPI and MPICH agree on every option here that both have. To Intel MPI, `-s` says which ranks get the input.
const MPIRUN: Options = Options {
    flags: "oversubscribe allow-run-as-root tag-output timestamp-output report-bindings display-map use-hwthread-cpus l \
        prepend-rank genvall envall v verbose q quiet s preload-binary",
    with_one_value: "n np c N ppn npernode H host hosts hostfile machinefile f x map-by bind-to rank-by wdir prefix launcher \
        launcher-exec iface genvlist envlist default-hostfile rankfile rf wd output output-filename display app configfile path",
    with_two_values: "mca gmca prtemca pmixmca genv env",
    with_ranks: "s",
    is_getopt: false,
};

const STARTERS: &[Starter] = &[
    Starter {
        names: "srun",
        role: Role::Launcher { options: &SLURM, hosts: None, obstacles: SRUN_OBSTACLES },
    },
    Starter {
        names: "mpirun mpiexec orterun prterun",
        role: Role::Launcher {
            options: &MPIRUN,
            hosts: Some("H host hosts hostfile machinefile f default-hostfile rankfile rf app configfile"),
            obstacles: MPIRUN_OBSTACLES,
        },
    },
    Starter { names: "sbatch aprun jsrun qsub bsub", role: Role::UnreadLauncher },
    Starter { names: "salloc", role: Role::Allocator { options: &SLURM } },
    wrapper("env", &getopt("i ignore-environment", "u unset C chdir"), 0),
    wrapper("timeout", &getopt("foreground preserve-status v verbose", "s signal k kill-after"), 1),
    wrapper("time", &getopt("p portability v verbose a append q quiet", "o output f format"), 0),
    wrapper("nice", &getopt("", "n adjustment"), 0),
    wrapper("stdbuf", &getopt("", "i input o output e error"), 0),
    wrapper("taskset", &getopt("c cpu-list", ""), 1),
    wrapper("numactl", &getopt("l localalloc", "N cpunodebind m membind C physcpubind i interleave"), 0),
    wrapper("nohup", &getopt("", ""), 0),
    wrapper("setsid", &getopt("w wait", ""), 0),
    Starter { names: "sh bash dash zsh ksh csh tcsh xargs", role: Role::Other },
    Starter { names: DAEMONS, role: Role::Other },
    Starter { names: "prte flux flux-broker flux-shell flux-job", role: Role::Other },
];

impl Starter {
    /// `program` is a file's name.
    pub fn named(program: &str) -> Option<&'static Self> {
        // Debian has `mpirun.mpich`, and Intel `mpiexec.hydra`, but `time.sh` is the user's own.
        let stem = program.split('.').next()?;
        STARTERS
            .iter()
            .find(|starter| lists(starter.names, if starter.starts_ranks() { stem } else { program }))
    }

    fn starts_ranks(&self) -> bool {
        matches!(self.role, Role::Launcher { .. } | Role::UnreadLauncher)
    }
}

pub fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}

/// The argument may be a whole script.
pub fn names_a_daemon(argument: &str) -> bool {
    let names = argument.split([' ', '"', '\'']).filter_map(|word| word.rsplit('/').next());
    // A linker's line has thousands of words, and splitting the list for each would be most of their cost.
    names.filter(|name| DAEMONS.contains(name)).any(|name| lists(DAEMONS, name))
}

/// Whether users start ranks, or a batch job, with a program of this name.
pub fn starts_ranks(program: &str) -> bool {
    Starter::named(program).is_some_and(Starter::starts_ranks)
}

/// Whether ldtrace can put itself on the command line of a program of this name.
pub fn has_readable_line(program: &str) -> bool {
    Starter::named(program).is_some_and(|starter| matches!(starter.role, Role::Launcher { .. }))
}

/// Whether a launcher with these arguments only prints its help or its version.
pub fn is_only_asked(launcher: &str, arguments: &[&str]) -> bool {
    // The others read a job from their input, and give letters other meanings.
    let is_plain = has_readable_line(launcher);
    let is_question = |word: &&str| {
        lists("--version -version --help --usage -info", word) || (is_plain && lists("-V -h", word))
    };
    arguments.iter().take_while(|word| word.starts_with('-')).any(is_question)
        || (is_plain && arguments.is_empty())
}

/// Whether a program of this name is a launcher, a shell or a wrapper.
pub fn only_starts_others(program: &str) -> bool {
    Starter::named(program).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_on_standard_input_is_no_question() {
        assert!(is_only_asked("mpirun", &[]));
        assert!(is_only_asked("mpirun", &["--allow-run-as-root", "--version"]));
        assert!(is_only_asked("sbatch", &["--help"]));
        assert!(!is_only_asked("mpirun", &["./app", "--help"]));
        assert!(!is_only_asked("sbatch", &[]));
        assert!(!is_only_asked("qsub", &["-V", "job.sh"]));
    }
}
