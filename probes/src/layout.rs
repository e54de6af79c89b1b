//! The memory that the recorder and the supervisor share. Both sides come from one build, so nothing
//! here is versioned.

use core::sync::atomic::{AtomicU32, AtomicU64};

pub const PAGE: usize = 4096;

pub const LANES: usize = 16;
pub const LANE_BYTES: usize = 192 << 10;
pub const RING_BYTES: usize = PAGE + LANES * LANE_BYTES;

/// The first page of the ring. The lanes' bytes follow it.
///
/// A writer takes a lane to itself for one record and publishes the record whole. So a thread that is
/// killed, stopped or interrupted halfway blocks nobody and hides no other record.
#[repr(C)]
pub struct RingHeader {
    /// The next record's number, by which the reader merges the lanes.
    pub sequence: AtomicU64,
    /// Records that found no room.
    pub dropped: AtomicU64,
    /// Set once nobody reads the ring any more.
    pub closed: AtomicU32,
    pub lanes: [Lane; LANES],
}

/// The counters only grow. Unread bytes lie at offsets `read - base .. written - base`.
#[repr(C, align(64))]
pub struct Lane {
    /// The thread that is writing, or zero.
    pub owner: AtomicU32,
    pub written: AtomicU64,
    pub read: AtomicU64,
    /// Moved up to `written` whenever the lane is empty, so that the same warm pages are used again.
    pub base: AtomicU64,
}

/// Followed by two texts, padding to eight bytes, and the stack if there is one: first the
/// [`PRESERVED_REGISTERS`], then memory from `sp` up.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(freestanding), derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct RecordHeader {
    pub probe: u32,
    pub tid: u32,
    pub text_bytes: [u16; 2],
    pub stack_bytes: u32,
    pub sequence: u64,
    /// `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    pub pc: u64,
    pub sp: u64,
    /// The return address, at a function's entry.
    pub caller: u64,
    pub values: Values,
}

/// The arguments at a function's entry, and otherwise what the probe's kind says.
pub type Values = [u64; 8];

impl RecordHeader {
    pub const fn stack_offset(&self) -> usize {
        (size_of::<Self>() + self.text_bytes[0] as usize + self.text_bytes[1] as usize).next_multiple_of(8)
    }

    pub const fn record_bytes(&self) -> usize {
        (self.stack_offset() + self.stack_bytes as usize).next_multiple_of(8)
    }
}

pub use crate::recorder::arch::PRESERVED_REGISTERS;

/// What tells two files apart without reading them. All zero if the file could not be found.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(not(freestanding), derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct FileStamp {
    pub device: u64,
    pub inode: u64,
    /// Made from its size and its time of modification, which `cp -p` can put back.
    pub writing: u64,
    /// Nothing can put this back, but a rename or a chmod moves it too.
    pub changed_ns: u64,
}

impl FileStamp {
    pub const fn new(device: u64, inode: u64, size: u64, modified: [u64; 2], changed: [u64; 2]) -> Self {
        let writing = nanoseconds(modified) ^ size.reverse_bits();
        Self { device, inode, writing, changed_ns: nanoseconds(changed) }
    }
}

pub const fn nanoseconds([seconds, fraction]: [u64; 2]) -> u64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(fraction)
}

/// The values of a `Load` record. Its texts are the loader's name for the object and, if that is
/// relative, the working directory.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(freestanding), derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct LoadedObject {
    /// The `link_map`, which is also what `dlopen` returns.
    pub handle: u64,
    pub bias: u64,
    pub dynamic: u64,
    pub name: u64,
    pub stamp: FileStamp,
}

/// The values of a `Mark` record.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(freestanding), derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct MarkValues {
    pub handle: u64,
    pub is_destructor: u64,
    /// How many of the object's functions have run.
    pub finished: u64,
    /// The function that runs next, or zero after the last.
    pub next: u64,
    pub unused: [u64; 4],
}

pub const MAX_OBJECTS: usize = 8192;
/// Each object has two mark thunks, for its constructors and its destructors.
pub const MARK_BYTES: usize = 16;
pub const MARKS_BYTES: usize = 2 * MAX_OBJECTS * MARK_BYTES;
pub const VIEW_PATHS: [&core::ffi::CStr; 2] = [c"/", c"/proc/self/ns/mnt"];
pub const MAX_WATCHED_NAMES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum LoaderFamily {
    Glibc,
    Musl,
}

