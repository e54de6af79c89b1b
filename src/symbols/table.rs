//! Symbol tables, by address.

use object::{Object, ObjectSymbol, SymbolKind};

use super::{Symbol, demangle};
use crate::elf::{ElfFile, FrameTables};

struct Entry<'a> {
    start: u64,
    size: u64,
    is_local: bool,
    name: &'a [u8],
}

pub struct SymbolTable<'a>(Vec<Entry<'a>>);

impl<'a> SymbolTable<'a> {
    pub fn new(files: impl Iterator<Item = &'a ElfFile>) -> Self {
        let mut entries = Vec::new();
        for file in files.filter_map(ElfFile::sections) {
            let symbols = file.symbols().chain(file.dynamic_symbols());
            let placed = symbols.filter(|symbol| symbol.section_index().is_some());
            entries.extend(
                placed
                    .filter(|symbol| matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data))
                    .filter_map(|symbol| {
                        Some(Entry {
                            start: symbol.address(),
                            size: symbol.size(),
                            is_local: symbol.is_local(),
                            name: symbol.name_bytes().ok()?,
                        })
                    }),
            );
        }
        entries.sort_unstable_by_key(|entry| entry.start);
        Self(entries)
    }

    /// In a stripped file the nearest symbol is usually another function, so only one that covers the address counts.
    pub fn at(&self, address: u64, file: &ElfFile) -> Option<Symbol> {
        let before = &self.0[..self.0.partition_point(|entry| entry.start <= address)];
        let start = before.last()?.start;
        let starts_its_function = || {
            FrameTables::of(file)
                .and_then(|tables| tables.function_at(address))
                .is_some_and(|function| function.start == start)
        };
        let aliases = before.iter().rev().take_while(|entry| entry.start == start);
        let covering = aliases.filter(|entry| {
            address - start < entry.size.max(1) || (entry.size == 0 && starts_its_function())
        });
        // The name that a programmer would have typed.
        let best = covering.min_by_key(|entry| {
            (
                entry.is_local,
                entry.name.iter().take_while(|&&byte| byte == b'_').count(),
                entry.name.len(),
                entry.name.iter().any(u8::is_ascii_uppercase),
                entry.name,
            )
        })?;
        Some(Symbol { name: demangle(&String::from_utf8_lossy(best.name)), start })
    }
}
