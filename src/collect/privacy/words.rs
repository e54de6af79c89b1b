//! Tells a credential by the words around it.

use super::HIDDEN;
use super::names::{is_other_variable, keeps_value_of, names_a_credential};
use super::shapes::{is_path, login_in, looks_random, start_of_token};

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
/// After these, `name=value` is a variable even in lower case.
const VARIABLE_SETTERS: [&[u8]; 7] = [b"env", b"export", b"sudo", b"-x", b"-e", b"--env", b"--setenv"];

/// Goes through the words of one command line.
#[derive(Default)]
pub struct Scrubber {
    next: Expected,
    password_options: Vec<&'static str>,
    is_among_variables: bool,
    /// Of what it has hidden, the words that may well be credentials.
    pub credentials: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expected {
    #[default]
    Anything,
    VariableName,
    VariableValue,
    /// After `--token`.
    Credential,
    /// After `Bearer`, but also after `keyboard`.
    PerhapsCredential,
}

fn is_separator(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b";&?,(".contains(byte)
}

/// Where the first user and password start, and the password. It may hold any of the separators of words.
pub fn find_login(text: &[u8]) -> Option<(usize, Option<&[u8]>)> {
    memchr::memchr(b'@', text)?;
    let mut position = 0;
    text.split_inclusive(u8::is_ascii_whitespace).find_map(|run| {
        position += run.len();
        let login = login_in(run)?;
        Some((position - run.len() + login.start, run[login].splitn(2, |&byte| byte == b':').nth(1)))
    })
}

/// There is no telling where a secret ends, so all that follows the start of one is hidden.
fn hide_rest(text: &[u8], mut start_of_secret: impl FnMut(&[u8]) -> Option<usize>) -> Vec<u8> {
    let login = find_login(text).map(|(start, _)| start);
    let mut position = 0;
    let found = text[..login.unwrap_or(text.len())].split(is_separator).find_map(|word| {
        let word_start = position;
        position += word.len() + 1;
        Some(word_start + Some(word).filter(|word| !word.is_empty()).and_then(&mut start_of_secret)?)
    });
    found.or(login).map_or_else(|| text.to_vec(), |start| [&text[..start], HIDDEN].concat())
}

/// In prose, "key" and "token" are mostly followed by ordinary words.
pub fn prose(text: &[u8]) -> Vec<u8> {
    let mut is_announced = false;
    hide_rest(text, |word| {
        let announces = !word.contains(&b'/') && names_a_credential(word);
        if std::mem::replace(&mut is_announced, announces) && looks_random(word) && !is_path(word) {
            return Some(0);
        }
        start_within(word, |name, sign| sign == b'=' && names_a_credential(name))
    })
}

impl Scrubber {
    /// An argument may be a whole shell command, so it is taken word by word.
    pub fn argument(&mut self, argument: &[u8]) -> Vec<u8> {
        let kept = hide_rest(argument, |word| self.start_of_secret(word));
        // The secret that was expected may be what was hidden.
        if kept == HIDDEN {
            self.next = Expected::Anything;
        }
        kept
    }

    fn start_of_secret(&mut self, word: &[u8]) -> Option<usize> {
        let (start, is_credential) = match std::mem::take(&mut self.next) {
            Expected::Credential => (0, true),
            Expected::PerhapsCredential => (0, looks_random(word)),
            Expected::VariableValue => (0, false),
            expected => {
                let found = self.secret_within(word);
                self.expect_after(word, expected);
                found?
            }
        };
        if is_credential {
            let unquoted = word[start..].split(|byte| b"'\"".contains(byte)).find(|part| !part.is_empty());
            self.credentials.extend(unquoted.map(<[u8]>::to_vec));
        }
        Some(start)
    }

    /// Where it starts, and whether it is a credential or only a variable's value.
    fn secret_within(&self, word: &[u8]) -> Option<(usize, bool)> {
        let password_option = self.password_options.iter().find(|option| word.starts_with(option.as_bytes()));
        if let Some(start) = password_option.map(|option| option.len()).filter(|&end| end < word.len()) {
            return Some((start, true));
        }
        let is_credential = |name: &[u8]| names_a_credential(name) || name == b"sig";
        let start = start_within(word, |name, sign| {
            is_credential(name) || (sign == b'=' && is_other_variable(name, self.is_among_variables))
        })?;
        Some((start, start_within(word, |name, _| is_credential(name)) == Some(start)))
    }

    fn expect_after(&mut self, word: &[u8], expected: Expected) {
        let has = |bytes: &[u8]| word.iter().any(|byte| bytes.contains(byte));
        let is_option = word.starts_with(b"-");
        let is_name = !has(b"=:") && (is_option || !has(b"/."));
        let is_credential_name = is_name && names_a_credential(word) && word != b"sshpass";
        self.next = match word {
            _ if VARIABLE_OPTIONS.contains(&word) => Expected::VariableName,
            _ if self.password_options.iter().any(|option| word == option.as_bytes()) => Expected::Credential,
            _ if is_credential_name && is_option => Expected::Credential,
            _ if is_credential_name || word == b"--user" => Expected::PerhapsCredential,
            _ if is_name && expected == Expected::VariableName && !keeps_value_of(word) => {
                Expected::VariableValue
            }
            _ => Expected::Anything,
        };
        let program = word.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        self.is_among_variables =
            VARIABLE_SETTERS.contains(&program) || (self.is_among_variables && (is_option || has(b"=")));
        let options = PASSWORD_OPTIONS.iter().filter(|(name, _)| program.starts_with(name.as_bytes()));
        for (_, option) in options {
            if !self.password_options.contains(option) {
                self.password_options.push(option);
            }
        }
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
