//! The commands that the README and the manual show work as they are written.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{LDTRACE, ROOT, Scratch};
use crate::two_hosts::{self, Step};

/// Their output is checked too.
const TRANSCRIPTS: [&str; 2] = ["README.md", "tutorial.md"];

fn pages() -> Vec<PathBuf> {
    let docs = Path::new(ROOT).join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([Path::new(ROOT).join("README.md")])
        .collect()
}

fn commands_of(page: &Path) -> Vec<String> {
    let is_transcript = TRANSCRIPTS.iter().any(|name| page.ends_with(name));
    let start = if is_transcript { "    " } else { r"    |\$ |exec " };
    let command =
        Regex::new(&format!(r"(?m)^(?:{start})((?:\w[^#\n]* )?ldtrace [a-z]+\b.*?)(?: +#.*)?$")).unwrap();
    command.captures_iter(&fs::read_to_string(page).unwrap()).map(|found| found[1].to_owned()).collect()
}

/// It has optional parts or placeholders.
fn is_synopsis(command: &str) -> bool {
    Regex::new(r"\[| [A-Z]{3,}").unwrap().is_match(command)
}

/// Runs the page's `console` blocks in one shell. Each line shown must be printed, but for numbers and each `…`.
fn check_transcript(page: &str, scratch: &Scratch) {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let blocks = text.split("```console").skip(1).filter_map(|rest| rest.split("```").next());
    let steps: Vec<_> = blocks
        .flat_map(|block| block.split("\n$ ").skip(1))
        .map(|step| step.split_once('\n').unwrap_or((step, "")))
        .collect();
    let script: String = steps
        .iter()
        .enumerate()
        .map(|(index, (command, _))| format!("{command} >{index}.out 2>&1\n"))
        .collect();
    scratch.sh(&format!("set +e; mkdir bin; ln -s '{LDTRACE}' bin; PATH=$PWD/bin:$PATH\n{script}true"));
    let varying = Regex::new(r"0x[0-9a-f]+|[0-9]{3,}").unwrap();
    assert!(!steps.is_empty());
    for (index, (command, shown)) in steps.into_iter().enumerate() {
        let printed = fs::read_to_string(scratch.file(&format!("{index}.out"))).unwrap();
        assert!(!shown.trim().is_empty() || printed.is_empty(), "{command} printed:\n{printed}");
        for line in shown.lines() {
            let pattern = varying.replace_all(&regex::escape(line), r"\w+").replace('…', ".*");
            assert!(
                Regex::new(&format!("(?m)^{pattern}$")).unwrap().is_match(&printed),
                "{command} did not print\n{line}\nin:\n{printed}"
            );
        }
    }
}

fn stale_handle_sample() -> Scratch {
    let scratch = Scratch::with(&["samples/codec-lookup"]);
    scratch.sh("gcc -g -shared -fPIC codec.c -o libcodec.so; gcc -g host.c -o host");
    scratch
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    check_transcript("README.md", &stale_handle_sample());
}

#[test]
fn the_tutorial_goes_as_it_says() {
    let scratch = Scratch::with(&["samples/coll-plugin-ctor"]);
    check_transcript("docs/tutorial.md", &scratch);
}

#[test]
fn each_option_in_a_synopsis_exists() {
    let (scratch, option) = (Scratch::new(), Regex::new(r"[ \[](--?[a-z][a-z-]*)").unwrap());
    let synopses: Vec<_> =
        pages().iter().flat_map(|page| commands_of(page)).filter(|it| is_synopsis(it)).collect();
    assert!(synopses.len() > 8, "{synopses:?}");
    for synopsis in synopses {
        let own = synopsis.split_once("ldtrace ").unwrap().1.split(" -- ").next().unwrap();
        let help = scratch.ldtrace(&[own.split(' ').next().unwrap(), "--help"]);
        let is_listed = |found: regex::Captures| {
            [",", " "].iter().any(|end| help.stdout.contains(&format!(" {}{end}", &found[1])))
        };
        assert!(help.status.success() && option.captures_iter(own).all(is_listed), "{synopsis}");
    }
}

/// On a Slurm of two nodes with a job that hangs. Each page has its own copy of the files that it names.
#[test]
fn each_whole_command_succeeds() {
    let scratch = stale_handle_sample();
    scratch.sh(&format!(
        "mkdir files; mv host libcodec.so files; cd files; mkdir build debug image; ln -s /bin/true app; cp host build/app
        python3 -X faulthandler -c 'import os; os.abort()' 2>slurm-4711.out || ulimit -c unlimited
        '{LDTRACE}' run -o job.ldtrace -- ./host || test -e core"
    ));
    let start = "{ srun -N2 -J hung sleep 600 & mpirun -n 1 sleep 600 & } >/dev/null 2>&1
        until [ $(pgrep -cx sleep) = 3 ]; do sleep 0.1; done; export USER=root HOME=$PWD JOB=$(squeue -h -n hung -o %i)
        export SLURM_JOB_ID=$JOB SLURM_OVERLAP=1";
    let mut lines = vec![start.to_owned()];
    for (number, page) in pages().iter().enumerate() {
        let commands: Vec<_> = commands_of(page).into_iter().filter(|it| !is_synopsis(it)).collect();
        let needs_folder = commands.iter().any(|command| command.starts_with("srun ldtrace run"));
        lines.push(format!(
            "cp -a files {number}; {}",
            if needs_folder { format!("rm {number}/job.ldtrace") } else { "true".into() }
        ));
        lines.extend(commands.iter().map(|command| format!("(cd {number}; set -x; {command})")));
    }
    let names: Vec<_> = (0..lines.len()).map(|index| format!("step{index}")).collect();
    let steps: Vec<Step> =
        names.iter().zip(&lines).map(|(name, line)| (&**name, &**line, &["status 0\n"][..])).collect();
    assert!(steps.len() > 20);
    two_hosts::check(&scratch, "two_node_slurm.sh", &steps);
}

#[test]
fn each_link_leads_to_a_page_and_a_heading() {
    let link = Regex::new(r"\]\(([\w./-]+)(?:#([\w-]+))?\)").unwrap();
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = fs::read(page.with_file_name(&found[1]))
                .unwrap_or_else(|_| panic!("{page:?}: {}", &found[0]));
            let headings = String::from_utf8_lossy(&target).to_lowercase().replace(' ', "-");
            assert!(
                found.get(2).is_none_or(|name| headings.contains(&format!("#-{}\n", name.as_str()))),
                "{page:?}: {}",
                &found[0]
            );
        }
    }
}
