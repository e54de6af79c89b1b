//! What ldtrace knows of each parallel runtime. To add one, add a table here.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Init,
    Finalize,
    /// Part of starting or stopping, but neither opens nor closes the runtime.
    Step,
    /// Ends the job. The second argument is the error code.
    Abort,
    /// Has the launcher start more ranks, on any of its hosts.
    Spawn,
}

/// How a family of plugins is named, and how to switch one off.
#[derive(Debug)]
pub struct PluginNaming {
    /// The file is named `{prefix}{name}{suffix}`, perhaps with a version after that.
    pub prefix: &'static str,
    pub suffix: &'static str,
    /// The plugin is off when this variable is `^{name}`.
    pub variable: &'static str,
    /// The name is `{framework}_{component}`, and the framework is appended to the variable.
    pub has_framework: bool,
    /// If not empty, the only frameworks that this naming covers.
    pub frameworks: &'static [&'static str],
}

#[derive(Debug)]
pub struct Runtime {
    pub name: &'static str,
    /// The only functions that are probed. None of them is called while the job communicates.
    pub functions: &'static [(&'static str, Role)],
    /// Its interface, compared without regard to case because of Fortran.
    pub api_prefixes: &'static [&'static str],
    /// Prefixes of the functions that may be called after finalize.
    pub allowed_after_finalize: &'static [&'static str],
    /// Whether each init needs a finalize of its own, rather than the first finalize closing it.
    pub counts_inits: bool,
    /// Whether a process that initializes it is a rank.
    pub makes_a_rank: bool,
    pub plugins: &'static [PluginNaming],
}

use Role::{Abort, Finalize, Init, Spawn, Step};

const fn plugins(prefix: &'static str, suffix: &'static str, variable: &'static str) -> PluginNaming {
    PluginNaming { prefix, suffix, variable, has_framework: false, frameworks: &[] }
}

const MPI: Runtime = Runtime {
    name: "MPI",
    functions: &[
        ("MPI_Init", Init),
        ("PMPI_Init", Init),
        ("MPI_Init_thread", Init),
        ("PMPI_Init_thread", Init),
        ("MPI_Session_init", Init),
        ("MPI_Finalize", Finalize),
        ("PMPI_Finalize", Finalize),
        ("MPI_Session_finalize", Finalize),
        ("MPI_Abort", Abort),
        ("PMPI_Abort", Abort),
        ("MPI_Comm_spawn", Spawn),
        ("PMPI_Comm_spawn", Spawn),
        ("MPI_Comm_spawn_multiple", Spawn),
        ("PMPI_Comm_spawn_multiple", Spawn),
    ],
    api_prefixes: &["MPI_", "PMPI_"],
    allowed_after_finalize: &[
        "MPI_Initialized",
        "MPI_Finalized",
        "MPI_Get_version",
        "MPI_Get_library_version",
        "MPI_T_",
        "MPI_Session_",
    ],
    counts_inits: true,
    makes_a_rank: true,
    plugins: &[PluginNaming { has_framework: true, ..plugins("mca_", ".so", "OMPI_MCA_") }],
};

const PMI: Runtime = Runtime {
    name: "PMI",
    functions: &[
        ("PMI_Init", Init),
        ("PMI2_Init", Init),
        ("PMI_Finalize", Finalize),
        ("PMI2_Finalize", Finalize),
    ],
    api_prefixes: &["PMI_", "PMI2_"],
    allowed_after_finalize: &["PMI_Init", "PMI2_Init"],
    counts_inits: false,
    makes_a_rank: true,
    plugins: &[],
};

const PMIX: Runtime = Runtime {
    name: "PMIx",
    functions: &[
        ("PMIx_Init", Init),
        ("PMIx_Finalize", Finalize),
        ("PMIx_server_init", Init),
        ("PMIx_server_finalize", Finalize),
        ("PMIx_tool_init", Init),
        ("PMIx_tool_finalize", Finalize),
        // Open MPI 3 and 4 rename the copy that they embed.
        ("OPAL_MCA_PMIX2X_PMIx_Init", Init),
        ("OPAL_MCA_PMIX2X_PMIx_Finalize", Finalize),
        ("OPAL_MCA_PMIX3X_PMIx_Init", Init),
        ("OPAL_MCA_PMIX3X_PMIx_Finalize", Finalize),
    ],
    api_prefixes: &["PMIx_"],
    allowed_after_finalize: &[
        "PMIx_Init",
        "PMIx_Get_version",
        "PMIx_Error_string",
        "PMIx_server_init",
        "PMIx_tool_init",
    ],
    counts_inits: true,
    makes_a_rank: false,
    plugins: &[PluginNaming {
        has_framework: true,
        frameworks: &[
            "bfrops",
            "gds",
            "pcompress",
            "plog",
            "pmdl",
            "pnet",
            "preg",
            "psec",
            "psensor",
            "pshmem",
            "ptl",
        ],
        ..plugins("mca_", ".so", "PMIX_MCA_")
    }],
};

