//! How paths, names, counts and lists are put in a sentence.

use std::fmt::Display;

/// What follows the last slash.
pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// `a, b and 3 more`, if there are more than `most`.
pub fn listed(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `0-3` and `7`, of items that are sorted by their numbers.
pub fn runs<T>(
    items: &[T],
    number: impl Fn(&T) -> u64,
    shown: impl Fn(&T) -> String,
) -> impl Iterator<Item = String> {
    items.chunk_by(move |one, next| number(one).checked_add(1) == Some(number(next))).map(
        move |run| match run {
            [first, .., last] => format!("{}-{}", shown(first), shown(last)),
            _ => shown(&run[0]),
        },
    )
}

/// `3 loads`, or `1 load`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A function's name that is longer than `most` loses its template arguments, and only then its end.
pub fn brief_name(name: &str, most: usize) -> String {
    let bare = name.chars().nth(most).and_then(|_| without_template_arguments(name));
    let mut name = bare.unwrap_or_else(|| name.to_owned());
    if let Some((end, _)) = name.char_indices().nth(most) {
        name.replace_range(end.., "…");
    }
    name
}

/// `None` if its brackets do not pair, as with `operator<`. Rust's `<Type as Trait>` is kept.
fn without_template_arguments(name: &str) -> Option<String> {
    let (mut bare, mut depth) = (String::new(), 0);
    for character in name.chars() {
        match (character, depth) {
            ('<', 0) if bare.ends_with(char::is_alphanumeric) => {
                bare += "<…>";
                depth = 1;
            }
            (_, 0) => bare.push(character),
            ('<', _) => depth += 1,
            ('>', _) => depth -= 1,
            _ => {}
        }
    }
    (depth == 0).then_some(bare)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_ends_with_a_count() {
        assert_eq!(listed(1..=2, 2), "1, 2");
        assert_eq!(listed(1..=5, 2), "1, 2 and 3 more");
    }

    #[test]
    fn a_long_name_keeps_its_method() {
        let name = "std::unique_ptr<Shape, std::default_delete<Shape> >::~unique_ptr";
        assert_eq!(brief_name(name, 80), name);
        assert_eq!(brief_name(name, 60), "std::unique_ptr<…>::~unique_ptr");
        assert_eq!(brief_name("<Vec<u8> as Drop>::drop", 22), "<Vec<…> as Drop>::drop");
        assert_eq!(brief_name("Shape::operator< <int>", 16), "Shape::operator<…");
    }
}
