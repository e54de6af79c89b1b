//! Tells a credential by the words around it, or by its shape.

use memchr::memmem;

use super::HIDDEN;
use super::names::{is_other_variable, keeps_value_of, names_a_credential};

/// How the tokens of GitHub, GitLab, Hugging Face, PyPI, npm, Slack, AWS, Google and model APIs start, and any JWT.
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "hf_",
    "pypi-",
    "npm_",
    "xox",
    "AKIA",
    "ASIA",
    "AIza",
    "sk-",
    "eyJ",
];
/// A token has at least this many letters and digits in a row, which the words of a name do not.
const MIN_RANDOM_BYTES: usize = 16;
/// Programs whose password comes with an option that does not say so, and that means something else to others.
const PASSWORD_OPTIONS: [(&str, &str); 6] = [
    ("curl", "-u"),
    ("sshpass", "-p"),
    ("mysql", "-p"),
    ("mariadb", "-p"),
    ("redis-cli", "-a"),
    ("login", "-p"),
];
/// MPICH's launcher takes a variable's name and its value as two words.
const VARIABLE_OPTIONS: [&[u8]; 4] = [b"-env", b"-genv", b"--env", b"--genv"];

/// Goes through the words of one command line.
#[derive(Default)]
pub struct Scrubber {
    next: Expected,
    password_options: Vec<&'static str>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expected {
    #[default]
    Anything,
    VariableName,
    Secret,
}

fn is_separator(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b";&?,(".contains(byte)
}

/// A password may hold any of the separators of words.
fn without_url_user(text: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(text.len());
    for run in text.split_inclusive(u8::is_ascii_whitespace) {
        match memmem::find(run, b"://").map(|scheme_end| run.split_at(scheme_end + 3)) {
            Some((scheme, rest)) if rest.contains(&b'@') => return [&kept, scheme, HIDDEN].concat(),
            _ => kept.extend(run),
        }
    }
    kept
}

/// There is no telling where a secret ends, so all that follows the start of one is hidden.
fn hide_rest(text: &[u8], mut start_of_secret: impl FnMut(&[u8]) -> Option<usize>) -> Vec<u8> {
    let text = &without_url_user(text);
    let mut kept = Vec::with_capacity(text.len());
    for piece in text.split_inclusive(is_separator) {
        let word = piece.split(is_separator).next().unwrap_or_default();
        if let Some(start) = Some(word).filter(|word| !word.is_empty()).and_then(&mut start_of_secret) {
            kept.extend([&piece[..start], HIDDEN].concat());
            break;
        }
        kept.extend(piece);
    }
    kept
}

/// In prose, "key" and "token" are mostly followed by ordinary words.
pub fn prose(text: &[u8]) -> Vec<u8> {
    hide_rest(text, |word| start_within(word, |name, sign| sign == b'=' && names_a_credential(name)))
}

impl Scrubber {
    /// An argument may be a whole shell command, so it is taken word by word.
    pub fn argument(&mut self, argument: &[u8]) -> Vec<u8> {
        hide_rest(argument, |word| self.start_of_secret(word))
    }

    fn start_of_secret(&mut self, word: &[u8]) -> Option<usize> {
        let expected = std::mem::take(&mut self.next);
        if expected == Expected::Secret {
            return Some(0);
        }
        let password_option = self.password_options.iter().find(|option| word.starts_with(option.as_bytes()));
        if let Some(start) = password_option.map(|option| option.len()).filter(|&end| end < word.len()) {
            return Some(start);
        }
        let has = |bytes: &[u8]| word.iter().any(|byte| bytes.contains(byte));
        let is_name = !has(b"=:") && (word.starts_with(b"-") || !has(b"/."));
        if VARIABLE_OPTIONS.contains(&word) {
            self.next = Expected::VariableName;
        } else if password_option.is_some()
            || word == b"--user"
            || (is_name && names_a_credential(word) && word != b"sshpass")
            || (is_name && expected == Expected::VariableName && !keeps_value_of(word))
        {
            self.next = Expected::Secret;
        }
        let program = word.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let options = PASSWORD_OPTIONS.iter().filter(|(name, _)| program.starts_with(name.as_bytes()));
        for (_, option) in options {
            if !self.password_options.contains(option) {
                self.password_options.push(option);
            }
        }
        start_within(word, |name, sign| {
            names_a_credential(name) || name == b"sig" || (sign == b'=' && is_other_variable(name))
        })
    }
}

/// Where the value of a secret name or a token starts.
fn start_within(word: &[u8], is_secret: impl Fn(&[u8], u8) -> bool) -> Option<usize> {
    let mut name_start = 0;
    let value = memchr::memchr2_iter(b'=', b':', word).find(|&end| {
        let name = &word[std::mem::replace(&mut name_start, end + 1)..end];
        // `key==0` and `Token::next` are code.
        word.get(end + 1) != Some(&word[end]) && !name.contains(&b'/') && is_secret(name, word[end])
    });
    [value.map(|end| end + 1), start_of_token(word)].into_iter().flatten().min()
}

fn start_of_token(word: &[u8]) -> Option<usize> {
    let is_token = |run: &[u8]| {
        TOKEN_PREFIXES.iter().any(|prefix| run.starts_with(prefix.as_bytes()))
            && run.split(|byte| !byte.is_ascii_alphanumeric()).any(|part| part.len() >= MIN_RANDOM_BYTES)
    };
    // Folders are often named by hashes, so no part of a path counts.
    let mut start = 0;
    for run in word.split(|byte| !byte.is_ascii_alphanumeric() && !b"_-./".contains(byte)) {
        if is_token(run) {
            return Some(start);
        }
        start += run.len() + 1;
    }
    None
}