/// What the recorder needs of the loader. Addresses are the file's, or zero where they do not apply.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(freestanding), derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Loader {
    /// A [`LoaderFamily`].
    pub family: u64,
    /// Added to the addresses, in a process.
    pub bias: u64,
    /// Where it keeps the head of each namespace's list of objects.
    pub first_namespace: u64,
    pub namespace_stride: u64,
    pub namespace_count: u64,
    pub errno_location: u64,
    /// The function that `atexit` registers, with the real one as its argument.
    pub exit_wrapper: u64,
}

/// A word of the job's read-only memory that the recorder wants changed, or nothing if the address is zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(freestanding), derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Edit {
    pub address: u64,
    pub value: u64,
}

/// Three entries of a dynamic section for the constructors, and three for the destructors.
pub type Edits = [[Edit; 3]; 2];

/// Written into the recorder's private memory before the program's first instruction.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(freestanding), derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Config {
    /// Zero switches the recorder off.
    pub ring: u64,
    pub clock_gettime: u64,
    pub marks: u64,
    pub main_stack_top: u64,
    pub loader: Loader,
    /// A file changed after this time may be temporary, so the supervisor gets to open it at once.
    pub job_start_seconds: u64,
    /// The inodes of ldtrace's own [`VIEW_PATHS`]. To a process that has others, a path may mean another file.
    pub view: [[u64; 2]; VIEW_PATHS.len()],
    /// Not zero if the kernel started the loader itself, as in `ld.so ./program`.
    pub program_is_unknown: u64,
    /// Not zero if any object may need probes, because the user asked for some.
    pub probes_every_object: u64,
    /// Not zero if the ranges of unloaded objects are to stay unusable.
    pub quarantine: u64,
    /// Set when the process has two copies of a runtime, which may clash without making it fail.
    pub inspects_every_exit: u64,
    /// Not zero if ldtrace ends with this process, and so should have its last records early.
    pub is_awaited: u64,
    /// Written when an interpreter is loaded.
    pub python: crate::python::Layout,
    /// GNU hashes, ended by zero. An object that defines one of these names may need probes.
    pub watched_names: [u32; MAX_WATCHED_NAMES],
}

/// Why the recorder asks for a ptrace stop. Every stop also empties the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Request {
    Drain,
    /// The argument points to a [`LoadedObject`] whose file should be opened now.
    OpenFile,
    /// The argument points to a [`LoadedObject`] that may need probes.
    Probe,
    /// The argument is the address at which [`Reply::map_stubs_near`] was served, or an errno.
    StubsMapped,
    /// The argument is the page of mark thunks to write.
    WriteMarks,
    /// The job wants to trace the thread in the argument itself; zero is the caller.
    Release,
    /// The process is about to end, and how its references are bound may explain why. The argument is whether it failed.
    InspectExit,
    /// The process may have got to where recording is to stop. The argument is the return address.
    Milestone,
    /// The argument points to [`Edits`].
    Edit,
    /// A seccomp filter is about to be installed. The argument points to it, or is zero for the strict mode.
    CheckFilter,
    /// A program that may be privileged is about to be run. The argument points to the first two of `execveat`.
    CheckExec,
    /// The argument is the path of a file that exists, though `execve` failed with ENOENT.
    FindInterpreter,
}

impl Request {
    pub fn from_word(word: u64) -> Option<Self> {
        [
            Self::Drain,
            Self::OpenFile,
            Self::Probe,
            Self::StubsMapped,
            Self::WriteMarks,
            Self::Release,
            Self::InspectExit,
            Self::Milestone,
            Self::Edit,
            Self::CheckFilter,
            Self::CheckExec,
            Self::FindInterpreter,
        ]
        .into_iter()
        .find(|request| *request as u64 == word)
    }
}

pub const STUB_AREA_BYTES: usize = 64 << 10;

/// The supervisor's answer to a [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reply(pub u64);

impl Reply {
    /// What the recorder reads when it is no longer traced.
    pub const NOBODY: Self = Self(0);
    pub const DONE: Self = Self(1);

    /// Asks for [`STUB_AREA_BYTES`] of executable memory, within a jump of a far library.
    pub const fn map_stubs_near(address: u64) -> Self {
        Self(address)
    }
}
