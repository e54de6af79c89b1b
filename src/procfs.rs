//! What `/proc` says of a process. One that has vanished reads as empty.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ldtrace_model::{Pid, Tid};
use nix::errno::Errno;
use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::Mode;
use rustc_hash::FxHashMap;

use crate::sys::signals::SignalSet;

pub fn kernel_release() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim().to_owned())
}

/// After `unshare --pid` alone it is still the outer namespace's, where each pid means another process.
pub fn is_of_another_namespace() -> bool {
    let own = Status::at_start();
    match own.field("NSpid") {
        Some(pids) => pids.contains(char::is_whitespace),
        None => own.number("Pid") != Some(std::process::id()),
    }
}

pub fn path(tid: Tid, name: &str) -> PathBuf {
    format!("/proc/{tid}/{name}").into()
}

pub fn read(tid: Tid, name: &str) -> Vec<u8> {
    read_path(&path(tid, name))
}

fn read_path(path: &Path) -> Vec<u8> {
    // These files give no size, and `fs::read` would then creep up from 32 bytes in eight system calls.
    let mut content = Vec::with_capacity(8 << 10);
    let read = fs::File::open(path).and_then(|file| file.take(u64::MAX).read_to_end(&mut content));
    read.map(|_| content).unwrap_or_default()
}

pub fn link(tid: Tid, name: &str) -> PathBuf {
    fs::read_link(path(tid, name)).unwrap_or_default()
}

/// The path by which ldtrace reaches the file that the thread would reach by `name`.
pub fn as_seen_by(tid: Tid, name: &Path) -> PathBuf {
    if let Ok(rest) = name.strip_prefix("/proc/self") {
        return path(tid, "").join(rest);
    }
    if let Ok(rest) = name.strip_prefix("/dev/fd") {
        return path(tid, "fd").join(rest);
    }
    match name.strip_prefix("/") {
        Ok(rest) => path(tid, "root").join(rest),
        Err(_) => path(tid, "cwd").join(name),
    }
}

/// Opens what the thread would. An absolute link, as a loader's name usually is, does not lead out of its chroot.
pub fn open_as(tid: Tid, name: &Path) -> nix::Result<fs::File> {
    let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let root = fs::File::open(path(tid, "root")).ok().filter(|_| name.is_absolute());
    let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT);
    match root.map(|root| fcntl::openat2(root, name, how)) {
        Some(opened @ (Ok(_) | Err(Errno::ENOENT))) => opened,
        _ => fcntl::open(&as_seen_by(tid, name), flags, Mode::empty()),
    }
    .map(fs::File::from)
}

pub fn yama_scope() -> u32 {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    scope.trim().parse().unwrap_or(0)
}

fn numbers_in(folder: &Path) -> Vec<Tid> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn processes() -> Vec<Pid> {
    numbers_in("/proc".as_ref())
}

/// In the order they were started.
pub fn threads(pid: Pid) -> Vec<Tid> {
    numbers_in(&path(pid, "task"))
}

/// The processes of these threads and their descendants, except ldtrace: each with its parent, parents first.
pub fn family(roots: &[Tid]) -> Vec<(Pid, Pid)> {
    let roots: Vec<_> = roots.iter().filter_map(|&root| Status::of(root).number("Tgid")).collect();
    let others = processes().into_iter().filter(|&pid| pid != std::process::id());
    let parents: FxHashMap<_, _> = others.filter_map(|pid| Some((pid, Stat::of(pid)?.parent))).collect();
    // Pids that were reused during the listing could form a loop.
    let lineage = |pid| std::iter::successors(Some(pid), |pid| parents.get(pid).copied()).take(parents.len());
    let members = parents.iter().filter(|&(&pid, _)| lineage(pid).any(|pid| roots.contains(&pid)));
    let mut family: Vec<_> = members.map(|(&pid, &parent)| (pid, parent)).collect();
    family.sort_by_cached_key(|&(pid, _)| (lineage(pid).count(), pid));
    family
}

pub struct Stat {
    pub parent: Pid,
    pub flags: u64,
    /// Where it runs, or last ran.
    pub core: usize,
}

impl Stat {
    pub fn of(tid: Tid) -> Option<Self> {
        let line = read(tid, "stat");
        // The program's name comes before these, and may hold anything.
        let mut fields = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
        Some(Self {
            parent: fields.nth(1)?.parse().ok()?,
            flags: fields.nth(4)?.parse().ok()?,
            core: fields.nth(29)?.parse().ok()?,
        })
    }
}

