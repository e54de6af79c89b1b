//! Symbol tables, by address.

use std::cell::{Cell, OnceCell};

use object::LittleEndian as Le;
use object::elf::{self, Sym64};
use object::read::StringTable;
use object::read::elf::Sym;

use super::{Symbol, demangle};
use crate::elf::{ElfFile, FrameTables};

/// Most reports ask a library for a few names, and sorting its table costs as much as this many scans.
const SCANS_BEFORE_SORTING: u32 = 24;

#[derive(Clone, Copy)]
struct Entry<'a> {
    start: u64,
    symbol: &'a Sym64<Le>,
    table: usize,
}

pub struct SymbolTable<'a> {
    tables: Vec<(&'a [Sym64<Le>], StringTable<'a>)>,
    scans: Cell<u32>,
    sorted: OnceCell<Vec<Entry<'a>>>,
}

fn is_placed(symbol: &Sym64<Le>) -> bool {
    matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT)
        && !(symbol.is_undefined(Le) || symbol.is_absolute(Le) || symbol.is_common(Le))
}

impl<'a> SymbolTable<'a> {
    pub fn new(files: impl Iterator<Item = &'a ElfFile>) -> Self {
        let tables = files.filter_map(ElfFile::sections).flat_map(|file| {
            [file.elf_symbol_table(), file.elf_dynamic_symbol_table()].map(|it| (it.symbols(), it.strings()))
        });
        Self { tables: tables.collect(), scans: Cell::new(0), sorted: OnceCell::new() }
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        self.tables.iter().enumerate().flat_map(|(table, (symbols, _))| {
            symbols.iter().map(move |symbol| Entry { start: symbol.st_value(Le), symbol, table })
        })
    }

    /// Those that start last, at or before the address.
    fn nearest(&self, address: u64) -> Vec<Entry<'a>> {
        if self.scans.get() < SCANS_BEFORE_SORTING {
            self.scans.update(|scans| scans + 1);
            return self.nearest_by_scan(address);
        }
        let sorted = self.sorted.get_or_init(|| {
            let mut entries: Vec<_> = self.entries().filter(|entry| is_placed(entry.symbol)).collect();
            entries.sort_unstable_by_key(|entry| entry.start);
            entries
        });
        let before = &sorted[..sorted.partition_point(|entry| entry.start <= address)];
        before.chunk_by(|one, next| one.start == next.start).next_back().unwrap_or_default().to_vec()
    }

    fn nearest_by_scan(&self, address: u64) -> Vec<Entry<'a>> {
        let (mut nearest, mut distance) = (Vec::new(), address);
        self.entries().for_each(|entry| {
            // One that starts after the address wraps to a distance greater than any.
            let own = address.wrapping_sub(entry.start);
            if own <= distance && is_placed(entry.symbol) {
                nearest.retain(|_| own == distance);
                nearest.push(entry);
                distance = own;
            }
        });
        nearest
    }

    /// In a stripped file the nearest symbol is usually another function, so only one that covers the address counts.
    pub fn at(&self, address: u64, file: &ElfFile) -> Option<Symbol> {
        let aliases = self.nearest(address);
        let start = aliases.first()?.start;
        let starts_its_function = || {
            FrameTables::of(file)
                .and_then(|tables| tables.function_at(address))
                .is_some_and(|function| function.start == start)
        };
        let covering = aliases.iter().filter(|entry| match entry.symbol.st_size(Le) {
            0 => address == start || starts_its_function(),
            size => address - start < size,
        });
        let named = covering.filter_map(|entry| {
            Some((entry.symbol.is_local(), entry.symbol.name(Le, self.tables[entry.table].1).ok()?))
        });
        // The name that a programmer would have typed.
        let (_, name) = named.min_by_key(|&(is_local, name)| {
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (is_local, underscores, name.len(), name.iter().any(u8::is_ascii_uppercase), name)
        })?;
        Some(Symbol { name: demangle(&String::from_utf8_lossy(name)), start })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::elf::FileStore;

    #[test]
    fn scanning_and_sorting_give_the_same_names() {
        let file = FileStore::default().open_mapped_at(std::process::id(), libc::getpid as *const () as u64);
        let file = &*file.unwrap();
        let sorted = SymbolTable::new([file].into_iter());
        sorted.scans.set(SCANS_BEFORE_SORTING);
        let names = file.extent().step_by(4099).map(|address| {
            let scanned = SymbolTable::new([file].into_iter()).at(address, file);
            assert_eq!(scanned, sorted.at(address, file));
            scanned
        });
        assert!(names.flatten().count() > 20);
    }
}
