//! Packs the program's relocations where the C library can read them so. Every command then starts sooner.

use std::env::var;
use std::process::Command;

const FIRST_THAT_CAN: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|output| output.stdout);
    let version = String::from_utf8(said.unwrap_or_default()).unwrap_or_default();
    let numbers: Vec<u32> = version.trim().split([' ', '.']).filter_map(|part| part.parse().ok()).collect();
    if var("HOST") == var("TARGET") && numbers[..] >= FIRST_THAT_CAN[..] {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
