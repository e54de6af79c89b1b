//! A file's symbols and relocations, read whole. [`super::Linkage`] is quicker for a few lookups.

use object::read::elf::{ElfFile64, Rela, SectionHeader};
use object::{LittleEndian as Le, Object, ObjectSymbol, elf};

use super::ElfFile;

pub struct Exports<'a>(ElfFile64<'a, Le>);

/// The highest, if versions differ.
fn address<'a>(symbols: impl Iterator<Item = impl ObjectSymbol<'a>>, wanted: &str) -> Option<u64> {
    let named = symbols.filter(|symbol| !symbol.is_undefined() && symbol.name() == Ok(wanted));
    named.map(|symbol| symbol.address()).max()
}

impl<'a> Exports<'a> {
    pub fn of(file: &'a ElfFile) -> Option<Self> {
        file.sections().map(Self)
    }

    /// The name and address of each exported function.
    pub fn functions(&self) -> impl Iterator<Item = (&'a str, u64)> {
        let defined = self
            .0
            .dynamic_symbols()
            .filter(|it| !it.is_undefined() && it.elf_symbol().st_type() == elf::STT_FUNC);
        defined.filter_map(|symbol| Some((symbol.name().ok()?, symbol.address())))
    }

    pub fn exported(&self, name: &str) -> Option<u64> {
        address(self.0.dynamic_symbols(), name)
    }

    /// Also finds a symbol that is only in the file's own symbol table.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        self.exported(name).or_else(|| address(self.0.symbols(), name))
    }

    /// Each word that holds an address within the file, and that address.
    pub fn relative_relocations(&self) -> impl Iterator<Item = (u64, u64)> {
        let loaded = self.0.elf_section_table().iter().filter(|section| section.sh_addr(Le) != 0);
        let relocations =
            loaded.filter_map(|section| Some(section.rela(Le, self.0.data()).ok()??.0)).flatten();
        let relative = relocations.filter(|relocation| relocation.symbol(Le, false).is_none());
        relative.map(|relocation| (relocation.r_offset(Le), relocation.r_addend(Le) as u64))
    }
}
