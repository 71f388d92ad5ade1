//! Matrix Market files and the text of options.

#![no_main]

use conjugo::files::{MatrixFile, write_columns};
use conjugo::{Error, Options};

/// Dense copies and solves are left to files this small.
const MOST_ROWS: usize = 40;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes.strip_prefix(b"--") {
        Some(text) => set_options(&String::from_utf8_lossy(text)),
        None => read_file(bytes),
    }
});

fn set_options(text: &str) {
    let mut options = Options::default();
    for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
        let before = options.clone();
        if let Err(error) = options.set(name, value) {
            assert!(options == before && error.to_string().contains("option"));
        }
    }
}

fn read_file(bytes: &[u8]) {
    let file = match MatrixFile::read(bytes, 1) {
        Ok(file) => file,
        Err(Error::Invalid(cause)) => return assert!(!cause.contains(char::is_control), "{cause:?}"),
        Err(other) => panic!("{other}"),
    };
    let (rows, columns) = file.shape();
    assert!(file.entries().all(|(i, j, value)| i < rows && j < columns && value.is_finite()));
    if rows.max(columns) > MOST_ROWS {
        return;
    }
    let options = Options { threads: 1, max_iterations: Some(3), ..Options::default() };
    let _ = conjugo::solve(file.matrix(), &vec![1.0; rows], &mut vec![0.0; rows], &options);

    // Repeats are summed, and may overflow.
    if let Some(dense) = file.to_columns().ok().filter(|dense| dense.iter().all(|value| value.is_finite())) {
        let mut written = Vec::new();
        write_columns(&mut written, file.shape(), &dense).unwrap();
        assert_eq!(MatrixFile::read(&written[..], 1).unwrap().to_columns().unwrap(), dense);
    }
}
