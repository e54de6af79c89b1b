//! Keeps credentials out of traces, which get attached to public bug reports.

mod events;
mod known;
mod names;
mod shapes;
mod words;

use std::os::unix::ffi::OsStrExt;

use ldtrace_model::Text;

use self::known::Known;
use self::names::{holds_a_credential, keeps_value_of};
use self::words::Scrubber;

const HIDDEN: &[u8] = b"<hidden>";
/// Longer arguments, such as inline scripts, are cut.
const MAX_ARGUMENT_BYTES: usize = 1024;

/// The values of the job's credentials, so that they are also known where nothing marks them, as in `./app $TOKEN`.
#[derive(Default)]
pub struct Secrets {
    all: Known,
    /// Only these are looked for in paths and symbols, which a diagnosis depends on.
    random: Known,
    additions: u64,
}

fn name_and_value(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'=', entry).map(|sign| (&entry[..sign], &entry[sign + 1..]))
}

/// For text that may be anything.
pub fn argument(text: &[u8]) -> Text {
    Scrubber::default().argument(text).as_slice().into()
}

/// For a message of a process whose secrets are not known.
pub fn prose(text: &str) -> String {
    String::from_utf8_lossy(&words::prose(text.as_bytes())).into_owned()
}

/// If a kept argument has lost its end: what comes before that.
pub fn start_of_partial(argument: &str) -> Option<&str> {
    let hidden = memchr::memmem::find(argument.as_bytes(), HIDDEN).map(|start| &argument[..start]);
    hidden.or((argument.len() >= MAX_ARGUMENT_BYTES).then_some(""))
}

impl Secrets {
    pub fn of_own_environment() -> Self {
        let mut secrets = Self::default();
        std::env::vars_os().for_each(|(name, value)| secrets.add(name.as_bytes(), value.as_bytes()));
        secrets
    }

    /// From variables and arguments of the form `NAME=value`.
    pub fn learn<'a>(&mut self, entries: impl IntoIterator<Item = &'a [u8]>) {
        for entry in entries {
            let (name, value) = name_and_value(entry).unwrap_or((b"", entry));
            self.add(name, value);
        }
    }

    pub fn add(&mut self, name: &[u8], value: &[u8]) {
        if holds_a_credential(name) {
            self.remember(value);
        }
        if let Some((_, Some(password))) = words::find_login(value) {
            self.remember(password);
        }
    }

    fn remember(&mut self, secret: &[u8]) {
        if !shapes::is_path(secret) && !secret.ends_with(HIDDEN) && self.all.add(secret) {
            self.additions += 1;
            if shapes::looks_random(secret) {
                self.random.add(secret);
            }
        }
    }

    /// Splits `NAME=value`.
    pub fn variable(&self, entry: &[u8]) -> Option<(Text, Option<Text>)> {
        let (name, value) = name_and_value(entry)?;
        let kept = keeps_value_of(name).then(|| match self.all.contains(value) {
            true => HIDDEN.into(),
            false => argument(self.name_without_secrets(value).as_deref().unwrap_or(value)),
        });
        Some((name.into(), kept))
    }

    pub fn command_line<'a>(&mut self, arguments: impl Iterator<Item = &'a [u8]> + Clone) -> Vec<Text> {
        let known_before = self.additions;
        let (kept, credentials) = self.scrub(arguments.clone());
        credentials.iter().for_each(|credential| self.remember(credential));
        self.learn(arguments.clone());
        // What one argument marks may stand alone in another.
        if self.additions == known_before { kept } else { self.scrub(arguments).0 }
    }

    /// Also returns the credentials that it came across.
    fn scrub<'a>(&self, arguments: impl Iterator<Item = &'a [u8]>) -> (Vec<Text>, Vec<Vec<u8>>) {
        let mut scrubber = Scrubber::default();
        let scrubbed = arguments.map(|argument| scrubber.argument(&self.hide_known(argument)));
        let kept =
            scrubbed.map(|argument| argument[..argument.len().min(MAX_ARGUMENT_BYTES)].into()).collect();
        (kept, scrubber.credentials)
    }

    /// What a process said as it aborted.
    pub fn message(&self, text: &Text) -> Text {
        words::prose(&self.hide_known(text.as_bytes())).as_slice().into()
    }

    /// This comes before the other rules, which could cut a secret in two.
    fn hide_known(&self, text: &[u8]) -> Vec<u8> {
        self.all.find(text).map_or_else(|| text.to_vec(), |secret| [&text[..secret.start], HIDDEN].concat())
    }

    /// `None` if it has none. What follows a secret stays, so that a loader's error can still be read.
    fn name_without_secrets(&self, mut rest: &[u8]) -> Option<Vec<u8>> {
        let mut kept = Vec::new();
        while let Some(secret) = self.random.find(rest) {
            kept.extend([&rest[..secret.start], HIDDEN].concat());
            rest = &rest[secret.end..];
        }
        (!kept.is_empty()).then(|| [&kept, rest].concat())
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
            &["env", "-i", "A=1", "wandb=hunter2", "app"],
            &["sh", "-c", "https_proxy=me:hunter2@proxy:3128 ./app"],
            &["app", "hunter2-again", "--token", "hunter2-again"],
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
            "env ./train lr=0.1 debian:12@sha256:ab me@host:/data Grid::solve@plt",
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
        assert_eq!(shown("401 for Authorization: Bearer Zq7vRk2m"), "401 for Authorization: Bearer <hidden>");
    }

    #[test]
    fn a_credential_is_learned_whatever_its_length_and_wherever_it_is_marked() {
        let long = "Zq7vRk2mWx9p".repeat(200);
        let keys = ["Zq7vRk2mWx9p", &long, "/Zq7vRk2mWx9pLd4tHs6b", "/a/Zq7vRk2mWx9p+Ld4t/Hs6b"];
        for key in keys {
            for marked in
                ["AWS_SECRET={}", "--token {}", "Bearer {}", "login(key='{}')", "DB=db://me:{}@host"]
            {
                let mut secrets = Secrets::default();
                scrub(&mut secrets, &marked.replace("{}", key).split(' ').collect::<Vec<_>>());
                assert_eq!(scrub(&mut secrets, &["app", key]), "app <hidden>", "{marked}");
                assert_eq!(secrets.message(&format!("no {key}").as_str().into()), "no <hidden>".into());
            }
        }
    }

    #[test]
    fn only_values_that_steer_the_job_are_kept() {
        let mut secrets = Secrets::default();
        secrets.learn(["API_TOKEN=Zq7vRk2mWx9p", "PGPASSWORD=postgres"].map(str::as_bytes));
        let value =
            |entry: &str| secrets.variable(entry.as_bytes()).unwrap().1.map(|value| value.to_string());
        assert_eq!(value("LD_COPY=/a/Zq7vRk2mWx9p:/b").as_deref(), Some("/a/<hidden>:/b"));
        assert_eq!(value("LD_COPY=postgres").as_deref(), Some("<hidden>"));
        assert_eq!(value("PATH=/usr/lib/postgresql").as_deref(), Some("/usr/lib/postgresql"));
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
