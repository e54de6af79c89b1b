//! The jobs that the screens are of.

use std::sync::Arc;

use ldtrace_model::Address;
use ldtrace_model::event::{Access, AccessKind, Call, Delivery, Ending, EventKind, FaultDetail, Region};
use ldtrace_model::signal::Signal;
use ldtrace_model::tables::{LibraryId, Location};

use super::script::{ROOT_PID, Script};

fn mpi_init(script: &mut Script, library: LibraryId) {
    script.enter(Call::Runtime { function: "MPI_Init".into(), library, arguments: [0; 2] }, library);
}

/// A plugin closes a library in the middle of `MPI_Init`, and then looks a symbol up in it.
pub fn stale_handle(name: &str) -> Script {
    let mut script = Script::new("./app");
    let program = script.load("app");
    script.wait(2);
    mpi_init(&mut script, program);
    script.wait(2);
    let (loaded, plugin) = script.dlopen(&["plugin.so", "libhelper.so"], program);
    script.wait(4);
    let (opened, library) = script.dlopen(&[name], plugin);
    script.wait(14);
    let closed = script.dlclose(library, plugin);
    script.wait(16);
    let used = script.enter(
        Call::Dlsym { handle: script.handle(library), symbol: "store_put".into(), version: None },
        plugin,
    );

    let access = Access {
        kind: AccessKind::Read,
        address: Address(0x7f00_0040),
        location: Location { library: Some(library), offset: 0x40 },
        region: Region::Unmapped,
        base_register: Some(1),
    };
    let registers = vec![Address(7), access.address];
    let fault = FaultDetail {
        registers,
        instruction: Some("mov (%rdx),%eax".into()),
        access: Some(access),
        ..FaultDetail::default()
    };
    let delivery = Delivery {
        signal: Signal::SEGV,
        code: 1,
        sender: None,
        snapshot: None,
        fault: Some(Box::new(fault)),
    };
    let faulted = script.emit(EventKind::Signal(Arc::new(delivery)));
    script.emit(EventKind::Exit(Ending::Signal(Signal::SEGV)));

    let steps = [
        ("opened", "dlopen", opened),
        ("closed", "dlclose", closed),
        ("used", "dlsym", used),
        ("fault", "SIGSEGV", faulted),
    ];
    script.find("use-after-dlclose", "error", &format!("{name} was used after it was closed"), &steps);
    script.find("symbol-clash", "warning", "plugin.so has a second malloc", &[("loaded", "dlopen", loaded)]);
    script
}

/// Sixty-four healthy ranks, of which rank 37 loads one more library.
pub fn odd_rank() -> Script {
    let mut script = Script::new("mpirun");
    for rank in 0..64 {
        let child = 200 + rank;
        (script.pid, script.time_ns) = (ROOT_PID, 1_000_000 + 20_000 * u64::from(rank));
        script.emit(EventKind::Fork { child });
        script.pid = child;
        script.exec("./app", Some(rank));
        let program = script.load("app");
        mpi_init(&mut script, program);
        script.wait(5);
        script.dlopen(&["plugin.so"], program);
        if rank == 37 {
            script.dlopen(&["libodd.so"], program);
        }
        script.wait(10);
        script.leave(0);
        script.wait(5);
        script.emit(EventKind::Exit(Ending::Status(0)));
    }
    script.pid = ROOT_PID;
    script.wait(2);
    script.emit(EventKind::Exit(Ending::Status(0)));
    script
}
