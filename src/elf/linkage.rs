//! What a file needs, defines and refers to. It uses the file's own hash tables, so opening one costs little.

use object::LittleEndian as Le;
use object::SymbolIndex;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{
    DynamicTable, FileHeader, GnuHashTable, HashTable, ProgramHeader, Rela, SectionHeader, SectionTable, Sym,
    SymbolTable, Version, VersionTable,
};

use super::ElfFile;

type Header = FileHeader64<Le>;

pub struct Linkage<'a> {
    pub file: &'a ElfFile,
    header: &'a Header,
    sections: SectionTable<'a, Header>,
    dynamic: DynamicTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    versions: VersionTable<'a, Header>,
    gnu_hash: Option<GnuHashTable<'a, Header>>,
    old_hash: Option<HashTable<'a, Header>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub address: u64,
    pub size: u64,
    pub is_data: bool,
    /// Its address is that of a function that picks the real one.
    pub is_indirect: bool,
    /// It is meant to give way to another.
    pub is_weak: bool,
    /// A process uses only one of this name, whatever the scopes.
    pub is_unique: bool,
}

/// A name to look up, hashed once for all the files that are asked.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub name: &'a [u8],
    hash: u32,
    version: Option<Version<'a>>,
}

/// A place that the loader fills with a symbol's address.
pub struct Reference<'a> {
    pub symbol: Wanted<'a>,
    pub slot: u64,
    pub addend: i64,
    /// It is in the PLT, and so may be bound lazily.
    pub is_call: bool,
    /// It always gets the file's own definition.
    pub is_protected: bool,
}

impl<'a> From<&'a [u8]> for Wanted<'a> {
    fn from(name: &'a [u8]) -> Self {
        Self { name, hash: elf::gnu_hash(name), version: None }
    }
}

impl Wanted<'_> {
    pub fn is_of_glibc(&self) -> bool {
        self.version.is_some_and(|version| version.name().starts_with(b"GLIBC_"))
    }
}

impl<'a> From<&'a str> for Wanted<'a> {
    fn from(name: &'a str) -> Self {
        name.as_bytes().into()
    }
}

fn definition(symbol: &Sym64<Le>) -> Option<Definition> {
    (!symbol.is_undefined(Le) && !symbol.is_absolute(Le)).then(|| Definition {
        address: symbol.st_value(Le),
        size: symbol.st_size(Le),
        is_data: [elf::STT_OBJECT, elf::STT_TLS].contains(&symbol.st_type()),
        is_indirect: symbol.st_type() == elf::STT_GNU_IFUNC,
        is_weak: symbol.st_bind() != elf::STB_GLOBAL,
        is_unique: symbol.st_bind() == elf::STB_GNU_UNIQUE,
    })
}

impl<'a> Linkage<'a> {
    pub fn of(file: &'a ElfFile) -> Option<Self> {
        let bytes = file.bytes();
        let header = Header::parse(bytes).ok()?;
        let sections = header.sections(Le, bytes).ok()?;
        Some(Self {
            file,
            header,
            dynamic: sections.dynamic_table(Le, bytes).ok()?,
            symbols: sections.symbols(Le, bytes, elf::SHT_DYNSYM).ok()?,
            versions: sections.versions(Le, bytes).ok()?.unwrap_or_default(),
            gnu_hash: sections.gnu_hash(Le, bytes).ok()?.map(|(table, _)| table),
            old_hash: sections.hash(Le, bytes).ok()?.map(|(table, _)| table),
            sections,
        })
    }

    fn number(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.dynamic.iter().find(|entry| entry.tag == tag).map(|entry| entry.val)
    }

