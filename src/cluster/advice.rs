//! The command that a user should run, where ldtrace may not put itself in front of the program.

use std::ffi::OsString;
use std::path::Path;

use ldtrace_model::words::file_name;
use ldtrace_probes::launchers::Remedy;
use ldtrace_ui::shell_word;

use super::launcher::{Doubt, LaunchLine, Sighting};
use super::preload;
use crate::collect::privacy::{Secrets, start_of_partial};

const FOLDER: &str = "job.ldtrace";
const STAND_IN_FOLDER: &str = "ldtrace-bin";
const EDITED_TABLE: &str = "ldtrace-programs.conf";

/// Why the command was left as it is, and what to run instead.
pub fn for_doubt(command: &[OsString], doubt: &Doubt) -> String {
    let words = without_secrets(command.iter().map(|word| word.as_encoded_bytes()));
    let reason = match doubt {
        &Doubt::Word(word) => format!("ldtrace cannot read `{}` for certain", shell_word(&words[word])),
        Doubt::Obstacle(Sighting { name, obstacle, .. }) => format!("`{name}` {}", obstacle.effect),
        Doubt::Preload(name) => format!("{name} would apply to ldtrace too"),
    };
    format!("ranks on other hosts were not traced, because {reason}; {}", remedy(command))
}

/// For a command that starts with a launcher.
pub fn remedy(command: &[OsString]) -> String {
    let line = LaunchLine::of(command);
    let preloading = line.as_ref().and_then(LaunchLine::preloading_variable);
    line.and_then(exact_remedy).unwrap_or_else(|| match preloading {
        Some(name) => {
            format!(
                "keep {name} from the launcher, and put `{} env {name}=...` in front of each program",
                tracer()
            )
        }
        None => format!("put `{}` in front of each program", tracer()),
    })
}

fn without_secrets<'a>(words: impl Iterator<Item = &'a [u8]> + Clone) -> Vec<String> {
    let words = Secrets::of_own_environment().command_line(words);
    words.iter().map(|word| word.to_str().into_owned()).collect()
}

/// What may not be printed becomes a variable, without which a shell refuses to run another job in this one's place.
/// Also returns those variables.
fn quoted(words: &[String]) -> (Vec<String>, Vec<String>) {
    let mut variables = Vec::new();
    let kept = without_secrets(words.iter().map(String::as_bytes));
    let quoted = words.iter().zip(kept).map(|(word, kept)| {
        if *word == kept || word == ":" {
            return shell_word(word);
        }
        let start = start_of_partial(&kept).unwrap_or_default();
        let variable = format!("REST{}", variables.len() + 1);
        let start = if start.is_empty() { String::new() } else { shell_word(start) };
        let word = format!("{start}\"${{{variable}:?}}\"");
        variables.push(variable);
        word
    });
    (quoted.collect(), variables)
}

/// With whole paths: neither ssh nor `--export=NONE` passes `PATH` on, and ranks may start in other folders.
fn tracer() -> String {
    let paths = [(std::env::current_exe(), "ldtrace"), (std::path::absolute(FOLDER), FOLDER)];
    let [own, folder] =
        paths.map(|(path, name)| shell_word(&path.unwrap_or_else(|_| name.into()).to_string_lossy()));
    format!("{own} run -o {folder} --")
}

fn exact_remedy(line: LaunchLine) -> Option<String> {
    let (line, env) = without_preload(with_file_inlined(line)?)?;
    let programs = Some(line.likely_programs()).filter(|programs| !programs.is_empty())?;
    let (mut words, mut variables) = quoted(&[&line.words[..], &env].concat());
    let tracer = [vec![tracer()], words.split_off(line.words.len())].concat().join(" ");
    let mut rewrite = Rewrite { words, tracer, preparations: Vec::new(), programs };
    let mut conditions = Vec::new();
    for sighting in line.obstacles() {
        conditions.extend(sighting.obstacle.condition.map(str::to_owned));
        rewrite.apply(&line, &sighting);
    }
    conditions.dedup();
    let command = rewrite.finish();
    variables.retain(|variable| command.contains(&format!("{{{variable}:?}}")));
    if !variables.is_empty() {
        conditions.push(format!("set {} to what is left out here as private or long", variables.join(", ")));
    }
    Some(conditions.iter().map(|it| format!("{it}, and ")).collect::<String>() + "run: " + &command)
}

/// A line that takes its parts from a file, with those parts in the option's place.
fn with_file_inlined(line: LaunchLine) -> Option<LaunchLine> {
    let found = line.obstacles().find_map(|sighting| match sighting.obstacle.remedy {
        Remedy::InlineFile { comments } => Some((sighting.words?, comments)),
        _ => None,
    });
    let Some((option, comments)) = found else { return Some(line) };
    let text = std::fs::read_to_string(value_of(&line.words[option.clone()])?).ok()?;
    // Launchers know no quotes.
    let parts = text.lines().map(|part| {
        let end = comments.iter().filter_map(|comment| part.find(comment)).min().unwrap_or(part.len());
        Vec::from_iter(part[..end].split_whitespace())
    });
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    let mut words = line.words;
    words.drain(option);
    words.extend(parts.join(&":").into_iter().map(str::to_owned));
    LaunchLine::of_words(words)
}

