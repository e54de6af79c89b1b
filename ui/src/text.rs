//! Keeps text from a traced program from being anything but text.

use std::fmt::{self, Display, Write as _};
use std::io;

use serde::Serialize;

/// Control characters, and the marks that reorder or break what a terminal shows.
fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows its content with active characters escaped.
pub struct Plain<T>(pub T);

impl<T: Display> Display for Plain<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if formatter.width().or(formatter.precision()).is_some() {
            let mut plain = Escaping(String::new());
            write!(plain, "{}", self.0)?;
            return formatter.pad(&plain.0);
        }
        write!(Escaping(formatter), "{}", self.0)
    }
}

struct Escaping<W>(W);

impl<W: fmt::Write> fmt::Write for Escaping<W> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while let Some((before, active, after)) = split_at_active(text) {
            write!(self.0, "{before}{}", active.escape_default())?;
            text = after;
        }
        self.0.write_str(text)
    }
}

fn split_at_active(text: &str) -> Option<(&str, char, &str)> {
    // Nearly all text is printable ASCII, which needs no decoding.
    let plain = text.bytes().position(|byte| !matches!(byte, b' '..=b'~'))?;
    let (start, active) = text[plain..].char_indices().find(|&(_, character)| is_active(character))?;
    Some((&text[..plain + start], active, &text[plain + start + active.len_utf8()..]))
}

/// A word for a command that the user may paste into a shell.
pub fn shell_word(word: &str) -> String {
    let is_inert = |character: char| character.is_ascii_alphanumeric() || "^,._-/:+=@%".contains(character);
    if !word.is_empty() && word.chars().all(is_inert) {
        word.to_owned()
    } else {
        shlex::try_quote(word).unwrap_or_default().into_owned()
    }
}

/// One line of JSON that is as safe to print as [`Plain`] text.
pub fn write_json(output: &mut impl io::Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *output, EscapingFormatter))?;
    output.write_all(b"\n")
}

struct EscapingFormatter;

impl serde_json::ser::Formatter for EscapingFormatter {
    fn write_string_fragment<W: io::Write + ?Sized>(
        &mut self,
        output: &mut W,
        mut fragment: &str,
    ) -> io::Result<()> {
        while let Some((before, active, after)) = split_at_active(fragment) {
            write!(output, "{before}\\u{:04x}", u32::from(active))?;
            fragment = after;
        }
        output.write_all(fragment.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\r\n\u{9b}\u{202e}é";

    #[test]
    fn escapes_reach_the_terminal_as_text() {
        assert_eq!(Plain(HOSTILE).to_string(), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é");
    }

    #[test]
    fn json_has_no_active_character_and_reads_back_the_same() {
        let mut json = Vec::new();
        write_json(&mut json, &HOSTILE).unwrap();
        let json = String::from_utf8(json).unwrap();
        assert!(!json.trim_end().contains(is_active));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }

    #[test]
    fn a_suggested_word_stays_one_word() {
        for word in ["^ofi", "a b", "$(reboot)", "it's", ""] {
            assert_eq!(shlex::split(&shell_word(word)).unwrap(), [word]);
        }
    }
}
