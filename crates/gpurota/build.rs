//! Links the program so that it loads sooner, where the build machine's tools allow. Every command pays for loading.

use std::env::var;
use std::path::Path;
use std::process::Command;

const FIRST_TO_UNPACK_RELOCATIONS: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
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
}

fn said(program: &str, argument: &str) -> String {
    let output = Command::new(program).arg(argument).output().map(|output| output.stdout);
    String::from_utf8_lossy(&output.unwrap_or_default()).trim().into()
}