const UCX: Runtime = Runtime {
    name: "UCX",
    functions: &[
        ("ucp_init_version", Init),
        ("ucp_cleanup", Finalize),
        ("ucp_worker_create", Step),
        ("ucp_worker_destroy", Step),
    ],
    api_prefixes: &["ucp_"],
    allowed_after_finalize: &["ucp_init", "ucp_config_", "ucp_get_version", "ucp_lib_query"],
    counts_inits: true,
    makes_a_rank: false,
    plugins: &[plugins("libuct_", ".so", "UCX_MODULES"), plugins("libucm_", ".so", "UCX_MODULES")],
};

/// It finalizes in a destructor, and `fi_close` is an inline function, so it has no call to close it.
const LIBFABRIC: Runtime = Runtime {
    name: "libfabric",
    functions: &[("fi_getinfo", Step), ("fi_fabric", Init), ("fi_fabric2", Init)],
    api_prefixes: &["fi_"],
    allowed_after_finalize: &[],
    counts_inits: true,
    makes_a_rank: false,
    plugins: &[plugins("lib", "-fi.so", "FI_PROVIDER")],
};

/// Where two runtimes' plugin namings match, the earlier wins.
pub const RUNTIMES: &[Runtime] = &[PMIX, MPI, PMI, UCX, LIBFABRIC];

#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub runtime: &'static Runtime,
    pub name: &'static str,
    pub role: Role,
}

/// Every probed function of every runtime.
pub fn functions() -> impl Iterator<Item = Function> {
    RUNTIMES.iter().flat_map(|runtime| {
        runtime.functions.iter().map(move |&(name, role)| Function { runtime, name, role })
    })
}

pub fn function_named(name: &str) -> Option<Function> {
    functions().find(|function| function.name == name)
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes
        .iter()
        .any(|prefix| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)))
}

/// `PMPI_Send` is the profiling name of `MPI_Send`, and the one that a symbol table often gives.
pub fn public_name(name: &str) -> &str {
    if starts_with_any(name, &["PMPI_"]) { &name[1..] } else { name }
}

impl Runtime {
    pub fn forbids_after_finalize(&self, function: &str) -> bool {
        starts_with_any(function, self.api_prefixes)
            && !starts_with_any(public_name(function), self.allowed_after_finalize)
    }
}

/// A library that a runtime loads as a transport or other component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plugin<'a> {
    /// To switch it off, set `{variable}{framework}` to `^{name}`.
    pub variable: &'static str,
    pub framework: &'a str,
    pub name: &'a str,
}

impl Plugin<'_> {
    /// Switching one of these off leaves the job another way to communicate.
    pub fn is_transport(&self) -> bool {
        ["", "btl", "mtl"].contains(&self.framework)
    }
}

pub fn plugin(file_name: &str) -> Option<Plugin<'_>> {
    RUNTIMES.iter().flat_map(|runtime| runtime.plugins).find_map(|naming| {
        let (name, _version) = file_name.strip_prefix(naming.prefix)?.split_once(naming.suffix)?;
        let (framework, name) = if naming.has_framework { name.split_once('_')? } else { ("", name) };
        (naming.frameworks.is_empty() || naming.frameworks.contains(&framework)).then_some(Plugin {
            variable: naming.variable,
            framework,
            name,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plugins_are_known_by_their_file_names() {
        let setting = |file| plugin(file).map(|plugin| (plugin.variable, plugin.framework, plugin.name));
        assert_eq!(setting("mca_btl_ofi.so"), Some(("OMPI_MCA_", "btl", "ofi")));
        assert_eq!(setting("mca_gds_ds21.so"), Some(("PMIX_MCA_", "gds", "ds21")));
        assert_eq!(setting("libuct_rdmacm.so.0"), Some(("UCX_MODULES", "", "rdmacm")));
        assert_eq!(setting("libpsm2-fi.so"), Some(("FI_PROVIDER", "", "psm2")));
        assert_eq!(setting("libuct.so.0"), None);
        assert_eq!(setting("libmca_common_sm.so.40"), None);
    }

    #[test]
    fn the_mpi_standard_allows_a_few_calls_after_finalize() {
        for allowed in ["MPI_Finalized", "PMPI_Finalized", "mpi_initialized_", "MPI_T_finalize", "printf"] {
            assert!(!MPI.forbids_after_finalize(allowed), "{allowed}");
        }
        for forbidden in ["MPI_Finalize", "PMPI_Comm_free", "mpi_barrier_", "MPI_Type_free"] {
            assert!(MPI.forbids_after_finalize(forbidden), "{forbidden}");
        }
    }
}
