//! The inputs that fuzzing starts from.

use std::fs;
use std::mem::offset_of;

use bytemuck::Zeroable;
use ldtrace_fuzz::ring::{HEADER_BYTES, PID};
use ldtrace_probes::layout::{Lane, LoadedObject, RecordHeader, RingHeader};
use ldtrace_probes::probe::{Probe, ProbeKind};
use ldtrace_probes::python::Layout;

use crate::explain::{crashing_ranks, log_of};
use crate::samples::prepare;
use crate::support::{ROOT, Scratch, TRACE, finish};

/// Of several kinds of failure, and quick to build.
const SAMPLES: [&str; 6] =
    ["codec-lookup", "archive-tool", "ledger-close", "job-spawner", "game-dice", "request-worker"];

#[derive(Default)]
pub struct Seeds {
    pub inputs: Vec<Vec<u8>>,
    pub folders: Vec<Scratch>,
}

/// `input` is given each sample, built, and the command that runs it in a small environment.
fn of_samples(names: &[String], input: impl Fn(&Scratch, Vec<String>) -> Vec<u8>) -> Seeds {
    let mut seeds = Seeds::default();
    for name in names {
        let (scratch, case, _turn) = prepare(name);
        let settings = case.env.iter().map(|(name, value)| format!("{name}={value}"));
        let start = ["env", "-i", "PATH=/usr/bin:/bin"].map(String::from).into_iter().chain(settings);
        seeds.inputs.push(input(&scratch, start.chain(shlex::split(&case.run).unwrap()).collect()));
        seeds.folders.push(scratch);
    }
    seeds
}

fn sample_names() -> Vec<String> {
    if super::corpus().is_none() {
        return SAMPLES.map(String::from).into();
    }
    let needs_only_a_compiler = |name: &String| {
        let case = fs::read_to_string(format!("{ROOT}/samples/{name}/case.toml"));
        case.is_ok_and(|case| !["setup", "mpi", "python"].iter().any(|word| case.contains(word)))
    };
    let folders = fs::read_dir(format!("{ROOT}/samples")).unwrap();
    folders
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(needs_only_a_compiler)
        .collect()
}

pub fn traces() -> Seeds {
    of_samples(&sample_names(), |scratch, job| {
        finish(scratch.traced(&["--timeout", "3s"], &job).env_clear().env("PATH", "/usr/bin:/bin"));
        ldtrace_fuzz::trace::unpacked(&fs::read(scratch.file(TRACE)).unwrap())
    })
}

pub fn cores(encode: fn(&[u8]) -> Vec<u8>) -> Seeds {
    of_samples(&["codec-lookup", "request-worker", "exit-double-free"].map(String::from), |scratch, job| {
        // Threads get stacks of this size, and they are dumped whole.
        scratch.dump(&format!("ulimit -s 256; {}", shlex::try_join(job.iter().map(String::as_str)).unwrap()));
        encode(&fs::read(scratch.file("core")).unwrap())
    })
}

/// The kernel puts the notes first, in the first segment.
pub fn headers_and_notes(core: &[u8]) -> Vec<u8> {
    let [offset, size] = [72, 96].map(|place| bytemuck::pod_read_unaligned::<usize>(&core[place..][..8]));
    core[..offset + size].to_vec()
}

