//! Stops the recorder before a seccomp filter of the job's could punish one of its system calls.

use bytemuck::{Pod, Zeroable};
use ldtrace_model::event::Gap;
use ldtrace_probes::layout::Reply;

use super::{Content, Supervisor};
use crate::arch;
use crate::inject::Writer;
use crate::memory::{Memory, read_value};
use crate::procfs::Status;

/// Of the recorder and its start-up code.
const SYSTEM_CALLS: [i64; 16] = [
    libc::SYS_clock_gettime,
    libc::SYS_close,
    libc::SYS_execve,
    libc::SYS_getcwd,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_memfd_create,
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_munmap,
    libc::SYS_nanosleep,
    libc::SYS_newfstatat,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigpending,
    libc::SYS_rt_sigprocmask,
    libc::SYS_tgkill,
];

/// The filters that the job has put on a process. They last across forks and execs.
#[derive(Clone, Copy, Default)]
pub struct Filters {
    harmless: u32,
    has_harmful: bool,
}

impl Filters {
    /// A static program, or one that bypasses libc, installs its filter unseen.
    pub fn admit_the_recorder(self, status: &Status) -> bool {
        // Before Linux 5.9 there is only the mode.
        let count = |status: &Status| {
            status.number("Seccomp_filters").or(status.number("Seccomp").map(|mode| mode.min(1))).unwrap_or(0)
        };
        !self.has_harmful && count(status) <= count(Status::at_start()).saturating_add(self.harmless)
    }
}

impl Supervisor {
    /// `program` points to a `sock_fprog`, or is null for the strict mode.
    pub(super) fn check_filter(&mut self, writer: Writer, program: u64) -> Option<Reply> {
        let process = self.processes.get_mut(&writer.pid)?;
        let filter = process.memory.as_deref().and_then(|memory| read_filter(memory, program));
        if filter.is_some_and(|filter| SYSTEM_CALLS.iter().all(|&call| always_allows(&filter, call as u32))) {
            process.filters.harmless = process.filters.harmless.saturating_add(1);
            return None;
        }
        process.filters.has_harmful = true;
        let sharer = process.vfork_parent.map(|pid| Writer { pid, tid: pid });
        for writer in std::iter::once(writer).chain(sharer) {
            let reason = "got a seccomp filter that may forbid the recorder's system calls".into();
            self.report(writer, Content::Gap(Gap::RecorderStopped { reason }));
        }
        Some(Reply::NOBODY)
    }
}

/// Of classic BPF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Instruction {
    code: u16,
    if_true: u8,
    if_false: u8,
    operand: u32,
}

fn read_filter(memory: &dyn Memory, program: u64) -> Option<Vec<Instruction>> {
    let [length, address]: [u64; 2] = read_value(memory, program)?;
    let mut filter = vec![Instruction::zeroed(); usize::from(length as u16)];
    let bytes = bytemuck::cast_slice_mut(&mut filter);
    (memory.read(address, bytes) == bytes.len()).then_some(filter)
}

/// False too if the verdict depends on the call's arguments, or on an instruction that filters rarely have.
fn always_allows(filter: &[Instruction], system_call: u32) -> bool {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET};
    use libc::{BPF_LD, BPF_RET, SECCOMP_RET_ACTION_FULL, SECCOMP_RET_ALLOW, SECCOMP_RET_LOG};
    const LITTLE_ENDIAN_64_BIT: u32 = 0xc000_0000;
    const CLASS: u32 = 7;
    let (mut next, mut value) = (0, 0);
    while let Some(&Instruction { code, if_true, if_false, operand }) = filter.get(next) {
        let branch = |condition| usize::from(if condition { if_true } else { if_false });
        let mut skipped = 0;
        match (u32::from(code) & CLASS, u32::from(code) & !CLASS, operand) {
            (BPF_LD, BPF_ABS, 0) => value = system_call,
            (BPF_LD, BPF_ABS, 4) => value = LITTLE_ENDIAN_64_BIT | u32::from(arch::MACHINE.elf_code.0),
            (BPF_ALU, BPF_AND, _) => value &= operand,
            (BPF_JMP, BPF_JA, _) => skipped = operand as usize,
            (BPF_JMP, BPF_JEQ, _) => skipped = branch(value == operand),
            (BPF_JMP, BPF_JGT, _) => skipped = branch(value > operand),
            (BPF_JMP, BPF_JGE, _) => skipped = branch(value >= operand),
            (BPF_JMP, BPF_JSET, _) => skipped = branch(value & operand != 0),
            (BPF_RET, 0, _) => {
                return [SECCOMP_RET_ALLOW, SECCOMP_RET_LOG].contains(&(operand & SECCOMP_RET_ACTION_FULL));
            }
            _ => return false,
        }
        next += 1 + skipped;
    }
    false
}
