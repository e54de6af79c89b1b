//! Interfaces that have several implementations: those that conflict, and those that are meant to be replaced.

/// A library that defines this is an MPI. Profilers define only the names without the `P`.
pub const MPI: &str = "PMPI_Init";
pub const OPENMP: &str = "omp_get_thread_num";
/// A process should have one of each.
pub const SINGLETONS: [&str; 2] = [MPI, OPENMP];

pub const OPENMP_REGIONS: [&str; 2] = ["GOMP_parallel", "__kmpc_fork_call"];
/// These ask about the team that the calling thread is in, which only the runtime that made it knows.
pub const OPENMP_QUERIES: [&str; 7] = [
    "omp_get_thread_num",
    "omp_get_num_threads",
    "omp_in_parallel",
    "GOMP_barrier",
    "GOMP_single_start",
    "__kmpc_barrier",
    "__kmpc_for_static_init",
];

/// An MPI, and the launchers that only it understands.
pub struct MpiFamily {
    pub name: &'static str,
    /// The library defines one of these.
    pub symbols: &'static [&'static str],
    /// Its launcher sets the first of these, to the number of ranks. Any of them lets the library find its peers.
    pub variables: &'static [&'static str],
    /// By calling one of these the library can work under the other family's launcher.
    pub bridges: &'static [&'static str],
}

pub const MPI_FAMILIES: [MpiFamily; 2] = [
    MpiFamily {
        name: "Open MPI",
        symbols: &["ompi_mpi_comm_world"],
        variables: &["OMPI_COMM_WORLD_SIZE", "PMIX_RANK"],
        bridges: &["PMI_Init", "PMI2_Init"],
    },
    MpiFamily {
        name: "MPICH",
        symbols: &["MPIR_Dup_fn", "MPIR_Err_create_code"],
        variables: &["PMI_SIZE", "PMI_FD", "PMI_PORT"],
        bridges: &["PMIx_Init"],
    },
];

/// Libraries that both define one of these are drop-in replacements for each other.
pub const DROP_IN_MARKERS: [&str; 6] =
    ["dgemm_", "cblas_dgemm", "dgesv_", "malloc", "Py_Initialize", "glBegin"];

/// Whether programs replace this function on purpose, wherever it is defined.
pub fn is_replaceable(symbol: &str) -> bool {
    const PREFIXES: [&str; 9] =
        ["_Znw", "_Zna", "_Zdl", "_Zda", "xerbla", "cblas_xerbla", "_Unwind_", "__", "ompt_"];
    const NAMES: [&str; 16] = [
        "malloc",
        "calloc",
        "realloc",
        "reallocarray",
        "free",
        "cfree",
        "memalign",
        "posix_memalign",
        "aligned_alloc",
        "valloc",
        "pvalloc",
        "malloc_usable_size",
        "xmalloc",
        "xrealloc",
        "_init",
        "_fini",
    ];
    let is_fortran_module = symbol.contains("_MOD_");
    NAMES.contains(&symbol)
        || (PREFIXES.iter().any(|prefix| symbol.starts_with(prefix)) && !is_fortran_module)
}

/// Whether the binding of this symbol says which OpenMP runtime a library uses.
pub fn selects_openmp(symbol: &[u8]) -> bool {
    OPENMP_REGIONS.iter().chain(&OPENMP_QUERIES).any(|prefix| symbol.starts_with(prefix.as_bytes()))
}

pub fn is_mpi(symbol: &[u8]) -> bool {
    symbol.starts_with(b"MPI_") || symbol.starts_with(b"PMPI_")
}
