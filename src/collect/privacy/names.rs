//! What a name says of its value.

/// The variables that steer loaders and runtimes, or tell a process its rank.
const KEPT_PREFIXES: &[&str] = &[
    "LD_",
    "GLIBC_TUNABLES",
    "MALLOC_",
    "OMPI_MCA_",
    "OMPI_COMM_WORLD_",
    "OPAL_",
    "PRTE_MCA_",
    "PMIX_MCA_",
    "PMIX_RANK",
    "PMIX_NAMESPACE",
    "PMI_RANK",
    "PMI_ID",
    "PMI_SIZE",
    "PMI_FD",
    "PMI_PORT",
    "PMI_JOBID",
    "MPICH_",
    "MPIR_CVAR_",
    "MV2_",
    "I_MPI_",
    "UCX_",
    "FI_",
    "OMP_",
    "GOMP_",
    "KMP_",
    "MKL_",
    "OPENBLAS_",
    "CUDA_VISIBLE_",
    "PYTHONPATH",
    "PYTHONHOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "SLURM_PROCID",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_NTASKS",
    "SLURM_MPI_TYPE",
    "FLUX_JOB_",
    "FLUX_TASK_",
    "FLUX_PMI_",
    "PALS_RANKID",
    "PALS_APID",
];

/// `precondition_transports` is Open MPI's job key.
const CREDENTIAL_WORDS: &[&str] = &[
    "token",
    "secret",
    "pass",
    "pwd",
    "key",
    "auth",
    "cred",
    "jwt",
    "cookie",
    "bearer",
    "uuid",
    "signature",
    "precondition_transports",
];

pub fn names_a_credential(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// `PWD` holds a folder, and `GIT_AUTHOR_NAME` a word that paths may have.
pub fn holds_a_credential(name: &[u8]) -> bool {
    names_a_credential(name) && !matches!(name, b"PWD" | b"OLDPWD") && !name.starts_with(b"GIT_AUTHOR_")
}

pub fn keeps_value_of(name: &[u8]) -> bool {
    (name == b"PATH" || KEPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes())))
        && !names_a_credential(name)
}

/// As in `env NAME=value` and `mpirun -x NAME=value`, which are treated as the environment is.
pub fn is_other_variable(name: &[u8], may_be_lower_case: bool) -> bool {
    let name = [&b"-x"[..], b"-e"].iter().find_map(|option| name.strip_prefix(*option)).unwrap_or(name);
    let name = &name[name.iter().take_while(|byte| b"'\"".contains(byte)).count()..];
    let is_letter = |byte: u8| {
        byte.is_ascii_uppercase() || byte == b'_' || (may_be_lower_case && byte.is_ascii_lowercase())
    };
    let is_variable = name.first().is_some_and(|&first| is_letter(first))
        && name.iter().all(|&byte| is_letter(byte) || byte.is_ascii_digit());
    is_variable && !keeps_value_of(name)
}
