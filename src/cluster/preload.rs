//! Libraries that a launch loads into every rank. They would enter whatever stands in front of the program, and
//! one that needs MPI, or checks for leaks, fails there.

use ldtrace_model::words::file_name;
use ldtrace_probes::launchers::EXPORT_LISTS;

use super::launcher::LaunchLine;

const VARIABLES: [&str; 2] = ["LD_PRELOAD", "LD_AUDIT"];

/// `launch` are the words before the program.
pub fn variable_in_use(line: &LaunchLine, launch: &[String]) -> Option<&'static str> {
    VARIABLES.into_iter().find(|name| {
        line.variable(name).is_some_and(|value| !value.is_empty())
            || launch.iter().any(|word| word.contains(name))
            || is_in_export_list(line, name)
    })
}

fn is_in_export_list(line: &LaunchLine, name: &str) -> bool {
    EXPORT_LISTS.into_iter().filter_map(|list| line.variable(list)).any(|list| list.contains(name))
}

/// The words before the program without those variables, and the `env` command that gives them to the program alone.
/// `None` if one is set in a way that is not known.
pub fn moved_to_program(line: &LaunchLine, launch: &[String]) -> Option<(Vec<String>, Vec<String>)> {
    // A rank may have no `PATH`.
    let (mut launch, mut env) = (launch.to_vec(), vec!["/usr/bin/env".to_owned()]);
    for name in VARIABLES {
        let mut value = line.variable(name);
        while let Some(index) = launch.iter().position(|word| word.contains(name)) {
            value = take_setting(&mut launch, index, name)?.or(value);
        }
        if is_in_export_list(line, name) {
            return None;
        }
        if std::env::var_os(name).is_some() {
            launch.splice(..0, ["env", "-u", name].map(String::from));
        }
        env.extend(value.map(|value| format!("{name}={value}")));
    }
    Some((launch, env))
}

/// Removes what sets or passes on the variable at this index, and returns any value that it gave.
fn take_setting(words: &mut Vec<String>, index: usize, name: &str) -> Option<Option<String>> {
    let value_in = |item: &str| Some(item.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    let is_setting = |item: &&str| item.split('=').next() == Some(name);
    let (word, before) = (words[index].clone(), words[..index].last()?.trim_start_matches('-'));
    if let Some(list) = word.strip_prefix("--export=").or((before == "export").then_some(&word)) {
        let (settings, rest): (Vec<_>, Vec<_>) = list.split(',').partition(is_setting);
        let rest = if rest.is_empty() { "NONE".into() } else { rest.join(",") };
        words[index] = format!("{}{rest}", &word[..word.len() - list.len()]);
        return settings.last().map(|setting| value_in(setting));
    }
    let follows_option = words[index - 1].starts_with('-');
    let is_for_env = file_name(before) == "env" || (!follows_option && before.contains('='));
    let (taken, value) = match before {
        _ if !is_setting(&&*word) => return None,
        "genv" | "env" if follows_option && word == name => {
            (index - 1..index + 2, words.get(index + 1)?.clone().into())
        }
        "genv" | "env" | "x" if follows_option => (index - 1..index + 1, value_in(&word)),
        _ if is_for_env => (index..index + 1, Some(value_in(&word)?)),
        _ => return None,
    };
    words.drain(taken);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_move_from_the_launcher_to_the_program() {
        for (launch, expected) in [
            ("mpirun -x LD_PRELOAD=a -x B", Some("mpirun -x B | /usr/bin/env LD_PRELOAD=a")),
            (
                "mpirun -genv LD_AUDIT a -env LD_PRELOAD=b",
                Some("mpirun | /usr/bin/env LD_PRELOAD=b LD_AUDIT=a"),
            ),
            ("env LD_PRELOAD=a mpirun -x LD_PRELOAD", Some("env mpirun | /usr/bin/env LD_PRELOAD=a")),
            ("srun --export=ALL,LD_PRELOAD=a,B=1", Some("srun --export=ALL,B=1 | /usr/bin/env LD_PRELOAD=a")),
            ("srun --export LD_PRELOAD=a", Some("srun --export NONE | /usr/bin/env LD_PRELOAD=a")),
            ("srun --export=NO_LD_PRELOAD=1", None),
            ("mpirun --mca mca_base_env_list LD_PRELOAD=a;B=1", None),
        ] {
            let words: Vec<_> = launch.split(' ').map(String::from).collect();
            let line = LaunchLine::of(&Vec::from_iter(words.iter().map(Into::into))).unwrap();
            let moved = moved_to_program(&line, &words)
                .map(|(rest, env)| [rest.join(" "), env.join(" ")].join(" | "));
            assert_eq!(moved.as_deref(), expected, "{launch}");
        }
    }
}