/// With the `env` command that then gives the program its preloaded libraries.
fn without_preload(line: LaunchLine) -> Option<(LaunchLine, Vec<String>)> {
    if line.preloading_variable().is_none() {
        return Some((line, Vec::new()));
    }
    let &[program] = &line.likely_programs()[..] else { return None };
    let (launch, env) = preload::moved_to_program(&line, &line.words[..program])?;
    Some((LaunchLine::of_words([&launch, &line.words[program..]].concat())?, env))
}

/// Of `--name=value`, or of `--name value`.
fn value_of(option: &[String]) -> Option<&str> {
    match option {
        [joined] => Some(joined.split_once('=')?.1),
        _ => Some(option.last()?),
    }
}

/// All its text is already quoted for a shell.
struct Rewrite {
    /// One for each of the line's words.
    words: Vec<String>,
    /// What goes in front of a program.
    tracer: String,
    /// The words that it has yet to go in front of.
    programs: Vec<usize>,
    /// Commands that come first.
    preparations: Vec<String>,
}

impl Rewrite {
    fn apply(&mut self, line: &LaunchLine, sighting: &Sighting) {
        match (sighting.obstacle.remedy, sighting.words.clone()) {
            (Remedy::LeaveOut, Some(option)) => self.words[option].fill(String::new()),
            (Remedy::LeaveOut, None) => {
                let assignment = format!("{}=", sighting.name);
                for index in (0..line.start).filter(|&index| line.words[index].starts_with(&assignment)) {
                    self.words[index].clear();
                }
                self.words[line.start].insert_str(0, &format!("env -u {} ", sighting.name))
            }
            (Remedy::FindInFolders, Some(option)) => {
                self.find_programs(line, value_of(&line.words[option]).unwrap_or_default())
            }
            (Remedy::StandIn, _) => self.use_stand_ins(line, &sighting.name),
            (Remedy::EditTable, _) => self.edit_table(),
            _ => {}
        }
    }

    fn find_programs(&mut self, line: &LaunchLine, folders: &str) {
        for &program in self.programs.iter().filter(|&&program| !line.words[program].contains('/')) {
            let has_it =
                |folder: &&str| !folder.is_empty() && Path::new(folder).join(&line.words[program]).is_file();
            if let Some(folder) = folders.split(':').find(has_it) {
                self.words[program].insert_str(0, &format!("{}/", shell_word(folder)));
            }
        }
    }

    /// The launcher sees the name that it knows, and adds its arguments as before.
    fn use_stand_ins(&mut self, line: &LaunchLine, name: &str) {
        let named: Vec<_> = self.programs.extract_if(.., |it| file_name(&line.words[*it]) == name).collect();
        let Some(&first) = named.first() else { return };
        let path = format!("{STAND_IN_FOLDER}/{name}");
        let script = shell_word(&format!("exec {} {} \"$@\"", self.tracer, self.words[first]));
        self.preparations.push(format!(
            "mkdir -p {STAND_IN_FOLDER} && printf '%s\\n' '#!/bin/sh' {script} >{path} && chmod +x {path}"
        ));
        named.into_iter().for_each(|program| self.words[program] = format!("\"$PWD\"/{path}"));
    }

    fn edit_table(&mut self) {
        let tracer = self.tracer.replace('\\', r"\\").replace('&', r"\&").replace('|', r"\|");
        let edit = shell_word(&format!("s|^[[:blank:]]*[-0-9,*]+[[:blank:]]|&{tracer} |"));
        if let Some(table) = self.programs.pop() {
            let table = std::mem::replace(&mut self.words[table], EDITED_TABLE.into());
            self.preparations.push(format!("sed -E {edit} <{table} >{EDITED_TABLE}"));
        }
    }

    fn finish(mut self) -> String {
        for &program in &self.programs {
            self.words[program].insert_str(0, &format!("{} ", self.tracer));
        }
        self.words.retain(|word| !word.is_empty());
        self.preparations.push(self.words.join(" "));
        self.preparations.join(" && ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_obstacle_on_a_line_is_taken_out_of_the_way() {
        for (command, expected) in [
            ("mpirun -H a -n 1 ./one : -n 1 ./two", "run: mpirun -H a -n 1 T ./one : -n 1 T ./two"),
            ("mpirun --path /absent:/bin -H a sh", "run: mpirun --path /absent:/bin -H a T /bin/sh"),
            (
                "srun --bcast=/tmp/a --export=ALL,LD_PRELOAD=a.so ./app --bcast",
                "keep the program where every host sees it, and run: \
                srun --export=ALL T /usr/bin/env LD_PRELOAD=a.so ./app --bcast",
            ),
            (
                "srun --container /bundle /in/there",
                "mount ldtrace and this folder in it, at the same paths, and run: srun --container /bundle T /in/there",
            ),
            (
                "mpirun -x STEPS=4 ./one --token Zq8xW3vLp9 : ./two Zq8xW3vLp9",
                "set REST1, REST2, REST3 to what is left out here as private or long, and run: \
                mpirun -x STEPS=\"${REST1:?}\" T ./one --token \"${REST2:?}\" : T ./two \"${REST3:?}\"",
            ),
            ("srun --new-option absent", "put `T` in front of each program"),
        ] {
            let words: Vec<_> = command.split(' ').map(OsString::from).collect();
            assert_eq!(remedy(&words).replace(&tracer(), "T"), expected);
        }
    }
}
