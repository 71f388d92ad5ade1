use std::fs;
use std::process::Command;

use conjugo::files::MatrixFile;
use serde_json::Value;
use tempfile::TempDir;

/// A folder to run the command in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.put("A", "coordinate real symmetric\n3 3 5\n1 1 2\n2 1 -1\n2 2 2\n3 2 -1\n3 3 2");
        desk.put("b", "array real general\n3 1\n1\n0\n1");
        desk
    }

    fn put(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), format!("%%MatrixMarket matrix {text}\n")).unwrap();
    }

    /// The exit status, the JSON object and the notes.
    fn run(&self, line: &str) -> (i32, Value, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_conjugo"));
        let output = command.current_dir(&self.0).args(line.split(' ')).arg("--json").output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).expect(&notes), notes)
    }

    fn holds(&self, name: &str, expected: &[f64]) -> bool {
        let x = MatrixFile::open(self.0.path().join(name), 1).unwrap().to_columns().unwrap();
        x.len() == expected.len() && x.iter().zip(expected).all(|(x, expected)| (x - expected).abs() < 1e-7)
    }
}

#[test]
fn the_sample_is_solved_and_plotted() {
    let line = "solve ../samples/plate.mtx --rhs ../samples/plate_rhs.mtx --plot --preconditioner jacobi";
    let output = Command::new(env!("CARGO_BIN_EXE_conjugo")).args(line.split(' ')).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.contains("converged after") && text.contains("1e-8 |"), "{text}");
}

#[test]
fn standard_output_can_carry_x_alone() {
    let line = "solve ../samples/plate.mtx --output -";
    let output = Command::new(env!("CARGO_BIN_EXE_conjugo")).args(line.split(' ')).output().unwrap();
    assert_eq!(MatrixFile::read(output.stdout.as_slice(), 1).unwrap().shape(), (1600, 1));
}

#[test]
fn each_right_hand_side_gets_a_column() {
    let desk = Desk::new();
    desk.put("B", "coordinate real general\n3 2 3\n1 1 1\n3 1 1\n1 2 4");
    let (code, json, _) = desk.run("solve A --rhs B --output x --rtol 1e-10 --threads 1 --history");
    assert!(code == 0 && json["status"] == "converged" && json["residual"].as_f64().unwrap() <= 1e-10);
    assert!(json["iterations"].is_u64() && json["setup_seconds"].is_f64() && json["solve_seconds"].is_f64());
    assert_eq!(json["columns"][1]["history"][0], 1.0);
    assert!(desk.holds("x", &[1.0, 1.0, 1.0, 3.0, 2.0, 1.0]));
    assert_eq!(desk.run("solve A --rhs B --x0 x").1["iterations"], 0);
}

#[test]
fn a_graph_is_solved_from_its_weights() {
    let desk = Desk::new();
    desk.put("W", "coordinate real general\n3 3 4\n1 2 1\n2 1 0.5\n2 3 1\n3 3 9");
    desk.put("flow", "array real general\n3 1\n1\n0\n-1");
    let (code, _, notes) = desk.run("solve W --laplacian --rhs flow -o x");
    assert!(code == 0 && notes.contains("larger weight") && desk.holds("x", &[1.0, 0.0, -1.0]));
    let (code, _, notes) = desk.run("solve W --laplacian");
    assert!(code == 0 && notes.contains("no --rhs"));
    assert_eq!(desk.run("solve W --laplacian --rhs b").1["status"], "inconsistent");
    assert_eq!(desk.run("solve W --laplacian --rhs b --project-rhs").0, 0);
    desk.put("ends", "coordinate real general\n3 1 2\n1 1 0\n3 1 4");
    assert!(
        desk.run("solve W --laplacian --rhs b --fixed ends -o x").0 == 0 && desk.holds("x", &[0.0, 2.0, 4.0])
    );
}

#[test]
fn a_failure_leaves_the_output_alone() {
    let desk = Desk::new();
    desk.put("x", "array real general\n1 1\n7");
    desk.put("skewed", "coordinate real general\n3 3 4\n1 1 2\n2 2 2\n3 3 2\n1 2 1");
    desk.put("hollow", "coordinate real general\n2000000000 2000000000 1\n1 1 1");
    desk.put("wide", "coordinate real general\n3 2000000000 0");
    let failures = [
        ("A --rhs b --max-iterations 0", 1, "not written"),
        ("skewed", 2, "(1, 2)"),
        ("A --laplacian", 2, "negative weight"),
        ("A --rtol -1", 2, "rtol"),
        ("A --rhs wide", 2, "columns"),
        ("A --coordinates b", 2, "--coordinates"),
        ("A --rhs x", 2, "is an input"),
        ("hollow", 2, "empty"),
        ("no\"such\nfile", 2, "such"),
    ];
    for (line, expected, words) in failures {
        let (code, json, notes) = desk.run(&format!("solve {line} --output x"));
        assert!(code == expected && notes.contains(words) && json["message"].is_string(), "{line}: {notes}");
        assert!(desk.holds("x", &[7.0]));
    }
    assert_eq!(desk.run("solve A --output missing/x").0, 2);
    assert_eq!(desk.run("solve A --max-iterations 0 --output x --write-unconverged").0, 1);
    assert!(desk.holds("x", &[0.0; 3]));
}

#[cfg(unix)]
#[test]
fn a_replaced_output_keeps_its_link_and_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let desk = Desk::new();
    let file = desk.0.path().join("private");
    desk.put("private", "old");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&file, desk.0.path().join("link")).unwrap();
    assert!(desk.run("solve A --rhs b --output link").0 == 0 && desk.holds("private", &[1.0; 3]));
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn info_describes_a_matrix() {
    let desk = Desk::new();
    let (_, json, _) = desk.run("info A");
    let exact = (2.0 + 2f64.sqrt()) / (2.0 - 2f64.sqrt());
    assert!(json["symmetric"] == true && json["components"] == 1 && json["reason"].is_string());
    assert!((json["condition_estimate"].as_f64().unwrap() / exact - 1.0).abs() < 0.01);
    desk.put("W", "coordinate pattern general\n5 5 2\n1 2\n3 4");
    let (code, json, _) = desk.run("info W --laplacian");
    assert!(
        code == 0 && json["symmetric"] == false && json["components"] == 3 && json["null_dimension"] == 3
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_write_is_an_error_that_spares_the_old_file() {
    let desk = Desk::new();
    let cases = [
        ("ulimit -f 0; $0 solve A --output b", "b: File too large"),
        ("$0 solve A --output /dev/full", "/dev/full: No space left"),
        ("$0 solve A --output - >/dev/full", "standard output: No space left"),
        ("$0 solve A --history --plot >/dev/full", "standard output: No space left"),
    ];
    for (line, cause) in cases {
        let mut shell = Command::new("sh");
        let output =
            shell.current_dir(&desk.0).args(["-c", line, env!("CARGO_BIN_EXE_conjugo")]).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && notes.contains(cause), "{line}: {notes}");
    }
    assert!(desk.holds("b", &[1.0, 0.0, 1.0]) && fs::read_dir(&desk.0).unwrap().count() == 2);
}