    fn strings(&self, tag: elf::DynamicTag) -> impl Iterator<Item = &'a str> {
        let entries = self.dynamic.iter().filter(move |entry| entry.tag == tag);
        entries.filter_map(|entry| str::from_utf8(self.dynamic.string(entry).ok()?).ok())
    }

    pub fn soname(&self) -> Option<&'a str> {
        self.strings(elf::DT_SONAME).next()
    }

    /// The name by which other files need it.
    pub fn known_as(&self) -> Option<&'a str> {
        self.soname().or_else(|| self.file.path.file_name()?.to_str())
    }

    pub fn needed(&self) -> impl Iterator<Item = &'a str> {
        self.strings(elf::DT_NEEDED)
    }

    /// The loader ignores it if there is a RUNPATH.
    pub fn rpath(&self) -> Option<&'a str> {
        self.strings(elf::DT_RPATH).next().filter(|_| self.runpath().is_none())
    }

    pub fn runpath(&self) -> Option<&'a str> {
        self.strings(elf::DT_RUNPATH).next()
    }

    /// How much thread-local storage it has, if that must lie in the block that every thread starts with.
    pub fn static_tls_bytes(&self) -> Option<u64> {
        const DF_STATIC_TLS: u64 = 0x10;
        // Linkers for aarch64 do not set the flag. No other machine has a relocation of this number.
        let has_fixed_offsets =
            || self.relocations().any(|(it, _)| it.r_type(Le, false) == elf::R_AARCH64_TLS_TPREL);
        (self.has_flag(elf::DT_FLAGS, DF_STATIC_TLS) || has_fixed_offsets()).then_some(())?;
        let segments = self.header.program_headers(Le, self.file.bytes()).ok()?;
        Some(segments.iter().find(|segment| segment.p_type(Le) == elf::PT_TLS)?.p_memsz(Le))
    }

    fn has_flag(&self, tag: elf::DynamicTag, flag: u64) -> bool {
        self.number(tag).is_some_and(|flags| flags & flag != 0)
    }

    /// Its own definitions come first for its references.
    pub fn is_symbolic(&self) -> bool {
        const DF_SYMBOLIC: u64 = 0x2;
        self.number(elf::DT_SYMBOLIC).is_some() || self.has_flag(elf::DT_FLAGS, DF_SYMBOLIC)
    }

    pub fn binds_now(&self) -> bool {
        const DF_BIND_NOW: u64 = 0x8;
        self.number(elf::DT_BIND_NOW).is_some() || self.has_flag(elf::DT_FLAGS, DF_BIND_NOW)
    }

    /// Compilers give every file one.
    pub fn has_own_constructors(&self) -> bool {
        self.number(elf::DT_INIT_ARRAYSZ).is_some_and(|bytes| bytes > size_of::<u64>() as u64)
    }

    pub fn defines_version(&self, name: &str) -> bool {
        let Ok(Some((definitions, _))) = self.sections.gnu_verdef(Le, self.file.bytes()) else {
            return false;
        };
        let mut hashes = definitions.map_while(Result::ok).map(|(definition, _)| definition.vd_hash.get(Le));
        hashes.any(|hash| hash == elf::hash(name.as_bytes()))
    }

    fn find(&self, wanted: &Wanted, version: Option<&Version>) -> Option<(SymbolIndex, &'a Sym64<Le>)> {
        let Self { symbols, versions, .. } = self;
        match &self.gnu_hash {
            Some(table) => table.find(Le, wanted.name, wanted.hash, version, symbols, versions),
            None => self.old_hash.as_ref()?.find(
                Le,
                wanted.name,
                elf::hash(wanted.name),
                version,
                symbols,
                versions,
            ),
        }
    }

    fn version_of(&self, index: SymbolIndex) -> Option<Version<'a>> {
        self.versions.version(self.versions.version_index(Le, index).index()).ok()?.copied()
    }

    /// As for the loader, a definition without a version serves a reference to any.
    pub fn definition<'w>(&self, wanted: impl Into<Wanted<'w>>) -> Option<Definition> {
        let wanted = wanted.into();
        let unversioned = || self.find(&wanted, None).filter(|&(index, _)| self.version_of(index).is_none());
        let found = self.find(&wanted, wanted.version.as_ref());
        definition(found.or_else(|| wanted.version.and_then(|_| unversioned()))?.1)
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.definition(name).map(|definition| definition.address)
    }

    /// The file's own definition of the function that the loader puts in this GOT slot.
    pub fn own_function_behind(&self, slot: u64) -> Option<u64> {
        let index = self
            .relocations()
            .find(|(relocation, _)| relocation.r_offset(Le) == slot)?
            .0
            .symbol(Le, false)?;
        let own = definition(self.symbols.symbol(index).ok()?)?;
        (!own.is_data && !own.is_indirect).then_some(own.address)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definition(name).is_some()
    }

    pub fn definitions(&self) -> impl Iterator<Item = (&'a [u8], Definition)> {
        self.symbols.iter().filter_map(|symbol| {
            let definition = definition(symbol)?;
            Some((self.symbols.symbol_name(Le, symbol).ok()?, definition))
        })
    }

    /// The default one if there is one, with the name of its version.
    pub fn definition_of_any_version(&self, name: &str) -> Option<(Definition, Option<&'a str>)> {
        let old = || {
            self.number(elf::DT_VERDEF)?;
            self.symbols_named(name.as_bytes()).find(|(_, symbol)| definition(symbol).is_some())
        };
        let (index, symbol) = self.find(&name.into(), None).or_else(old)?;
        let version = self.version_of(index).and_then(|version| str::from_utf8(version.name()).ok());
        Some((definition(symbol)?, version))
    }

    fn symbols_named(&self, name: &[u8]) -> impl Iterator<Item = (SymbolIndex, &'a Sym64<Le>)> {
        self.symbols.enumerate().filter(move |(_, symbol)| self.symbols.symbol_name(Le, symbol) == Ok(name))
    }

    /// Of those that it defines, and those that it needs.
    pub fn symbol_names(&self) -> impl Iterator<Item = &'a [u8]> {
        self.symbols.iter().filter_map(|symbol| self.symbols.symbol_name(Le, symbol).ok())
    }

    /// The first to each symbol.
    pub fn distinct_references(&self) -> impl Iterator<Item = Reference<'a>> {
        let mut is_new = vec![true; self.symbols.len()];
        self.references_by(move |index, _| is_new.get_mut(index.0).is_some_and(std::mem::take))
    }

    pub fn references_to(&self, name: &[u8]) -> impl Iterator<Item = Reference<'a>> {
        let indices: Vec<_> = self.symbols_named(name).map(|(index, _)| index).collect();
        let has_any = !indices.is_empty();
        has_any.then(|| self.references_by(move |index, _| indices.contains(&index))).into_iter().flatten()
    }

    /// The references whose symbols' names pass the test.
    pub fn references(&self, is_wanted: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = Reference<'a>> {
        self.references_in(|_| true, is_wanted)
    }

    /// The same, but the slot is asked about first, which spares reading the name.
    pub fn references_in(
        &self,
        is_wanted_slot: impl Fn(u64) -> bool,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = Reference<'a>> {
        let name = |index| self.symbols.symbol_name(Le, self.symbols.symbol(index).ok()?).ok();
        self.references_by(move |index, slot| is_wanted_slot(slot) && name(index).is_some_and(&is_wanted))
    }

    /// Each with whether it is in the PLT.
    fn relocations(&self) -> impl Iterator<Item = (&'a elf::Rela64<Le>, bool)> {
        let tables = self.sections.iter().filter(|section| section.link(Le) == self.symbols.section());
        let relocations = tables.filter_map(|section| {
            let (table, _) = section.rela(Le, self.file.bytes()).ok()??;
            // Those without a symbol come first, and there may be millions.
            let is_main_table = self.number(elf::DT_RELA) == Some(section.sh_addr(Le));
            let is_call = self.number(elf::DT_JMPREL) == Some(section.sh_addr(Le));
            let table = table
                .get(self.number(elf::DT_RELACOUNT).filter(|_| is_main_table).unwrap_or(0) as usize..)?;
            Some(table.iter().map(move |relocation| (relocation, is_call)))
        });
        relocations.flatten()
    }

    fn references_by(
        &self,
        mut is_wanted: impl FnMut(SymbolIndex, u64) -> bool,
    ) -> impl Iterator<Item = Reference<'a>> {
        self.relocations().filter_map(move |(relocation, is_call)| {
            let index =
                relocation.symbol(Le, false).filter(|&index| is_wanted(index, relocation.r_offset(Le)))?;
            let symbol = self.symbols.symbol(index).ok()?;
            let name = self.symbols.symbol_name(Le, symbol).ok()?;
            Some(Reference {
                is_call,
                is_protected: symbol.st_visibility() != elf::STV_DEFAULT && !symbol.is_undefined(Le),
                symbol: Wanted { version: self.version_of(index), ..name.into() },
                slot: relocation.r_offset(Le),
                addend: relocation.r_addend(Le),
            })
        })
    }
}
