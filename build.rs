//! Generates the C header into `OUT_DIR`, and into `include/` too if `CONJUGO_WRITE_HEADER` is set.

use std::env;
use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/capi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    println!("cargo::rerun-if-env-changed=CONJUGO_WRITE_HEADER");

    // The Python build shares cbindgen.toml, and cffi cannot read preprocessor lines.
    let mut config = cbindgen::Config::from_file("cbindgen.toml")?;
    config.cpp_compat = true;
    config.include_guard = Some("CONJUGO_H".into());
    config.sys_includes = vec!["stdbool.h".into(), "stddef.h".into(), "stdint.h".into()];

    let header = match cbindgen::Builder::new().with_config(config).with_src("src/capi/mod.rs").generate() {
        Ok(header) => header,
        // The compiler will explain it better.
        Err(cbindgen::Error::ParseSyntaxError { .. }) => return Ok(()),
        Err(error) => return Err(error.into()),
    };
    header.write_to_file(Path::new(&env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?).join("conjugo.h"));
    if env::var_os("CONJUGO_WRITE_HEADER").is_some() {
        header.write_to_file("include/conjugo.h");
    }
    Ok(())
}
