//! Which program and libraries the process had, and where in its memory.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ldtrace_model::Text;
use object::elf;

use super::check::Verdict;
use super::dump::Dump;
use super::link_map::{self, LinkMapEntry};
use super::{Error, Search};
use crate::elf::{ElfFile, Headers, Linkage};
use crate::libcs;
use crate::memory::{Memory, ReadAhead, page_start};
use crate::procfs::Mapping;
use crate::supervisor::ExecFacts;

const MAX_VDSO_BYTES: usize = 256 << 10;
/// A library has a handful, but a file of data may be mapped thousands of times.
const MAX_PIECES: usize = 64;

#[derive(Default)]
pub struct Object {
    /// As the loader names it.
    pub name: Text,
    pub path: Text,
    /// Zero if it is not in the loader's list.
    pub handle: u64,
    pub bias: u64,
    /// As far as the core says; its file knows better.
    pub range: Range<u64>,
    pub file: Option<Arc<ElfFile>>,
    /// Its file was written to while it was loaded, which undid what the loader had done to it.
    pub was_rewritten: bool,
    /// Of the best file that was found, if there was any.
    pub verdict: Option<Verdict>,
}

pub struct Finder<'a> {
    pub dump: &'a Dump,
    pub core_path: &'a Path,
    pub facts: &'a ExecFacts,
    pub search: &'a Search<'a>,
}

