use std::fmt::Write;
use std::fs;

use conjugo::files::{Destination, MatrixFile};

const TRIDIAGONAL: [f64; 9] = [2.0, -1.0, 0.0, -1.0, 2.0, -1.0, 0.0, -1.0, 2.0];

fn columns(text: &str) -> Vec<f64> {
    MatrixFile::read(text.as_bytes(), 0).unwrap().to_columns().unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    MatrixFile::read(bytes.as_ref(), 0).err().expect("a refusal").to_string()
}

#[test]
fn untidy_text_reads_like_tidy_text() {
    let text = "%%MatrixMarket MATRIX Coordinate Real Symmetric\n% note\n\n3 3 5\n\
                1 1 2.\n\n2 1 -1E0\n  2 2 0.2e1\n3 2 -1\n3 3 2";
    let variants = [
        text.to_string(),
        text.replace('\n', "\r\n"),
        text.replace(' ', "\t"),
        text.replace("%%", "%"),
        format!("\u{feff}{text} % last\n% end\n\n"),
        text.replace("0.2e1", "+0.2D+01"),
        text.replace("3 2 -1", "2 3 -1"),
    ];
    for variant in variants {
        assert_eq!(columns(&variant), TRIDIAGONAL, "{variant}");
    }
}

#[test]
fn every_form_is_read() {
    let forms: [(&str, &[f64]); 9] = [
        ("matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2", &[0., 1., 0., 1., 0., 1., 0., 1., 0.]),
        ("matrix coordinate integer general\n2 1 3\n1 1 1\n2 1 5\n1 1 2", &[3., 5.]),
        ("matrix coordinate complex hermitian\n2 2 1\n2 1 4 0", &[0., 4., 4., 0.]),
        ("matrix coordinate real skew-symmetric\n2 2 1\n2 1 4", &[0., 4., -4., 0.]),
        ("matrix array real general\n2 2\n1\n2\n3\n4", &[1., 2., 3., 4.]),
        ("matrix array real symmetric\n3 3\n2\n-1\n0\n2\n-1\n2", &TRIDIAGONAL),
        ("matrix array real skew-symmetric\n2 2\n4", &[0., 4., -4., 0.]),
        ("vector array real general\n2\n7\n8", &[7., 8.]),
        ("vector coordinate real general\n3 1\n2 7", &[0., 7., 0.]),
    ];
    for (text, expected) in forms {
        assert_eq!(columns(&format!("%%MatrixMarket {text}")), expected, "{text}");
    }
}

#[test]
fn refusals_name_the_line_and_the_cause() {
    let cases = [
        ("real", "line 1: the banner's symmetry"),
        ("real general\r2 2 1\r1 1 1", "line 1: lines must end in LF"),
        ("real general\n% only", "line 3: the file ends before the size line"),
        ("real general\n-2 2 1", "line 2: expected whole numbers"),
        ("real general\n99999999999 1 1", "line 2: a matrix may have at most"),
        (
            "real general\n2 2 4000000000\n1 1 1",
            "line 2 declares 4000000000 entries, but the file ends after 1",
        ),
        ("real general\n2 2 1\n1 1 1\n\n2 2 1", "line 5: there are more entries"),
        ("real general\n2 2 1\n0 1 1", "line 3: expected a row from 1 to 2, but found \"0\""),
        ("real general\n2 2 1\n1 18446744073709551617 1", "line 3: expected a column"),
        ("real general\n2 2 1\n1 1\n1", "line 3: expected a finite number"),
        ("real general\n2 2 1\n1 1 1,5", "\"1,5\""),
        ("real general\n2 2 1\n1 1 1e999", "line 3: expected a finite number"),
        ("real general\n2 2 1\n1 1 1 1", "line 3: expected the end of the line"),
        ("complex general\n2 2 1\n1 1 1 2", "line 3: the entry has an imaginary part"),
        ("real symmetric\n2 2 2\n2 1 1\n1 2 1", "both (2, 1) and (1, 2)"),
    ];
    for (text, words) in cases {
        let message = refusal(format!("%%MatrixMarket matrix coordinate {text}"));
        assert!(message.contains(words), "{message}");
    }
    assert!(refusal(vec![b'0'; 3 << 20]).contains("longer than"));
}

#[test]
fn a_long_file_keeps_its_order_and_its_line_numbers() {
    let n = 300_000;
    let mut text = format!("%%MatrixMarket matrix coordinate real general\n{n} 1 {n}\n");
    (1..=n).for_each(|i| writeln!(text, "{i} 1 {i}.5").unwrap());
    for threads in [1, 3] {
        let file = MatrixFile::read(text.as_bytes(), threads).unwrap();
        assert!(file.entries().eq((0..n).map(|i| (i, 0, i as f64 + 1.5))));
    }
    assert!(refusal(text.replace(" 250000.5", " x")).starts_with("line 250002:"));
}

#[test]
fn written_columns_read_back_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let values = [0.1, -1.0 / 3.0, f64::MAX, 5e-324, 0.0, 1e22];
    for name in ["x.mtx", "x.mtx.gz"] {
        let path = folder.path().join(name);
        Destination::new(&path).unwrap().write_columns((3, 2), &values).unwrap();
        let failed = Destination::new(&path).unwrap().write_columns((4, 2), &values);
        let file = MatrixFile::open(&path, 0).unwrap();
        assert!(failed.is_err() && file.shape() == (3, 2) && file.to_columns().unwrap() == values);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);

    let gzip = fs::read(folder.path().join("x.mtx.gz")).unwrap();
    assert!(refusal(&gzip[..gzip.len() - 5]).starts_with("line"));
}
