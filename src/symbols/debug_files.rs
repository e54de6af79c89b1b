//! Finds debug information that is not in a library's own sections.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSection};

use super::Debuginfod;
use crate::elf::{ElfFile, FileStore};

/// It holds only function names, and takes a few megabytes for the largest libraries.
const MAX_MINI_DEBUG_INFO_BYTES: u64 = 256 << 20;
/// Four times what `xz -9` takes. The format allows 4 GB.
pub const MAX_XZ_WINDOW_KB: u32 = 256 << 10;

pub struct DebugPlaces<'a> {
    pub roots: Vec<PathBuf>,
    pub servers: Option<&'a Debuginfod>,
}

impl DebugPlaces<'_> {
    fn download(&self, id: &[u8], file: &ElfFile) -> Vec<PathBuf> {
        let name = file.path.file_name().map(|name| name.to_string_lossy());
        self.servers.zip(name).and_then(|(servers, name)| servers.debug_file(id, &name)).into_iter().collect()
    }
}

pub fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn build_id(file: &ElfFile) -> Option<&[u8]> {
    file.sections()?.build_id().ok()?
}

fn by_build_id(id: &[u8], roots: &[PathBuf]) -> Vec<PathBuf> {
    let hex = hex(id);
    let Some((folder, name)) = hex.split_at_checked(2) else { return Vec::new() };
    roots.iter().map(|root| root.join(format!(".build-id/{folder}/{name}.debug"))).collect()
}

fn first_match(
    paths: Vec<PathBuf>,
    store: &FileStore,
    matches: impl Fn(&ElfFile) -> bool,
) -> Option<Arc<ElfFile>> {
    paths.iter().filter_map(|path| store.open(path, path)).find(|file| matches(file))
}

fn real_directory(file: &ElfFile) -> Option<PathBuf> {
    Some(file.path.canonicalize().ok()?.parent()?.to_owned())
}

/// By build id, or else by `.gnu_debuglink`, or else from a server.
pub fn separate(file: &ElfFile, places: &DebugPlaces, store: &FileStore) -> Option<Arc<ElfFile>> {
    let roots = &places.roots;
    let sections = file.sections().filter(|sections| !sections.has_debug_symbols())?;
    let id = build_id(file);
    let same_build =
        |other: &ElfFile| id.is_some() && build_id(other) == id && same_code_addresses(file, other);
    let local = first_match(by_build_id(id.unwrap_or_default(), roots), store, same_build).or_else(|| {
        let (name, checksum) = sections.gnu_debuglink().ok()??;
        let directory = real_directory(file)?;
        let under_roots = roots.iter().filter_map(|root| Some(root.join(directory.strip_prefix("/").ok()?)));
        let directories = [directory.clone(), directory.join(".debug")].into_iter().chain(under_roots);
        let paths = directories.map(|directory| directory.join(OsStr::from_bytes(name))).collect();
        first_match(paths, store, |other| {
            other.identity != file.identity && crc32fast::hash(other.bytes()) == checksum
        })
    });
    local.or_else(|| first_match(places.download(id?, file), store, same_build))
}

/// A copy that was rewritten after linking keeps its build id, even if its code has moved.
fn same_code_addresses(file: &ElfFile, other: &ElfFile) -> bool {
    let text =
        |file: &ElfFile| file.sections()?.section_by_name(".text").map(|text| (text.address(), text.size()));
    text(file) == text(other)
}

/// The file into which `dwz` moved what several debug files share.
pub fn supplementary(file: &ElfFile, places: &DebugPlaces, store: &FileStore) -> Option<Arc<ElfFile>> {
    let (name, id) = file.sections()?.gnu_debugaltlink().ok()??;
    let mut paths = by_build_id(id, &places.roots);
    paths.extend(real_directory(file).map(|directory| directory.join(Path::new(OsStr::from_bytes(name)))));
    let same_build = |other: &ElfFile| build_id(other) == Some(id);
    first_match(paths, store, same_build)
        .or_else(|| first_match(places.download(id, file), store, same_build))
}

/// The compressed symbol table that Fedora and RHEL leave in stripped files.
pub fn mini_debug_info(file: &ElfFile) -> Option<ElfFile> {
    let compressed = file.sections()?.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut bytes = Vec::new();
    lzma_rust2::XzReader::new_mem_limit(compressed, true, MAX_XZ_WINDOW_KB)
        .take(MAX_MINI_DEBUG_INFO_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    ElfFile::parse(bytes, PathBuf::new())
}