pub struct Status(String);

impl Status {
    pub fn of(tid: Tid) -> Self {
        Self::at(&path(tid, "status"))
    }

    fn at(path: &Path) -> Self {
        Self(String::from_utf8_lossy(&read_path(path)).into_owned())
    }

    /// ldtrace's own, for what does not change: its privileges, filters and namespaces.
    pub fn at_start() -> &'static Self {
        static OWN: LazyLock<Status> = LazyLock::new(|| Status::at("/proc/self/status".as_ref()));
        &OWN
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
    }

    /// Of a field with one number for each pid namespace, the innermost.
    pub fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.split_whitespace().next_back()?.parse().ok()
    }

    pub fn has_ended(&self) -> bool {
        self.field("State").is_none_or(|state| state.starts_with(['Z', 'X']))
    }

    pub fn is_asleep(&self) -> bool {
        self.field("State").is_some_and(|state| state.starts_with('S'))
    }

    pub fn is_stopped(&self) -> bool {
        self.field("State").is_some_and(|state| state.starts_with(['T', 't']))
    }

    /// Whether a signal waits that the thread will run a handler for.
    pub fn is_handler_due(&self) -> bool {
        (self.mask("SigPnd") | self.mask("ShdPnd")) & self.mask("SigCgt") & !self.mask("SigBlk") != 0
    }

    pub fn signals(&self, name: &str) -> SignalSet {
        SignalSet(self.mask(name))
    }

    pub fn mask(&self, name: &str) -> u64 {
        self.field(name).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
    }
}

/// Counts the OOM killer's victims in ldtrace's memory cgroup, which is the job's too.
pub struct OomCounter(Option<(PathBuf, u64)>);

impl OomCounter {
    pub fn start() -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let mut files = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
            ("", group) => Some(format!("/sys/fs/cgroup{group}/memory.events")),
            ("memory", group) => Some(format!("/sys/fs/cgroup/memory{group}/memory.oom_control")),
            _ => None,
        });
        Self(files.find_map(|file| Self::read(file.as_ref()).map(|count| (file.into(), count))))
    }

    pub fn since_start(&self) -> Option<u64> {
        self.0.as_ref().and_then(|(file, before)| Self::read(file)?.checked_sub(*before))
    }

    fn read(file: &Path) -> Option<u64> {
        fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
    }
}

/// The auxiliary vector of a 64-bit process.
#[derive(Default)]
pub struct Auxv(pub Vec<u8>);

impl Auxv {
    pub fn of(tid: Tid) -> Self {
        Self(read(tid, "auxv"))
    }

    /// Zero if it is absent.
    pub fn get(&self, key: u64) -> u64 {
        let mut entries = self.0.chunks_exact(16).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
        entries.find(|[found, _]| *found == key).map_or(0, |[_, value]| value)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub permissions: String,
    pub file_offset: u64,
    pub inode: u64,
    pub name: PathBuf,
}

impl Mapping {
    pub fn is_executable(&self) -> bool {
        self.permissions.contains('x')
    }
}

pub fn mappings(tid: Tid) -> Vec<Mapping> {
    read(tid, "maps").split(|&byte| byte == b'\n').filter_map(parse_mapping).collect()
}

/// Whether the process has the address in a mapping that its children do not get.
pub fn is_kept_from_children(pid: Tid, address: u64) -> bool {
    let details = read(pid, "smaps");
    let mut lines = details.split(|&byte| byte == b'\n');
    lines.any(|line| parse_mapping(line).is_some_and(|mapping| mapping.range.contains(&address)));
    let flags = lines.find_map(|line| line.strip_prefix(b"VmFlags:")).unwrap_or_default();
    flags.split(|&byte| byte == b' ').any(|flag| flag == b"dc")
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    let (permissions, file_offset, _device, inode) = (field()?, field()?, field()?, field()?);
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        permissions: permissions.to_owned(),
        file_offset: hex(file_offset)?,
        inode: inode.parse().ok()?,
        name: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_path_keeps_its_spaces() {
        let mapping = parse_mapping(b"7f00-8f00 r-xp 00002000 fe:00 42      /my libs/a b.so").unwrap();
        assert_eq!((mapping.range, mapping.file_offset, mapping.inode), (0x7f00..0x8f00, 0x2000, 42));
        assert_eq!(mapping.name, Path::new("/my libs/a b.so"));
    }
}
