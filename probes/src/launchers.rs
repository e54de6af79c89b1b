//! How launchers tell a process its rank.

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

/// Whether users start ranks, or a batch job, with a program of this name.
pub fn starts_ranks(program: &str) -> bool {
    const NAMES: &str = "mpirun mpiexec orterun prterun srun sbatch aprun jsrun qsub bsub";
    NAMES.split(' ').any(|name| program.split('.').next() == Some(name))
}

/// Whether a program of this name is a launcher, a shell or a wrapper.
pub fn only_starts_others(program: &str) -> bool {
    const LAUNCHERS: [&str; 7] = ["mpirun", "mpiexec", "orte", "prte", "hydra_", "srun", "flux"];
    const WRAPPERS: &str =
        "sh bash dash zsh ksh csh tcsh env time timeout nice nohup numactl taskset stdbuf setsid xargs";
    LAUNCHERS.iter().any(|start| program.starts_with(start))
        || WRAPPERS.split(' ').any(|name| name == program)
}
