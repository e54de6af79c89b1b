//! A file's symbols and relocations, read whole. [`super::Linkage`] is quicker for a few lookups.

use goblin::elf::{Elf, Sym, Symtab, section_header::SHN_UNDEF, sym};
use goblin::strtab::Strtab;

use super::ElfFile;

pub struct Exports<'a>(Elf<'a>);

fn is_defined(symbol: &Sym) -> bool {
    symbol.st_shndx != SHN_UNDEF as usize
}

/// Every address once, though versions and aliases share one.
fn addresses(symbols: &Symtab, names: &Strtab, wanted: &str) -> Vec<u64> {
    let named =
        symbols.iter().filter(|symbol| is_defined(symbol) && names.get_at(symbol.st_name) == Some(wanted));
    let mut found: Vec<_> = named.map(|symbol| symbol.st_value).collect();
    found.sort_unstable();
    found.dedup();
    found
}

impl<'a> Exports<'a> {
    pub fn of(file: &'a ElfFile) -> Option<Self> {
        Elf::parse(file.bytes()).ok().map(Self)
    }

    /// The name and address of each exported function.
    pub fn functions(&self) -> impl Iterator<Item = (&'a str, u64)> {
        let defined =
            self.0.dynsyms.iter().filter(|symbol| is_defined(symbol) && symbol.st_type() == sym::STT_FUNC);
        defined.filter_map(|symbol| Some((self.0.dynstrtab.get_at(symbol.st_name)?, symbol.st_value)))
    }

    pub fn exported(&self, name: &str) -> Option<u64> {
        addresses(&self.0.dynsyms, &self.0.dynstrtab, name).pop()
    }

    /// Also finds a symbol that is only in the file's own symbol table.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        self.exported(name).or_else(|| addresses(&self.0.syms, &self.0.strtab, name).pop())
    }

    /// Each word that holds an address within the file, and that address.
    pub fn relative_relocations(&self) -> impl Iterator<Item = (u64, u64)> {
        let relative = self.0.dynrelas.iter().filter(|relocation| relocation.r_sym == 0);
        relative.filter_map(|relocation| Some((relocation.r_offset, relocation.r_addend? as u64)))
    }
}