impl Finder<'_> {
    /// The program, then the loader's list, then whatever else is mapped like a library.
    pub fn objects(&self) -> Result<Vec<Object>, Error> {
        let program = self.program()?;
        let entries =
            self.debug_address(&program).map(|debug| link_map::entries(&ReadAhead::new(self.dump), debug));
        let mut objects = vec![program];
        for entry in entries.into_iter().flatten() {
            match objects
                .iter_mut()
                .find(|known| known.bias == entry.bias && known.range.contains(&entry.dynamic))
            {
                Some(known) if known.handle == 0 => known.handle = entry.handle,
                // The loader is in every namespace.
                Some(_) => {}
                None => objects.push(self.listed(entry)),
            }
        }
        // Only glibc adds the bias to the addresses in a dynamic section.
        if !objects
            .iter()
            .any(|object| libcs::glibc::is_libc_name(&object.name.file_name()) && !object.was_rewritten)
        {
            objects.iter_mut().for_each(|object| object.was_rewritten = false);
        }
        // In `ld.so ./program`, the kernel knows only the first and the loader puts the second first.
        if objects.len() > 1 && libcs::is_loader_name(&objects[0].path.file_name()) {
            objects.swap(0, 1);
        }
        let vdso = self.dump.notes.auxv.get(libc::AT_SYSINFO_EHDR);
        let starts =
            self.dump.notes.files.iter().filter(|file| file.file_offset == 0).map(|file| file.range.start);
        for start in starts.chain(Some(vdso).filter(|&vdso| vdso != 0)) {
            if !objects.iter().any(|known| known.range.contains(&start)) {
                objects.extend(if start == vdso { Some(self.vdso(0)) } else { self.unlisted(start) });
            }
        }
        Ok(objects)
    }

    fn program(&self) -> Result<Object, Error> {
        let entry = self.dump.notes.auxv.get(libc::AT_ENTRY);
        let bias_of = |file: &ElfFile| entry.wrapping_sub(file.entry);
        let mut program = self.located(self.facts.path.clone(), entry);
        program.name = program.path.clone();
        let Some(path) = self.search.exe else {
            self.find_file(&mut program, bias_of);
            return Ok(program);
        };
        let file = self.open(path).ok_or_else(|| Error::NoProgram(path.into()))?;
        self.consider(&mut program, file, bias_of);
        if program.file.is_some() { Ok(program) } else { Err(Error::WrongProgram(path.into())) }
    }

    fn debug_address(&self, program: &Object) -> Option<u64> {
        let page = self.dump.page_at(program.range.start);
        let headers = Headers::parse(program.file.as_ref().map_or(&page, |file| file.bytes()))?;
        let dynamic = program.bias.wrapping_add(headers.address_of(elf::PT_DYNAMIC)?);
        link_map::dynamic_value(self.dump, dynamic, elf::DT_DEBUG).or_else(|| {
            Some(program.bias.wrapping_add(Linkage::of(program.file.as_ref()?)?.address_of("_r_debug")?))
        })
    }

    fn listed(&self, entry: LinkMapEntry) -> Object {
        if entry.bias == self.dump.notes.auxv.get(libc::AT_SYSINFO_EHDR) && entry.bias != 0 {
            return self.vdso(entry.handle);
        }
        let mut object =
            Object { handle: entry.handle, bias: entry.bias, ..self.located(entry.name, entry.dynamic) };
        if object.range.is_empty() {
            object.range = entry.bias..entry.dynamic.saturating_add(1);
        }
        let strings = link_map::dynamic_value(&ReadAhead::new(self.dump), entry.dynamic, elf::DT_STRTAB);
        object.was_rewritten =
            self.dump.word(entry.dynamic).is_some() && strings.is_none_or(|address| address < entry.bias);
        self.find_file(&mut object, |_| entry.bias);
        object
    }

    /// The loader is still working on it, or its list is lost or in another namespace.
    fn unlisted(&self, start: u64) -> Option<Object> {
        let page = self.dump.page_at(start);
        let mut object = self.located(Text::default(), start);
        let pieces = self.mappings_around(start).len();
        // A program may also map a library as data, in one piece.
        if pieces < 2 || (!page.is_empty() && Headers::parse(&page).is_none()) {
            return None;
        }
        self.find_file(&mut object, |file| start.wrapping_sub(page_start(file.extent().start)));
        Some(object).filter(|object| {
            object.verdict.is_some() || object.path.file_name().contains(".so") || !page.is_empty()
        })
    }

    /// It is whole in the core, and may be another kernel's.
    fn vdso(&self, handle: u64) -> Object {
        let start = self.dump.notes.auxv.get(libc::AT_SYSINFO_EHDR);
        let mut bytes = vec![0; MAX_VDSO_BYTES];
        let length = self.dump.read(start, &mut bytes);
        bytes.truncate(Headers::parse(&bytes).map_or(0, |headers| headers.file_length()).min(length));
        let range = start..start.saturating_add(bytes.len() as u64);
        let file = ElfFile::parse(bytes, PathBuf::new()).map(Arc::new);
        let (name, verdict) = (crate::collect::VDSO_NAME.into(), Some(Verdict::Same));
        Object { name, handle, bias: start, range, file, verdict, ..Object::default() }
    }

    /// The pieces of one file around an address, from the one that has its headers.
    fn mappings_around(&self, address: u64) -> &[Mapping] {
        let files = &self.dump.notes.files;
        let Some(own) = self.dump.notes.file_at(address) else { return &[] };
        let index = files.partition_point(|file| file.range.start <= address) - 1;
        // Every piece of a small file may be from its first page. A second copy starts after the first's data.
        let is_data = |index: usize| self.dump.is_writable(files[index].range.start);
        let is_first = |index: usize| {
            files[index].file_offset == 0 && index > 0 && is_data(index - 1) && !is_data(index)
        };
        let is_own = |index: &usize| files[*index].name == own.name;
        let before = (0..=index).rev().take(MAX_PIECES).take_while(is_own);
        let first = before.clone().find(|&index| is_first(index)).or(before.last()).unwrap_or(index);
        let last = (index + 1..files.len())
            .take(MAX_PIECES)
            .take_while(is_own)
            .take_while(|&index| !is_first(index))
            .last();
        &files[first..=last.unwrap_or(index)]
    }

    /// What the core says of the object that has this address.
    fn located(&self, name: Text, address: u64) -> Object {
        let mappings = self.mappings_around(address);
        let (path, range) = match mappings {
            [] => (self.facts.directory.join(name.as_path()).components().collect(), 0..0),
            [first, .., last] | [first @ last] => (first.name.clone(), first.range.start..last.range.end),
        };
        let page = self.dump.page_at(range.start);
        let lowest = Headers::parse(&page).and_then(|headers| headers.address_of(elf::PT_LOAD));
        let path = Text::from(path.as_path());
        Object {
            name: if name.is_empty() { path.clone() } else { name },
            path,
            bias: range.start.wrapping_sub(page_start(lowest.unwrap_or(0))),
            range,
            ..Object::default()
        }
    }
}
