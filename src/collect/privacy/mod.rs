//! Keeps credentials out of traces, which get attached to public bug reports.

mod names;
mod words;

use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;

use ldtrace_model::Text;
use memchr::memmem;

use self::names::{keeps_value_of, names_a_credential};
use self::words::Scrubber;

const HIDDEN: &[u8] = b"<hidden>";
/// Longer arguments, such as inline scripts, are cut.
const MAX_ARGUMENT_BYTES: usize = 1024;
/// A shorter value, such as `true`, may be in other text by chance.
const MIN_SECRET_BYTES: usize = 8;
const MAX_SECRETS: usize = 256;

/// The values of the job's credentials, so that they are also known where nothing marks them, as in `./app $TOKEN`.
#[derive(Default)]
pub struct Secrets(VecDeque<Vec<u8>>);

fn name_and_value(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'=', entry).map(|sign| (&entry[..sign], &entry[sign + 1..]))
}

/// Splits `NAME=value`.
pub fn variable(entry: &[u8]) -> Option<(Text, Option<Text>)> {
    let (name, value) = name_and_value(entry)?;
    Some((name.into(), keeps_value_of(name).then(|| Scrubber::default().argument(value).as_slice().into())))
}

/// For text that may be anything.
pub fn argument(text: &[u8]) -> Text {
    Scrubber::default().argument(text).as_slice().into()
}

impl Secrets {
    pub fn of_own_environment() -> Self {
        let mut secrets = Self::default();
        std::env::vars_os().for_each(|(name, value)| secrets.add(name.as_bytes(), value.as_bytes()));
        secrets
    }

