//! Adds the own times of a start-up's intervals up in several ways.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use ldtrace_model::answers::profile::{Constructor, LibraryShare, Probes, Share};
use ldtrace_model::event::EventKind;
use ldtrace_model::tables::Location;
use ldtrace_model::timeline::Class;
use ldtrace_model::words::file_name;

use super::Breakdown;
use super::intervals::{Activity, Interval, start_of_try};
use crate::search_path::{absolute, bases};

impl Activity {
    fn phase(self) -> &'static str {
        match self {
            Self::Program | Self::Import => "the program's own code",
            Self::Exec => "exec, and ldtrace's set-up",
            Self::Search => "search",
            Self::Load | Self::Mapping => "mapping and relocation",
            Self::Constructor(_) => "constructors",
            Self::Lookup | Self::Close => "dlsym and dlclose",
            Self::Runtime => "runtime init",
        }
    }
}

impl Interval {
    fn library(&self) -> Option<&str> {
        use Activity::*;
        let is_of_one = matches!(self.activity, Load | Search | Mapping | Constructor(_) | Lookup | Close);
        Some(&*self.name).filter(|name| is_of_one && !name.is_empty())
    }
}

impl Breakdown<'_> {
    /// The own and total time of each key, the most own time first. With `absorbs`, the time of an interval
    /// without a key is the own time of the nearest around it that has one.
    fn tally<'s, K: Ord + Copy>(
        &'s self,
        absorbs: bool,
        key: impl Fn(&'s Interval) -> Option<K>,
    ) -> Vec<(K, Share)> {
        let mut shares: BTreeMap<K, Share> = BTreeMap::new();
        for (index, interval) in self.intervals.iter().enumerate() {
            let mut keys: Vec<_> = self.lineage(index).filter_map(|it| key(&self.intervals[it])).collect();
            if let Some(&own) = keys.first().filter(|_| absorbs || key(interval).is_some()) {
                shares.entry(own).or_default().self_ns += interval.self_ns;
            }
            keys.sort_unstable();
            keys.dedup();
            keys.into_iter().for_each(|key| shares.entry(key).or_default().total_ns += interval.self_ns);
        }
        let mut shares: Vec<_> = shares.into_iter().collect();
        shares.sort_by_key(|(_, share)| Reverse(share.self_ns));
        shares
    }

    fn named<'s>(&'s self, absorbs: bool, name: impl Fn(&'s Interval) -> Option<&'s str>) -> Vec<Share> {
        self.tally(absorbs, name)
            .into_iter()
            .map(|(name, share)| Share { name: name.to_owned(), ..share })
            .collect()
    }

    pub(super) fn phases(&self) -> Vec<Share> {
        self.named(false, |interval| Some(interval.activity.phase()))
    }

    pub(super) fn runtime_calls(&self) -> Vec<Share> {
        self.named(false, |it| (it.activity == Activity::Runtime).then_some(&it.name))
    }

    pub(super) fn imports(&self) -> Vec<Share> {
        let mut imports = self.named(true, |it| (it.activity == Activity::Import).then_some(&it.name));
        imports.sort_by_key(|share| Reverse(share.total_ns));
        imports
    }

    pub(super) fn libraries(&self) -> Vec<LibraryShare> {
        let mut parts: BTreeMap<&str, LibraryShare> = BTreeMap::new();
        for (name, interval) in self.intervals.iter().filter_map(|it| Some((it.library()?, it))) {
            let part = parts.entry(name).or_default();
            match interval.activity {
                Activity::Search => part.search_ns += interval.self_ns,
                Activity::Load | Activity::Mapping => part.mapping_ns += interval.self_ns,
                Activity::Constructor(_) => part.constructors_ns += interval.self_ns,
                _ => {}
            }
        }
        let shares = self.named(false, Interval::library).into_iter();
        shares
            .filter_map(|share| parts.remove(&*share.name).map(|part| LibraryShare { share, ..part }))
            .collect()
    }

    pub(super) fn constructors(&self, count: usize) -> Vec<Constructor> {
        let shares = self.tally(false, |it| match it.activity {
            Activity::Constructor(function) => Some((function, &*it.name)),
            _ => None,
        });
        let named = shares.into_iter().take(count).map(|((function, library), share)| Constructor {
            share: Share { name: self.function(function), ..share },
            library: library.to_owned(),
        });
        named.collect()
    }

    fn function(&self, location: Location) -> String {
        let library = location.library.map(|library| self.run.tables.library(library));
        let symbol = library.and_then(|library| self.run.names.symbol(library, location.offset));
        symbol.map_or_else(|| format!("+{:#x}", location.offset), |symbol| symbol.name)
    }

    pub(super) fn title(&self, interval: &Interval) -> String {
        let name = file_name(&interval.name);
        match interval.activity {
            Activity::Program | Activity::Runtime => name.to_owned(),
            Activity::Import => format!("import {name}"),
            Activity::Exec => "exec".into(),
            Activity::Load => format!("load {name}"),
            Activity::Search => format!("search {name}"),
            Activity::Mapping => format!("map {name}"),
            Activity::Constructor(function) => format!("{} ({name})", self.function(function)),
            Activity::Lookup => "dlsym".into(),
            Activity::Close => format!("dlclose {name}"),
        }
    }

    /// A folder's variants for particular processors count as the folder.
    pub(super) fn failed_probes(&self) -> Vec<Probes> {
        let (timeline, mut folders) = (self.run.timeline, BTreeMap::<_, Probes>::new());
        for stint in self.stints.iter().filter(|it| it.rank.is_some() || std::ptr::eq(*it, self.stint)) {
            for &row in stint.own_rows().iter().filter(|&&row| timeline.span(row).class == Class::Search) {
                let EventKind::Search { path, errno: 1.. } = timeline.kind(row) else { continue };
                let folder = absolute(&stint.program, path.as_path().parent().unwrap_or(Path::new("/")));
                let probes = folders.entry(bases(&folder).last().unwrap_or(&folder).to_owned()).or_default();
                probes.count_in_all_ranks += 1;
                if std::ptr::eq(stint, self.stint) {
                    probes.count += 1;
                    let start = start_of_try(self.run, row).unwrap_or(u64::MAX);
                    probes.time_ns += self.run.time_of(row).saturating_sub(start);
                }
            }
        }
        let named =
            folders.into_iter().map(|(folder, it)| Probes { directory: folder.display().to_string(), ..it });
        let mut probes: Vec<_> = named.collect();
        probes.sort_by_key(|it| Reverse((it.count, it.count_in_all_ranks)));
        probes
    }
}
