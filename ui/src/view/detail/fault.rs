//! What a detail says of a fault.

use ldtrace_model::event::{Access, AccessKind, EventKind, Region};

use super::Item;
use super::builder::Builder;
use crate::view::cells::duration;

impl Builder<'_, '_> {
    pub fn add_fault(&mut self) {
        let EventKind::Signal(delivery) = self.view.trace.timeline.kind(self.topic.row) else { return };
        let Some(fault) = &delivery.fault else { return };
        if let Some(access) = &fault.access {
            let verb = match access.kind {
                AccessKind::Read => "read",
                AccessKind::Write => "write",
                AccessKind::Execute => "jump",
                AccessKind::Unknown => "access",
            };
            let names = self.view.trace.lookup.register_names(fault.registers.len());
            let base = access.base_register.and_then(|register| names.get(usize::from(register)));
            let base = base.map(|name| format!(", through {name}")).unwrap_or_default();
            self.field("address", format!("{} ({verb}{base})", access.address));
            self.occupant(access).into_iter().for_each(|text| self.field("there", text));
        }
        fault.instruction.iter().for_each(|instruction| self.field("insn", instruction));
    }

    /// What is at an address, and what was.
    fn occupant(&self, access: &Access) -> Option<String> {
        let (trace, row) = (self.view.trace, self.topic.row);
        let now = match &access.region {
            Region::NotLookedUp => None,
            Region::NotInherited => Some("nothing is mapped: the parent marked it MADV_DONTFORK".to_owned()),
            Region::Unmapped => Some("nothing is mapped".to_owned()),
            Region::PastMapping => Some("nothing is mapped, but a mapping ends just before".to_owned()),
            Region::Mapped { permissions, name } if name.is_empty() => {
                Some(format!("anonymous memory, {permissions}"))
            }
            Region::Mapped { permissions, name } => Some(format!("{name}, {permissions}")),
        };
        let Some(library) = access.location.library else { return now };
        let function = trace
            .lookup
            .function(access.location)
            .unwrap_or_else(|| format!("+{:#x}", access.location.offset));
        let place = format!("{function} ({})", trace.library(library).short_name());
        let tracks = trace.libraries(trace.timeline.thread_of(row).process);
        let life = tracks.iter().flat_map(|track| &track.lives).find(|life| life.library == library);
        let history = match life.and_then(|life| life.unload).filter(|&unload| unload < row) {
            Some(unload) => {
                let ago =
                    trace.timeline.span(row).time_ns.saturating_sub(trace.timeline.span(unload).time_ns);
                let when = if trace.is_timed { format!(" {} before", duration(ago)) } else { String::new() };
                format!("it was {place}, unloaded{when}")
            }
            None => format!("it is {place}"),
        };
        Some(now.map_or_else(|| history.clone(), |now| format!("{now}; {history}")))
    }

    pub fn add_registers(&mut self) {
        let EventKind::Signal(delivery) = self.view.trace.timeline.kind(self.topic.row) else { return };
        let Some(fault) = delivery.fault.as_ref().filter(|fault| !fault.registers.is_empty()) else { return };
        let names = self.view.trace.lookup.register_names(fault.registers.len());
        let registers: Vec<_> =
            names.iter().zip(&fault.registers).map(|(name, value)| (name.to_string(), value.0)).collect();
        self.items.push(Item::Heading("registers".into()));
        self.items.extend(registers.chunks(4).map(|registers| Item::Registers(registers.to_vec())));
    }
}
