//! The source file of a frame.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ldtrace_model::report::Frame;

const MAX_FILE_BYTES: u64 = 16 << 20;
const LINES_AROUND: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Absolute, so that no editor takes it for an option.
    pub path: PathBuf,
    pub line: u32,
}

pub struct Excerpt {
    pub place: Place,
    /// Each with its number.
    pub lines: Vec<(u32, String)>,
    /// It was written after the job started, so the lines may have moved.
    pub is_newer: bool,
}

impl Place {
    /// `None` unless the frame's file is here. A relative name is tried where the process ran, then here.
    pub fn of(frame: &Frame, directory: &Path) -> Option<Self> {
        let file = Path::new(frame.file.as_ref()?);
        let path = [directory.join(file), file.to_owned()].into_iter().find(|path| path.is_file())?;
        Some(Self { path: std::path::absolute(path).ok()?, line: frame.line?.max(1) })
    }

    pub fn excerpt(self, job_start_unix_ns: u64) -> Option<Excerpt> {
        let metadata =
            self.path.metadata().ok().filter(|metadata| (1..=MAX_FILE_BYTES).contains(&metadata.len()))?;
        let bytes = std::fs::read(&self.path).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let wanted = self.line.saturating_sub(LINES_AROUND)..=self.line.saturating_add(LINES_AROUND);
        let numbered = (1..=*wanted.end()).zip(text.trim_start_matches('\u{feff}').lines());
        let (numbers, lines): (Vec<_>, Vec<_>) = numbered
            .filter(|(number, _)| wanted.contains(number))
            .map(|(number, line)| (number, line.trim_end().replace('\t', "    ")))
            .unzip();
        let lines = numbers
            .into_iter()
            .zip(textwrap::dedent(&(lines.join("\n") + "\n")).lines().map(str::to_owned))
            .collect();
        let job_start = SystemTime::UNIX_EPOCH + Duration::from_nanos(job_start_unix_ns);
        Some(Excerpt { place: self, lines, is_newer: metadata.modified().is_ok_and(|time| time > job_start) })
    }
}