pub fn logs() -> Seeds {
    let scratch = crashing_ranks();
    scratch.sh("mpicc.mpich -g -o ucx mpi_ranks_crash.c; echo 'int main(void) { return *(volatile int *)8; }' >null.c
        gcc -g -fsanitize=address null.c -o sanitized
        echo 'call abort; end' >stop.f90; gfortran -g stop.f90 -o fortran");
    let python =
        |options: &str, code: &str| format!("{options} /usr/bin/python3 -S -c 'import ctypes; {code}'");
    let jobs = [
        "OMPI_MCA_pml=ob1 OMPI_MCA_osc=sm mpirun.openmpi --tag-output -n 2 ./crash".into(),
        "OMPI_MCA_pml=ob1 OMPI_MCA_osc=sm ./crash 0".into(),
        "mpiexec.mpich -l -n 2 ./ucx".into(),
        "gdb -nx -batch -iex 'set width 70' -ex run -ex 'thread apply all bt' --args ./crash 0".into(),
        "./sanitized".into(),
        "./fortran".into(),
        python("PYTHONFAULTHANDLER=1", "ctypes.string_at(8)"),
        python("", "ctypes.CDLL(\"libabsent.so\")"),
        python(
            "LD_DEBUG=files PYTHONFAULTHANDLER=1",
            "import _ctypes; _ctypes.dlclose(ctypes.CDLL(\"libgomp.so.1\")._handle); ctypes.string_at(8)",
        ),
    ];
    Seeds { inputs: jobs.map(|job| log_of(&scratch, &job).into_bytes()).into(), folders: Vec::new() }
}

/// One frame that is its own caller, for each release, in structures packed tightly enough to fuzz.
pub fn interpreters() -> Seeds {
    let input = |minor_version: u64| {
        let layout = Layout {
            interpreters: 8,
            minor_version,
            first_thread: 8,
            thread_id: 16,
            frame: 24,
            previous_frame: 8,
            code: 16,
            position: 24,
            frame_role: 32,
            name: 8,
            line_table: 16,
            first_line: 24,
            bytes_data: 8,
            text_state: 8,
            ascii_data: 16,
            ..Layout::default()
        };
        let [interpreter, thread, frame, code, file, name, lines] = [16, 32, 64, 104, 136, 160, 208];
        let (ascii, wide) = (0x19, 0x0a);
        let memory: [&[u64]; 8] = [
            &[0, interpreter],
            &[0, thread],
            &[0, 0, 0, frame],
            &[frame, frame, code, code + 4, 1],
            &[file, name, lines, 3],
            &[4, ascii, u32::from_le_bytes(*b"a.py").into()],
            &[2, wide, 0, 0, 0x56f3_0066, 0x56f3_0066],
            &[8, 0x02e8_01d8_0280_0102],
        ];
        let fields =
            bytemuck::cast_slice::<_, u64>(bytemuck::bytes_of(&layout)).iter().map(|&field| field as u8);
        fields.chain(memory.concat().into_iter().flat_map(u64::to_le_bytes)).collect()
    };
    Seeds { inputs: (6..=14).map(input).collect(), folders: Vec::new() }
}

/// The load of a real library, and then records of a few kinds of probe from inside it.
pub fn rings() -> Seeds {
    const BIAS: u64 = 0x10_0000;
    let Seeds { folders, .. } = libraries();
    let path = folders[0].file("libplanned.so");
    let stamp = ldtrace::elf::stamp_of(&path.metadata().unwrap());
    let object = LoadedObject { handle: 1, bias: BIAS, stamp, ..LoadedObject::zeroed() };
    let kinds: Vec<_> = (0..).map_while(Probe::from_word).collect();
    let input = |probes: &[Probe]| {
        let mut lane = Vec::new();
        for (&probe, sequence) in [&[ProbeKind::Load.into()], probes].concat().iter().zip(0..) {
            let (text, code) = (path.as_os_str().as_encoded_bytes(), BIAS + 0x1120);
            let header = RecordHeader {
                probe: probe.to_word(),
                tid: PID,
                text_bytes: [text.len() as u16, 0],
                stack_bytes: 160,
                sequence,
                time_ns: sequence,
                pc: code,
                sp: 0x8000,
                caller: code,
                values: if sequence == 0 {
                    bytemuck::cast(object)
                } else {
                    [1, code, code, code, 0, 0, 0, 0]
                },
            };
            let start = lane.len();
            lane.extend([bytemuck::bytes_of(&header), text].concat());
            lane.resize(start + header.stack_offset(), 0);
            lane.extend(code.to_le_bytes().repeat(header.stack_bytes as usize / 8));
        }
        let mut header = [0u64; HEADER_BYTES / 8];
        header[offset_of!(RingHeader, sequence) / 8] = u32::MAX.into();
        header[(offset_of!(RingHeader, lanes) + offset_of!(Lane, written)) / 8] = lane.len() as u64;
        [bytemuck::bytes_of(&header), &lane].concat()
    };
    Seeds { inputs: kinds.chunks(8).map(input).collect(), folders }
}

/// A runtime, with and without optimization, and the loader.
pub fn libraries() -> Seeds {
    let scratch = Scratch::new();
    scratch.write(
        "runtime.c",
        "int work(int);
        int MPI_Finalize(void) { return work(0); }
        int PMI_Init(int *spawned) { while (work(*spawned)) ++*spawned; return 0; }
        int PMIx_Init(void) { return 0; }
        int entry(int which) {
            switch (which) {
            case 0: return work(7) + 1;
            case 1: return work(8) * 3;
            case 2: return 5;
            case 3: return work(9);
            case 4: __builtin_trap();
            case 5: return work(2) - 1;
            }
            return -1;
        }",
    );
    scratch.sh("gcc -O2 -shared -fPIC -s runtime.c -o libplanned.so
        gcc -shared -fPIC -s -fcf-protection -Wl,-z,noseparate-code runtime.c -o plain.so");
    let files = ["libplanned.so", "plain.so", "/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"];
    Seeds { inputs: files.map(|name| fs::read(scratch.file(name)).unwrap()).into(), folders: vec![scratch] }
}
