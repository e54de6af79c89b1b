//! Symbol names as their programmers wrote them, without parameter lists.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// A symbol may refer back to its own parts, so that each few bytes double the name.
const MAX_NAME_BYTES: usize = 16 << 10;

#[derive(Default)]
struct BoundedName(String);

impl Write for BoundedName {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= MAX_NAME_BYTES { Ok(()) } else { Err(fmt::Error) }
    }
}

pub fn demangle(symbol: &str) -> String {
    // A symbol table may give a version after the name.
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    let whole = without_clone_suffix(symbol);
    rust(symbol).or_else(|| cpp(whole)).or_else(|| fortran(whole)).unwrap_or_else(|| whole.to_owned())
}

/// Compilers name the pieces and specialised copies of `f` `f.cold`, `f.part.0` and so on.
fn without_clone_suffix(symbol: &str) -> &str {
    let suffixes = [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"];
    let mut dots = symbol.match_indices('.').map(|(index, _)| symbol.split_at(index));
    dots.find(|(_, rest)| suffixes.iter().any(|suffix| rest.starts_with(suffix)))
        .map_or(symbol, |(name, _)| name)
}

fn rust(symbol: &str) -> Option<String> {
    let mut name = BoundedName::default();
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok().map(|()| name.0)
}

fn cpp(symbol: &str) -> Option<String> {
    let mangled = Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?;
    let options = DemangleOptions::new().no_params().no_return_type();
    let mut bounded = BoundedName::default();
    cpp_demangle::Symbol::new(mangled).ok()?.structured_demangle(&mut bounded, &options).ok()?;
    let name = bounded.0;
    // Intel's compilers put a file's static functions in a namespace named after it.
    let inner = name
        .strip_prefix("_INTERNAL")
        .and_then(|rest| rest.split_once("::"))
        .map(|(_, inner)| inner.to_owned());
    inner.or(Some(name))
}

/// Module procedures, as gfortran, Intel's compilers and Flang name them.
fn fortran(symbol: &str) -> Option<String> {
    let gnu = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let intel = || symbol.strip_suffix('_')?.split_once("_mp_");
    let flang = || symbol.strip_prefix("_QM")?.split_once('P');
    gnu().or_else(intel).or_else(flang).map(|(module, procedure)| format!("{module}::{procedure}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_gets_its_own_names_back() {
        for (symbol, name) in [
            ("_ZN4halo8TopologyD2Ev", "halo::Topology::~Topology"),
            ("_ZN4halo4swapEPi.cold", "halo::swap"),
            ("_ZN4core9panicking5panic17h0123456789abcdefE", "core::panicking::panic"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("__mesh_MOD_refine", "mesh::refine"),
            ("mesh_mp_refine_", "mesh::refine"),
            ("_QMmeshPrefine", "mesh::refine"),
            ("flux_fini.part.0", "flux_fini"),
            ("dlopen@@GLIBC_2.34", "dlopen"),
            ("i", "i"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
