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

fn scratch(name: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A folder's files of one kind, except those that need MPI, which tests/mpi/run covers.
fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        path.extension().is_some_and(|e| e == extension)
            && !["mpi", "petsc"].iter().any(|prefix| name.starts_with(prefix))
    };
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).filter(is_wanted).collect()
}

/// The manual's whole programs in one language, as files.
fn snippets(language: &str, extension: &str) -> Vec<PathBuf> {
    let mut saved = Vec::new();
    for page in files("docs", "md") {
        let text = fs::read_to_string(&page).unwrap();
        for (k, block) in text.split(&format!("```{language}\n")).enumerate().skip(1) {
            let code = block.split_once("```").unwrap().0;
            if code.contains("int main(") || code.contains("end program") {
                saved
                    .push(scratch(format!("manual_{}_{k}.{extension}", page.file_stem().unwrap().display())));
                fs::write(saved.last().unwrap(), code).unwrap();
            }
        }
    }
    saved
}

fn check_programs(language: &str, extension: &str, compiler: &str, flags: &[&str]) {
    let sources =
        [files("c_examples", extension), files("tests/c/programs", extension), snippets(language, extension)];
    assert!(sources.iter().all(|group| !group.is_empty()));
    for source in sources.concat() {
        let program = scratch(source.file_name().unwrap()).with_extension(format!("{extension}.out"));
        let mut compile = Command::new(compiler);
        compile.args(WARNINGS).args(flags).arg("-Iinclude").arg(&source).arg("-o").arg(&program);
        run(compile.arg("-L").arg(libraries()).args(["-lconjugo", "-lm", "-pthread"]));
        run(Command::new(program).env("LD_LIBRARY_PATH", libraries()));
    }
}

#[test]
fn c_programs_pass() {
    check_programs("c", "c", "cc", &["-std=c99", "-O1"]);
}

#[test]
fn cpp_programs_pass() {
    let eigen = env::var("EIGEN3_INCLUDE_DIR").unwrap_or("/usr/include/eigen3".into());
    check_programs("cpp", "cpp", "c++", &["-std=c++17", "-isystem", &eigen]);
}

#[test]
fn fortran_programs_pass() {
    let flags = ["-std=f2008", "-fcheck=bounds", "-J", env!("CARGO_TARGET_TMPDIR"), "include/conjugo.f90"];
    check_programs("fortran", "f90", "gfortran", &flags);
}

/// Fortran cannot read the header, so it repeats the structs and constants. gfortran writes those
/// structs out as C, and the C compiler compares the two.
#[test]
fn the_fortran_binding_matches_the_header() {
    let folder = scratch("binding");
    fs::create_dir_all(&folder).unwrap();
    let mut translate = Command::new("gfortran");
    let translated = run(translate
        .args(["-fc-prototypes", "-fsyntax-only", "include/conjugo/binding.f90", "-J"])
        .arg(&folder));
    let mut program = String::from("#include <conjugo.h>\n");
    for definition in translated.split("typedef struct ").skip(1) {
        let (name, rest) = definition.split_once(" {").unwrap();
        let (fields, _) = rest.split_once('}').unwrap();
        let (kind, name) = name.split_once('_').unwrap();
        program += &format!("typedef struct {{{fields}}} c_{name};\n");
        if kind == "c" {
            program += &format!("_Static_assert(sizeof(c_{name}) == sizeof(conjugo_{name}), \"\");\n");
        }
        for field in fields.split_terminator(';').filter_map(|field| field.split_whitespace().last()) {
            let field = field.trim_matches(['*', '(', ')']);
            program += &format!(
                "_Static_assert(offsetof(c_{name}, {field}) == offsetof(conjugo_{name}, {field}), \"\");\n"
            );
        }
    }
    for item in include_str!("../../include/conjugo/binding.f90").split([',', '\n', ':']).map(str::trim) {
        if item.starts_with("CONJUGO_") {
            program += &format!("_Static_assert({}, \"\");\n", item.replace('=', "=="));
        }
    }
    assert!(program.contains("offsetof(c_objective, terms)") && program.contains("CONJUGO_STOPPED == "));
    fs::write(folder.join("layout.c"), program).unwrap();
    run(Command::new("cc").args(["-std=c11", "-fsyntax-only", "-Iinclude"]).arg(folder.join("layout.c")));
}

#[test]
fn the_static_library_links() {
    let program = scratch("static");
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
