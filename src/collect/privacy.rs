//! Keeps credentials out of traces, which get attached to public bug reports.

use ldtrace_model::Text;

const HIDDEN: &[u8] = b"<hidden>";
/// Longer arguments, such as inline scripts, are cut.
const MAX_ARGUMENT_BYTES: usize = 1024;

/// The variables that steer loaders and runtimes, or tell a process its rank.
const KEPT_PREFIXES: &[&str] = &[
    "LD_",
    "GLIBC_TUNABLES",
    "MALLOC_",
    "OMPI_MCA_",
    "OMPI_COMM_WORLD_",
    "OPAL_",
    "PRTE_MCA_",
    "PMIX_MCA_",
    "PMIX_RANK",
    "PMIX_NAMESPACE",
    "PMI_RANK",
    "PMI_ID",
    "PMI_SIZE",
    "PMI_FD",
    "PMI_PORT",
    "PMI_JOBID",
    "MPICH_",
    "MPIR_CVAR_",
    "MV2_",
    "I_MPI_",
    "UCX_",
    "FI_",
    "OMP_",
    "GOMP_",
    "KMP_",
    "MKL_",
    "OPENBLAS_",
    "CUDA_VISIBLE_",
    "PYTHONPATH",
    "PYTHONHOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "SLURM_PROCID",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_NTASKS",
    "SLURM_MPI_TYPE",
    "FLUX_JOB_",
    "FLUX_TASK_",
    "FLUX_PMI_",
    "PALS_RANKID",
    "PALS_APID",
];

/// `precondition_transports` is Open MPI's job key.
const CREDENTIAL_WORDS: &[&str] = &[
    "token",
    "secret",
    "pass",
    "pwd",
    "key",
    "auth",
    "cred",
    "jwt",
    "cookie",
    "bearer",
    "uuid",
    "precondition_transports",
];

fn names_a_credential(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| memchr::memmem::find(&name, word.as_bytes()).is_some())
}

fn keeps_value_of(name: &[u8]) -> bool {
    (name == b"PATH" || KEPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes())))
        && !names_a_credential(name)
}

/// Splits `NAME=value`.
pub fn variable(entry: &[u8]) -> Option<(Text, Option<Text>)> {
    let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
    Some((
        name.into(),
        keeps_value_of(name).then(|| Scrubber::default().argument(&value[1..]).as_slice().into()),
    ))
}

pub fn command_line<'a>(arguments: impl IntoIterator<Item = &'a [u8]>) -> Vec<Text> {
    let mut scrubber = Scrubber::default();
    let scrubbed = arguments.into_iter().map(|argument| scrubber.argument(argument));
    scrubbed.map(|argument| argument[..argument.len().min(MAX_ARGUMENT_BYTES)].into()).collect()
}

#[derive(Default)]
struct Scrubber {
    /// The word before was something like `--token`.
    next_is_secret: bool,
}

fn is_separator(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b";&?,(".contains(byte)
}

impl Scrubber {
    /// An argument may be a whole shell command, so it is taken word by word. There is no telling where
    /// a secret in it ends, so all that follows one is hidden.
    fn argument(&mut self, argument: &[u8]) -> Vec<u8> {
        let mut kept = Vec::with_capacity(argument.len());
        for piece in argument.split_inclusive(is_separator) {
            let word = piece.split(is_separator).next().unwrap_or_default();
            if let Some(start) = self.start_of_secret(word) {
                kept.extend(&piece[..start]);
                kept.extend(HIDDEN);
                break;
            }
            kept.extend(piece);
        }
        kept
    }

    fn start_of_secret(&mut self, word: &[u8]) -> Option<usize> {
        if word.is_empty() {
            return None;
        }
        if std::mem::take(&mut self.next_is_secret) {
            return Some(0);
        }
        let user_start = memchr::memmem::find(word, b"://").map(|scheme_end| scheme_end + 3);
        let in_url = user_start.filter(|&start| word[start..].contains(&b'@'));
        let mut name_start = 0;
        for end in
            memchr::memchr2_iter(b'=', b':', word).take_while(|&end| in_url.is_none_or(|start| end < start))
        {
            let name = &word[std::mem::replace(&mut name_start, end + 1)..end];
            if (names_a_credential(name) && !name.contains(&b'/'))
                || (word[end] == b'=' && is_other_variable(name))
            {
                return Some(end + 1);
            }
        }
        let is_name = word.starts_with(b"-") || !word.iter().any(|byte| b"/.".contains(byte));
        self.next_is_secret = (is_name && name_start == 0 && names_a_credential(word)) || word == b"--user";
        in_url
    }
}

/// As in `env NAME=value` and `mpirun -x NAME=value`, which are treated as the environment is.
fn is_other_variable(name: &[u8]) -> bool {
    let name = name.strip_prefix(b"-x").unwrap_or(name);
    let name = &name[name.iter().take_while(|byte| b"'\"".contains(byte)).count()..];
    let is_variable = name.first().is_some_and(u8::is_ascii_uppercase)
        && name.iter().all(|&byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    is_variable && !keeps_value_of(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrub(arguments: &[&str]) -> String {
        let words = command_line(arguments.iter().map(|argument| argument.as_bytes()));
        words.iter().map(Text::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn credentials_on_command_lines_are_hidden() {
        for arguments in [
            &["app", "--token=hunter2"][..],
            &["app", "--api-key", "hunter2"],
            &["app", "--password=my hunter2"],
            &["mpirun", "-x", "WANDB=hunter2", "app"],
            &["srun", "--export=ALL,ANY=hunter2"],
            &["git", "clone", "https://me:hunter2@example.org/x"],
            &["curl", "https://example.org/?a=1&access_token=hunter2"],
            &["curl", "-H", "Authorization: Bearer hunter2"],
            &["sh", "-c", "export GH=hunter2; ./app"],
            &["python3", "-c", "login(password='a hunter2')"],
            &["app", r#"{"secret": "hunter2"}"#],
        ] {
            assert!(!scrub(arguments).contains("hunter2"), "{}", scrub(arguments));
        }
    }

    #[test]
    fn ordinary_command_lines_are_kept() {
        let arguments =
            ["mpirun", "-n", "2", "-x", "LD_LIBRARY_PATH=/opt/keys:/lib", "./passes.py", "--size=3", "a b"];
        assert_eq!(scrub(&arguments), arguments.join(" "));
    }

    #[test]
    fn only_values_that_steer_the_job_are_kept() {
        let value = |entry: &str| variable(entry.as_bytes()).unwrap().1.map(|value| value.to_string());
        assert_eq!(value("LD_PRELOAD=./a.so").as_deref(), Some("./a.so"));
        assert_eq!(value("OMPI_MCA_btl=self,vader").as_deref(), Some("self,vader"));
        for entry in
            ["HOME=/home/me", "SLURM_JWT=x", "FI_PSM2_UUID=x", "OMPI_MCA_orte_precondition_transports=x"]
        {
            assert_eq!(value(entry), None, "{entry}");
        }
    }
}
