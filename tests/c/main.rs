//! The C, C++ and Fortran interfaces. Each program in `c_examples` and `tests/c/programs` checks its
//! own answers, and is compiled against the shared library and run.

#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const WARNINGS: [&str; 4] = ["-Wall", "-Wextra", "-pedantic", "-Werror"];

/// Cargo puts the libraries beside this test.
fn libraries() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().into()
}

/// Runs a command that must succeed without a word on standard error, and gives its output.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && errors.is_empty(), "{command:?}: {}\n{out}{errors}", output.status);
    out.into()
}

/// The manual's programs in one language, as files.
fn snippets(extension: &str) -> Vec<PathBuf> {
    let opening = format!("```{extension}\n");
    let blocks = include_str!("../../docs/c.md").split(&opening).skip(1);
    let save = |(k, block): (usize, &str)| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("manual_{k}.{extension}"));
        fs::write(&path, block.split_once("```").unwrap().0).unwrap();
        path
    };
    blocks.enumerate().map(save).collect()
}

fn check_programs(extension: &str, compiler: &str, flags: &[&str]) {
    let files =
        ["c_examples", "tests/c/programs"].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let files = files.map(|file| file.unwrap().path());
    let sources: Vec<_> = files.filter(|path| path.extension().is_some_and(|e| e == extension)).collect();
    assert!(!sources.is_empty());
    for source in sources.into_iter().chain(snippets(extension)) {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(source.file_name().unwrap())
            .with_extension(format!("{extension}.out"));
        let mut compile = Command::new(compiler);
        compile.args(WARNINGS).args(flags).arg("-Iinclude").arg(&source).arg("-o").arg(&program);
        run(compile.arg("-L").arg(libraries()).args(["-lconjugo", "-lm", "-pthread"]));
        run(Command::new(program).env("LD_LIBRARY_PATH", libraries()));
    }
}

#[test]
fn c_programs_pass() {
    check_programs("c", "cc", &["-std=c99", "-O1"]);
}

#[test]
fn cpp_programs_pass() {
    let eigen = env::var("EIGEN3_INCLUDE_DIR").unwrap_or("/usr/include/eigen3".into());
    check_programs("cpp", "c++", &["-std=c++17", "-isystem", &eigen]);
}

#[test]
fn fortran_programs_pass() {
    check_programs(
        "f90",
        "gfortran",
        &["-std=f2008", "-J", env!("CARGO_TARGET_TMPDIR"), "include/conjugo.f90"],
    );
}

#[test]
fn the_static_library_links() {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("static");
    let mut compile = Command::new("cc");
    compile.args(["-Iinclude", "c_examples/fem_poisson.c"]).arg(libraries().join("libconjugo.a"));
    run(compile.args(["-lpthread", "-ldl", "-lm", "-o"]).arg(&program));
    assert!(run(&mut Command::new(program)).starts_with("converged"));
}

#[test]
fn the_header_is_current() {
    let generated = include_str!(concat!(env!("OUT_DIR"), "/conjugo.h"));
    assert!(generated == include_str!("../../include/conjugo.h"), "run CONJUGO_WRITE_HEADER=1 cargo check");
}

#[test]
fn the_shared_library_exports_only_what_the_header_declares() {
    let symbols =
        run(Command::new("nm").args(["-D", "--defined-only"]).arg(libraries().join("libconjugo.so")));
    assert!(symbols.contains("conjugo_solve_csr_i32"));
    for name in symbols.lines().filter_map(|line| line.split(' ').next_back()) {
        let is_declared = include_str!("../../include/conjugo.h").contains(&format!("{name}("));
        assert!(name.starts_with("conjugo_") && is_declared, "{name}");
    }
}
