//! Replaces user names, home folders and host names in text that is to be published.

use std::cmp::Reverse;

/// Folders whose children are named after users.
const HOME_ROOTS: [&str; 5] = ["/home/", "/homes/", "/users/", "/Users/", "/u/"];
const HOST_OPTIONS: [&str; 7] = ["-H", "-host", "--host", "-hosts", "--hosts", "-w", "--nodelist"];

#[derive(Default)]
pub struct Identities {
    pub homes: Vec<String>,
    pub users: Vec<String>,
    pub hosts: Vec<String>,
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "._-".contains(character)
}

impl Identities {
    /// Adds the hosts that a launcher is given.
    pub fn learn_from_command(&mut self, words: &[String]) {
        let separate = words.windows(2).map(|pair| (&*pair[0], &*pair[1]));
        let options = separate.chain(words.iter().filter_map(|word| word.split_once('=')));
        let lists = options.filter(|(option, _)| HOST_OPTIONS.contains(option)).map(|(_, list)| list);
        let hosts = lists.flat_map(|list| list.split(',')).filter_map(|host| host.split([':', '[']).next());
        self.hosts.extend(
            hosts.filter(|host| host.starts_with(char::is_alphabetic) || host.contains('.')).map(Into::into),
        );
    }

    /// Adds the users whose home folders the text names. Some sites file them under their initial.
    pub fn learn_from_text(&mut self, text: &str) {
        for rest in HOME_ROOTS.iter().flat_map(|root| text.split(root).skip(1)) {
            let rest =
                rest.split_once('/').filter(|(initial, _)| initial.len() == 1).map_or(rest, |(_, rest)| rest);
            self.users.extend(
                rest.split(|it| !is_in_name(it)).next().map(|user| user.trim_end_matches('.').into()),
            );
        }
    }

    pub fn hide(&self, text: &str) -> String {
        let homes = self.homes.iter().map(|home| (home.trim_end_matches('/'), "~"));
        // These two are everyone's, and ordinary words.
        let users = self.users.iter().filter(|&user| user != "root").map(|user| (&**user, "<user>"));
        let hosts = self.hosts.iter().filter(|&host| host != "localhost").flat_map(|host| {
            let short = host.split('.').next().filter(|short| short.starts_with(char::is_alphabetic));
            [Some(&**host), short].into_iter().flatten().map(|name| (name, "<host>"))
        });
        // A report gives several hosts as `node[01-03]`.
        let stems = self.hosts.iter().map(|host| host.trim_end_matches(|it: char| it.is_ascii_digit()));
        let ranges: Vec<_> = stems.filter(|stem| !stem.is_empty()).map(|stem| format!("{stem}[")).collect();
        let hosts = hosts.chain(ranges.iter().map(|range| (&**range, "<host>[")));
        let mut secrets: Vec<_> =
            homes.chain(users).chain(hosts).filter(|(name, _)| !name.is_empty()).collect();
        secrets.sort_by_key(|&(name, _)| (Reverse(name.len()), name));
        secrets.dedup();

        let (mut hidden, mut rest, mut is_in_word) = (String::new(), text, false);
        while let Some(next) = rest.chars().next() {
            let starts_here = |(name, _): &&(&str, _)| {
                !is_in_word
                    && rest
                        .strip_prefix(name)
                        .is_some_and(|after| name.ends_with('[') || !after.starts_with(char::is_alphanumeric))
            };
            let (taken, shown) = secrets.iter().find(starts_here).copied().unwrap_or_else(|| {
                let character = &rest[..next.len_utf8()];
                (character, character)
            });
            hidden += shown;
            (rest, is_in_word) = (&rest[taken.len()..], taken.ends_with(char::is_alphanumeric));
        }
        hidden
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_hidden_wherever_they_stand_alone() {
        let text = "/home/ann/a.so /scratch/ann/planning /global/homes/b/bo/x n1.site.org n1 n12 n7:2 n[7-8] /opt/h/x";
        let mut names =
            Identities { homes: vec!["/opt/h".into()], hosts: vec!["n1.site.org".into()], users: vec![] };
        names.learn_from_text(text);
        names.learn_from_command(&["mpirun", "-H", "n7:2"].map(Into::into));
        assert_eq!(
            names.hide(text),
            "/home/<user>/a.so /scratch/<user>/planning /global/homes/b/<user>/x <host> <host> n12 <host>:2 <host>[7-8] ~/x"
        );
    }
}
