//! Compiles the recorder into a freestanding ELF file.
//!
//! rustc is called directly, so that the user's RUSTFLAGS (a target CPU, coverage, a sanitizer) and
//! profile cannot reach code that runs inside other people's processes.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=recorder.ld");
    println!("cargo::rustc-check-cfg=cfg(freestanding)");

    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args(["src/freestanding.rs", "--edition=2024", "--cfg=freestanding", "--target"])
        .arg(env::var("TARGET")?)
        .args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Ccodegen-units=1", "-Cstrip=debuginfo"])
        .args(["-Cforce-unwind-tables", "-Crelocation-model=pie", "-Clink-arg=-Wl,--no-dynamic-linker"])
        .args(["-Crelro-level=off", "-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-T,recorder.ld", "-o"])
        .arg(PathBuf::from(env::var("OUT_DIR")?).join("recorder.elf"));
    // For aarch64 rustc links static programs at a fixed address, and musl's targets are static by default.
    rustc.arg("-Ctarget-feature=-crt-static");
    // Under indirect branch tracking a jump table's cases would need landing pads.
    rustc.arg("-Cllvm-args=--min-jump-table-entries=1000000");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if !rustc.status()?.success() {
        return Err("the recorder did not compile".into());
    }
    Ok(())
}
