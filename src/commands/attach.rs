//! `ldtrace attach`.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use ldtrace_model::trace::{Attachment, Head};
use ldtrace_ui::shell_word;

use super::keep_names::keep_names;
use super::output::{TraceFile, footer};
use super::recording::head_of_this_machine;
use super::{answer, say};
use crate::cluster::step;
use crate::cores::{LiveJob, Search};
use crate::elf::FileStore;
use crate::replay::Job;
use crate::symbols::{Storage, Symbolizer};
use crate::sys::signals::{self, SignalSet};
use crate::{cli, rules, supervisor};

pub fn attach(options: &cli::Attach) -> anyhow::Result<()> {
    ensure!(!options.pids.contains(&std::process::id()), "ldtrace cannot attach to itself");
    supervisor::check_proc()?;
    // Past `ulimit -f`, a write is then only an error.
    signals::set_mask(SignalSet::of(ldtrace_model::signal::Signal(libc::SIGXFSZ)));
    let placement = step::own_node();
    if placement.is_some() && !step::is_first_on_its_node() {
        return Ok(());
    }
    let roots = match placement {
        Some(_) if options.pids.is_empty() => step::neighbours(),
        _ => options.pids.clone(),
    };
    ensure!(
        placement.is_some() || !roots.is_empty(),
        "name the job's processes or its launcher; for a Slurm job, run: srun --jobid=JOB --overlap ldtrace attach"
    );
    let mut file = match &placement {
        Some(placement) => TraceFile::in_folder(options.output.as_deref(), placement)?,
        None => TraceFile::open(options.output.as_deref(), "attach".as_ref())?,
    };
    let (store, storage) = (FileStore::default(), Storage::default());
    // No server is asked for anything while the job stands still.
    let search = Search { exe: None, sysroot: None, store: &store, servers: None };
    let symbolizer = Symbolizer::new(&storage, &options.symbols.debug_dir);
    let start = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let LiveJob { pids, command, attachment, tables, events } =
        supervisor::while_frozen(&roots, |frozen| LiveJob::read(frozen, &search, &symbolizer));
    let root_pid = *pids.first().with_context(|| nothing_to_see(&attachment))?;
    let head = Head {
        command,
        root_pid,
        start_unix_ns: start.as_nanos() as u64,
        attached: Some(attachment),
        placement,
        ..head_of_this_machine()
    };

    let mut job = Job::default();
    file.begin(&head);
    for event in &events {
        job.apply(event, &tables);
        file.write(|writer| writer.write(event, &tables));
    }
    let mut report = rules::diagnose(&head, &job, &tables, &symbolizer);
    let saved = file.finish(&report).inspect(|path| keep_names(path, &tables, &symbolizer));
    // A thousand nodes would each print their own tree.
    if let (Ok(path), Some(_)) = (&saved, &head.placement) {
        let folder = path.parent().unwrap_or(path).to_string_lossy();
        if step::is_first_task() {
            say(format_args!(
                "each node saves what it saw; to read them as one, run: ldtrace report {}",
                shell_word(&folder)
            ));
        }
        return Ok(());
    }
    report.suppress(&options.filter.suppress);
    answer(&report, options.form, |text, report, verbose| {
        ldtrace_ui::report::write(text, report, verbose, &footer(&saved))
    })
}

/// The processes of a job are nearly always refused for one reason.
fn nothing_to_see(attachment: &Attachment) -> String {
    attachment
        .not_seen
        .first()
        .cloned()
        .unwrap_or_else(|| "none of the job's processes is running here".into())
}
