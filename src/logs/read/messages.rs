//! The last words of libc and of the runtimes.

use super::python::traceback;
use super::syntax::{group, tagged_origin};
use crate::logs::facts::{Meaning, Message};
use crate::logs::lines::Line;

/// How far the lines that complete a message may be from its first.
const NEAR_LINES: usize = 6;

pub fn read(lines: &[Line]) -> Vec<Message> {
    let message_at = |(index, line): (usize, &Line)| {
        let own = |other: &&Line| other.rank == line.rank;
        let mut after = lines[index + 1..].iter().take(NEAR_LINES).filter(own);
        let mut before = lines[..index].iter().rev().take(NEAR_LINES).filter(own);
        let (mut text, meaning) = meaning(&line.text)?;
        let detail = match meaning {
            Meaning::Abort if text.starts_with("terminate") => Some(pattern!(r"what\(\): +(.*)")),
            Meaning::MpiError { .. } => Some(pattern!(r"(MPI_ERR_[A-Z_]+: .*)")),
            Meaning::ExecFault if !before.any(|line| line.text.contains("_execute_child")) => return None,
            _ => None,
        };
        text.extend(detail.and_then(|detail| {
            after.find_map(|line| Some(format!(": {}", &detail.captures(&line.text)?[1])))
        }));
        let python = if meaning == Meaning::ExecFault { traceback(&lines[..=index]) } else { Vec::new() };
        Some(Message { origin: tagged_origin(line), text, meaning, python })
    };
    lines.iter().enumerate().filter_map(message_at).collect()
}

fn meaning(line: &str) -> Option<(String, Meaning)> {
    let known = pattern!(concat!(
        r"(?<abort>(?:buffer overflow|stack smashing) detected|double free or corruption(?: \([^)]*\))?",
        r"|\b(?:free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\): (?:invalid|double|corrupt|unaligned|unsorted|memory|smallbin|mismatching)[\w >()-]*",
        r"|corrupted (?:size vs\. prev_size|double-linked list)|Inconsistency detected by ld\.so: .*",
        r"|\S+:[0-9]+: .*Assertion [`'].*' failed|terminate called (?:after|without) .*)",
        r"|The (?<late>MPI_\w+)\(\) function was called after MPI_FINALIZE",
        r"|(?<finalized>Attempting to use an MPI routine (?:\((?:internal_|P?MPI_)?(?<routine>\w+)\) )?(?<either>before initializing or )?after finalizing)",
        r"|(?:\*\*\* An error occurred in|Fatal error in) (?:internal_|P?MPI_)(?<failed>\w+)(?:: [^,]*)?",
        r"|OMP: Error #15: Initializing (?<second>[^\s,]+), but found (?<first>.+?) already initialized",
        r"|(?<efault>OSError: \[Errno 14\] Bad address.*)"
    ));
    let found = known.captures(line)?;
    let owned = |name| group(&found, name).map(str::to_owned);
    let mpi_name = |name| group(&found, name).map(|name| format!("MPI_{name}"));
    let meaning = if found.name("abort").is_some() {
        Meaning::Abort
    } else if let Some(function) = mpi_name("failed") {
        Meaning::MpiError { function }
    } else if let Some((second, first)) = owned("second").zip(owned("first")) {
        Meaning::SecondOpenMp { second, first }
    } else if found.name("efault").is_some() {
        Meaning::ExecFault
    } else {
        Meaning::MpiAfterFinalize {
            function: owned("late").or_else(|| mpi_name("routine")),
            or_before_init: found.name("either").is_some(),
        }
    };
    Some((found[0].trim_matches(['*', ' ']).to_owned(), meaning))
}
