//! Builds the preloaded library, which the crate then carries as bytes. Stable Cargo cannot depend on
//! another package's shared library.

use std::env::{var, var_os};
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-changed=src/protocol.rs");
    let output = PathBuf::from(var_os("OUT_DIR").expect("Cargo sets it")).join("preload.so");
    if !matches!(var("CARGO_CFG_TARGET_ARCH").as_deref(), Ok("x86_64" | "aarch64")) {
        return std::fs::write(output, "").expect("the output folder is writable");
    }
    let mut rustc = Command::new(var_os("RUSTC").expect("Cargo sets it"));
    rustc.args([
        "preload/lib.rs",
        "--crate-name=perfpipe_preload",
        "--crate-type=cdylib",
        "--edition=2024",
    ]);
    rustc.args([
        "-Copt-level=3",
        "-Clto",
        "-Cpanic=abort",
        "-Cforce-unwind-tables",
        "-Cstrip=debuginfo",
    ]);
    rustc.args(["-Ctarget-feature=-crt-static", "-Clink-arg=-Wl,-z,defs,-z,now"]);
    rustc.arg("--target").args(var_os("TARGET")).arg("-o").arg(output);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    // Such as the sysroot of a cross build. Sanitizers and coverage need a runtime that it lacks.
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut flags = flags.split('\x1f');
    while let Some(flag) = flags.next() {
        if flag == "--sysroot" {
            rustc.arg(flag).args(flags.next());
        } else if flag.starts_with("--sysroot=") {
            rustc.arg(flag);
        } else if let Some((_, argument)) = flag.split_once("link-arg=") {
            rustc.arg(format!("-Clink-arg={argument}"));
        }
    }
    assert!(rustc.status().is_ok_and(|it| it.success()), "the preloaded library did not build");
}
