//! An aarch64 machine under qemu, with an ldtrace built for it. `tests/programs/guest_init.sh` is the other end.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};

use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::Pid;

use crate::loader_calls::compiler_for_sysroot;
use crate::samples::Host;
use crate::support::{LDTRACE, Outcome, PATIENCE, ROOT, Scratch, cache};

/// With BTI, pointer authentication and SVE. qemu's own way of signing is far quicker than the standard one.
pub const NEW_CPU: &str = "max,pauth-impdef=on";
/// With none of them, nor atomic instructions.
pub const OLD_CPU: &str = "cortex-a57";

/// What `scripts/fetch-aarch64` gives.
static PARTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let run = |script: &str, arguments: &[PathBuf]| {
        let output = Command::new(Path::new(ROOT).join(script)).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    run("scripts/build-aarch64", &[]);
    run("scripts/fetch-aarch64", &[cache()]).trim_end().into()
});

pub fn compiler_for_glibc(version: &str) -> String {
    compiler_for_sysroot(&format!("{}/glibc-{version}", PARTS.display()), "ld-linux-aarch64.so.1")
}

pub struct Guest {
    /// The folder of those that programs are built with.
    pub compilers: &'static str,
    qemu: Child,
    serial: BufReader<ChildStdout>,
}

impl Guest {
    pub fn boot(cpu: &str, kernel: &str) -> Self {
        let (parts, scratch) = (PARTS.display(), Scratch::new());
        scratch.sh(&format!(
            "mkdir bin
             aarch64-linux-gnu-strip -o bin/ldtrace '{ROOT}/target/aarch64/aarch64-unknown-linux-gnu/debug/ldtrace'
             cp '{ROOT}/tests/programs/guest_init.sh' init
             find bin init | cpio --quiet -o -H newc | cat '{parts}'/*.cpio - >initrd"
        ));
        let mut qemu = Command::new("qemu-system-aarch64")
            .args(["-M", "virt", "-cpu", cpu, "-smp", "2", "-m", "1G", "-nic", "none", "-no-reboot"])
            .args(["-display", "none", "-monitor", "none", "-serial", "stdio", "-kernel"])
            .arg(PARTS.join(kernel))
            .arg("-initrd")
            .arg(scratch.file("initrd"))
            .args(["-append", "loglevel=0 panic=-1 cryptomgr.notests mitigations=off"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut guest =
            Self { compilers: "compilers", serial: BufReader::new(qemu.stdout.take().unwrap()), qemu };
        assert_eq!(guest.line(), "ready");
        guest
    }

    /// Empty if the machine hangs.
    fn line(&mut self) -> String {
        let (qemu, (_until_dropped, read)) = (Pid::from_raw(self.qemu.id() as i32), mpsc::channel::<()>());
        std::thread::spawn(move || {
            if read.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                _ = kill(qemu, SIGKILL);
            }
        });
        let mut line = String::new();
        self.serial.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    /// Runs a script in a copy of the scratch folder, and brings back any traces.
    pub fn sh(&mut self, scratch: &Scratch, script: &str) -> Outcome {
        scratch.write("guest.sh", format!("exec >guest.stdout 2>guest.stderr\n{script}"));
        let request = scratch.command(&["tar", "-cz", "."]).output().unwrap().stdout;
        let serial = self.qemu.stdin.as_mut().unwrap();
        writeln!(serial, "{} {}", scratch.path().display(), request.len()).unwrap();
        serial.write_all(&request).unwrap();

        let mut reply = vec![0; self.line().parse().unwrap_or_else(|_| panic!("{script} hangs"))];
        self.serial.read_exact(&mut reply).unwrap();
        scratch.write("reply", reply).sh("tar -xzmf reply && rm reply");
        let [status, stdout, stderr] = ["guest.status", "guest.stdout", "guest.stderr"]
            .map(|name| String::from_utf8_lossy(&fs::read(scratch.file(name)).unwrap()).into_owned());
        let status = match status.trim().parse().unwrap() {
            shells @ 129..=192 => shells - 128,
            code => code << 8,
        };
        Outcome { status: ExitStatus::from_raw(status), stdout, stderr }
    }
}

impl Host for Guest {
    const TIMEOUT: &str = "5s";

    fn build(&self, scratch: &Scratch, script: &str) {
        scratch.sh(&format!("PATH='{}':$PATH\n{script}", PARTS.join(self.compilers).display()));
    }

    fn finish(&mut self, scratch: &Scratch, command: &mut Command) -> Outcome {
        let settings = command
            .get_envs()
            .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words = words.map(|word| word.display().to_string().replace(LDTRACE, "ldtrace"));
        let words: Vec<_> = settings.chain(words).collect();
        self.sh(scratch, &format!("exec env {}", shlex::try_join(words.iter().map(|word| &**word)).unwrap()))
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        _ = self.qemu.kill();
        _ = self.qemu.wait();
    }
}
