//! The calls of the C ABI are written in C, so that they use the real header.

fn main() {
    println!("cargo::rerun-if-changed=src/c_abi");
    println!("cargo::rerun-if-changed=../include/conjugo.h");
    let sources = ["draw", "linear", "minimize", "fit"].map(|name| format!("src/c_abi/{name}.c"));
    cc::Build::new().include("../include").files(sources).compile("calls");
}
