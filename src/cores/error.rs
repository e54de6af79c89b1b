use std::io;

/// Why a file cannot be read as a core.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty; was `ulimit -c` zero, or the disk full?")]
    Empty,
    #[error("it is not a core file")]
    NotACore,
    #[error("it is {0}")]
    SomethingElse(&'static str),
    #[error("it is not from a 64-bit x86-64, aarch64 or ppc64le process")]
    OtherMachine,
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("it cannot be decompressed: {0}")]
    Compression(io::Error),
    #[error("it is cut short after {0} bytes, before the registers of any thread")]
    NoThreads(u64),
    #[error("it has more than {0}, which is past ldtrace's limit")]
    TooLarge(&'static str),
    #[error("there is no room to unpack it (TMPDIR says where): {0}")]
    NoRoom(io::Error),
    #[error("its process, pid {0}, is not in the trace; is that of another run?")]
    NotInTrace(ldtrace_model::Pid),
    #[error("{0} cannot be read as a 64-bit program")]
    NoProgram(std::path::PathBuf),
    #[error("{0} is not the program that dumped it")]
    WrongProgram(std::path::PathBuf),
}

impl Error {
    /// What a file is that starts with these bytes.
    pub(super) fn of_magic(magic: &[u8]) -> Self {
        match magic {
            [] => Self::Empty,
            [b'B', b'Z', b'h', ..] => Self::SomethingElse("compressed with bzip2; run bunzip2 on it first"),
            [b'P', b'K', 3, 4, ..] => Self::SomethingElse("a zip archive; unpack it first"),
            [b'P', b'r', b'o', b'b', ..] => Self::SomethingElse(
                "not a core file; if it is an apport report, run apport-unpack on it first",
            ),
            [b'l', b'd', b't', b'r', ..] => {
                Self::SomethingElse("not a core file; a trace is read by `ldtrace report`")
            }
            _ => Self::NotACore,
        }
    }
}
