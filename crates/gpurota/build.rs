//! Links the program so that it loads sooner, where the build machine's tools allow. Every command pays for loading.

use std::env::var;
use std::path::{Path, PathBuf};
use std::process::Command;

const FIRST_TO_UNPACK_RELOCATIONS: [u32; 2] = [2, 36];
/// Scattered, each of these functions costs a command a page fault. Names that no longer exist do no harm.
const CODE_ORDER: &str = "code-order.txt";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={CODE_ORDER}");
    let version = said("getconf", "GNU_LIBC_VERSION");
    let glibc: Vec<u32> = version.split([' ', '.']).filter_map(|part| part.parse().ok()).collect();
    if var("HOST") != var("TARGET") || glibc.is_empty() {
        return;
    }
    if glibc[..] >= FIRST_TO_UNPACK_RELOCATIONS[..] {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // The unwinder is all that libgcc_s would be loaded for.
    if Path::new(&said("cc", "-print-file-name=libgcc_eh.a")).is_absolute() {
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
    let list = Path::new(&var("CARGO_MANIFEST_DIR").unwrap_or_default()).join(CODE_ORDER);
    let order = format!("-Wl,--symbol-ordering-file={},--no-warn-symbol-ordering", list.display());
    if var("PROFILE").is_ok_and(|profile| profile == "release") && links_with(&order) == Some(true) {
        println!("cargo::rustc-link-arg-bins={order}");
    }
}

/// Tries it on an empty program, since the linker is the builder's choice.
fn links_with(argument: &str) -> Option<bool> {
    let folder = PathBuf::from(var("OUT_DIR").ok()?);
    let (source, flags) = (folder.join("trial.rs"), var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default());
    std::fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(var("RUSTC").ok()?);
    rustc.arg(source).arg("--out-dir").arg(folder).arg(format!("-Clink-arg={argument}"));
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Some(rustc.output().ok()?.status.success())
}

fn said(program: &str, argument: &str) -> String {
    let output = Command::new(program).arg(argument).output().map(|output| output.stdout);
    String::from_utf8_lossy(&output.unwrap_or_default()).trim().into()
}
