//! What a value looks like.

use std::ops::Range;

use memchr::memmem;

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

fn runs(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| !byte.is_ascii_alphanumeric())
}

/// Unlike a word, such as the password `postgres`, it is in no file's or symbol's name by chance.
pub fn looks_random(value: &[u8]) -> bool {
    const MIN_MIXED_BYTES: usize = 8;
    let is_mixed = |run: &[u8]| {
        let changes = run.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        run.len() >= MIN_MIXED_BYTES && changes.count() >= 2
    };
    runs(value).any(|run| !run.starts_with(b"0x") && (run.len() >= MIN_RANDOM_BYTES || is_mixed(run)))
}

/// One base64 key in 64 starts with a slash, but not with a folder such as `/home/`.
pub fn is_path(value: &[u8]) -> bool {
    const MIN_FOLDER_BYTES: usize = 3;
    let Some(rest) = value.strip_prefix(b"/") else {
        return [&b"./"[..], b"../", b"~/"].iter().any(|start| value.starts_with(start));
    };
    let top = rest.split(|&byte| byte == b'/').next().unwrap_or_default();
    let is_folder = top.len() >= MIN_FOLDER_BYTES && !top.iter().any(u8::is_ascii_uppercase);
    is_folder || !value.iter().any(u8::is_ascii_uppercase) || !looks_random(value)
}

pub fn start_of_token(word: &[u8]) -> Option<usize> {
    let is_token = |run: &[u8]| {
        TOKEN_PREFIXES.iter().any(|prefix| run.starts_with(prefix.as_bytes()))
            && runs(run).any(|part| part.len() >= MIN_RANDOM_BYTES)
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

/// Where the user is in `db://me:pw@host`, or in `proxy=me:pw@host`. The text has no spaces.
pub fn login_in(text: &[u8]) -> Option<Range<usize>> {
    let end = memchr::memrchr(b'@', text)?;
    if let Some(scheme_end) = memmem::find(&text[..end], b"://") {
        return Some(scheme_end + 3..end);
    }
    let colon = memchr::memchr(b':', &text[..end])?;
    let start = text[..colon].iter().rposition(|byte| b"='\"".contains(byte)).map_or(0, |sign| sign + 1);
    let is_user =
        text[start..colon].iter().all(|byte| byte.is_ascii_alphanumeric() || b"._-%\\".contains(byte));
    // `Grid::solve@plt` is code, and `debian:12@sha256:…` an image.
    let is_other = text[colon + 1] == b':' || text[end..].starts_with(b"@sha256:");
    (start < colon && is_user && !is_other).then_some(start..end)
}