    /// From variables and arguments of the form `NAME=value`.
    pub fn learn<'a>(&mut self, entries: impl IntoIterator<Item = &'a [u8]>) {
        entries.into_iter().filter_map(name_and_value).for_each(|(name, value)| self.add(name, value));
    }

    pub fn add(&mut self, name: &[u8], value: &[u8]) {
        // `PWD` and `SSH_AUTH_SOCK` hold paths, and `GIT_AUTHOR_NAME` a word that paths may have.
        let is_secret = (MIN_SECRET_BYTES..=MAX_ARGUMENT_BYTES).contains(&value.len())
            && !value.starts_with(b"/")
            && !value.starts_with(b"./")
            && names_a_credential(name)
            && !name.starts_with(b"GIT_AUTHOR_");
        if is_secret && !self.0.iter().any(|known| known == value) {
            self.0.truncate(MAX_SECRETS - 1);
            self.0.push_front(value.to_vec());
        }
    }

    pub fn command_line<'a>(&mut self, arguments: impl Iterator<Item = &'a [u8]> + Clone) -> Vec<Text> {
        self.learn(arguments.clone());
        let mut scrubber = Scrubber::default();
        let scrubbed = arguments.map(|argument| scrubber.argument(&self.hide_known(argument)));
        scrubbed.map(|argument| argument[..argument.len().min(MAX_ARGUMENT_BYTES)].into()).collect()
    }

    /// What a process said as it aborted.
    pub fn message(&self, text: &Text) -> Text {
        words::prose(&self.hide_known(text.as_bytes())).as_slice().into()
    }

    /// This comes before the other rules, which could cut a secret in two.
    fn hide_known(&self, text: &[u8]) -> Vec<u8> {
        let start_of = |secret: &Vec<u8>| {
            // The text may have been cut in the middle of one.
            let is_cut = |&start: &usize| secret.starts_with(&text[start..]);
            let starts = text.len().saturating_sub(secret.len())..text.len().saturating_sub(MIN_SECRET_BYTES);
            memmem::find(text, secret).or_else(|| starts.into_iter().find(is_cut))
        };
        let start = self.0.iter().filter_map(start_of).min();
        start.map_or_else(|| text.to_vec(), |start| [&text[..start], HIDDEN].concat())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn scrub(secrets: &mut Secrets, arguments: &[&str]) -> String {
        let words = secrets.command_line(arguments.iter().map(|argument| argument.as_bytes()));
        words.iter().map(Text::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn credentials_on_command_lines_are_hidden() {
        for arguments in [
            &["app", "--token=hunter2"][..],
            &["app", "--api-key", "hunter2"],
            &["app", "--password=my hunter2"],
            &["mpirun", "-x", "WANDB=hunter2", "app"],
            &["mpiexec", "-genv", "WANDB", "hunter2", "app"],
            &["srun", "--export=ALL,ANY=hunter2"],
            &["podman", "run", "-eANY=hunter2"],
            &["podman", "login", "-p", "hunter2"],
            &["git", "clone", "https://me:hunter2@example.org/x"],
            &["app", "db://me:hunter2?(,x@host"],
            &["curl", "https://example.org/?a=1&access_token=hunter2"],
            &["curl", "https://example.org/?X-Amz-Signature=hunter2"],
            &["curl", "-H", "Authorization: Bearer hunter2"],
            &["/usr/bin/curl", "-s", "-u", "me:hunter2"],
            &["sshpass", "-p", "hunter2", "ssh"],
            &["sh", "-c", "mysqldump -phunter2 runs"],
            &["sh", "-c", "export GH=hunter2; ./app"],
            &["python3", "-c", "login(password='a hunter2')"],
            &["python3", "-c", "load('hf_hunter2hunter2hunter2')"],
            &["app", r#"{"secret": "hunter2"}"#],
        ] {
            let kept = scrub(&mut Secrets::default(), arguments);
            assert!(!kept.contains("hunter2"), "{kept}");
        }
    }

    #[test]
    fn ordinary_command_lines_are_kept() {
        let mut secrets = Secrets::default();
        secrets.learn(["PWD=/opt/keys", "GIT_AUTHOR_NAME=scientist", "USE_AUTH=true"].map(str::as_bytes));
        for line in [
            "mpirun -n 2 -x LD_LIBRARY_PATH=/opt/keys:/lib ./passes.py --size=3 true",
            "mpiexec -genv UCX_TLS self python3 -u /home/scientist/hf_0123456789abcdef0123/run.py",
            "srun -p batch sk-learn-benchmark hf_model_cache_2031",
        ] {
            assert_eq!(scrub(&mut secrets, &line.split(' ').collect::<Vec<_>>()), line);
        }
    }

    #[test]
    fn abort_text_loses_its_credentials_and_nothing_else() {
        let shown = |text: &str| Secrets::default().message(&text.into()).to_string();
        for text in ["Assertion `key==0' failed.", "what():  bad token in line 3", "KeyError: Token::next"] {
            assert_eq!(shown(text), text);
        }
        assert_eq!(shown("what():  no reply from db://me:pw@host"), "what():  no reply from db://<hidden>");
        assert_eq!(shown("what():  host=a password=b"), "what():  host=a password=<hidden>");
    }

    #[test]
    fn only_values_that_steer_the_job_are_kept() {
        let value = |entry: &str| variable(entry.as_bytes()).unwrap().1.map(|value| value.to_string());
        assert_eq!(value("LD_PRELOAD=./a.so").as_deref(), Some("./a.so"));
        assert_eq!(value("OMPI_MCA_btl=self,vader").as_deref(), Some("self,vader"));
        assert_eq!(value("OMPI_MCA_mca_base_env_list=ANY=x").as_deref(), Some("ANY=<hidden>"));
        for entry in
            ["HOME=/home/me", "SLURM_JWT=x", "FI_PSM2_UUID=x", "OMPI_MCA_orte_precondition_transports=x"]
        {
            assert_eq!(value(entry), None, "{entry}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_known_value_is_hidden_wherever_it_stands(
            secret in "[A-Z0-9]{12}[ -~]{0,30}",
            around in ["[ -~]{0,20}", "[ -~]{0,20}"],
            cut in 0..30usize,
        ) {
            let mut secrets = Secrets::default();
            secrets.learn([format!("API_TOKEN={secret}").as_bytes()]);
            let text = format!("{}{secret}{}", around[0], around[1]);
            let cut_short = &text[..text.len().min(around[0].len() + 12 + cut)];
            for kept in [scrub(&mut secrets, &["app", &text]), secrets.message(&cut_short.into()).to_string()] {
                prop_assert!(!kept.contains(&secret[..12]), "{}", kept);
            }
        }
    }
}
