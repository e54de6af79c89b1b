//! The versions of the runtimes that a job loaded, from their files.

use std::collections::BTreeSet;

use ldtrace_model::tables::Tables;
use ldtrace_model::trace::Head;
use memchr::memmem;
use rustc_hash::FxHashSet;

use crate::elf::Linkage;
use crate::inspect::python;
use crate::symbols::Names;

/// Each product's exported string that holds its version.
const VERSION_STRINGS: [(&str, &str); 2] =
    [("Open MPI", "ompi_version_string"), ("MPICH", "MPII_Version_string")];
/// The start of a file's name, its product, and the text in it that comes before the version.
const BANNERS: [(&str, &str, &str); 3] = [
    ("libc.so", "glibc", "release version "),
    ("libpmix.so", "PMIx", "OpenPMIx "),
    ("libopenblas", "OpenBLAS", "OpenBLAS "),
];

pub fn of(head: &Head, tables: &Tables, names: &dyn Names) -> Vec<String> {
    let (mut found, mut seen) = (BTreeSet::from_iter(head.versions.iter().cloned()), FxHashSet::default());
    for library in tables.libraries().filter(|library| seen.insert(library.identity)) {
        let (Some(file), name) = (names.file(library), library.short_name()) else { continue };
        for (_, product, banner) in BANNERS.iter().filter(|(start, ..)| name.starts_with(start)) {
            let mut ends = memmem::find_iter(file.bytes(), banner).map(|start| start + banner.len());
            let version = ends.find_map(|end| number_at(&file.bytes()[end..]));
            found.extend(version.map(|version| format!("{product} {version}")));
        }
        let Some(linkage) = Linkage::of(file) else { continue };
        for (product, symbol) in VERSION_STRINGS {
            let version = linkage.address_of(symbol).and_then(|address| number_at(file.text_at(address)));
            found.extend(version.map(|version| format!("{product} {version}")));
        }
        found.extend(python::layout_of(&linkage).map(|layout| format!("Python 3.{}", layout.minor_version)));
    }
    found.into_iter().collect()
}

fn number_at(text: &[u8]) -> Option<&str> {
    let text = text.trim_ascii_start();
    let length = text.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'.').count();
    str::from_utf8(&text[..length])
        .ok()
        .map(|number| number.trim_end_matches('.'))
        .filter(|it| it.contains('.'))
}
