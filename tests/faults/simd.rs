//! The kernels give the same bits with and without AVX2. faer makes its own choice.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use crate::jobs::{self, Job};

const SWITCH: &str = "CONJUGO_NO_AVX2";

fn digest(Job { name, unknowns, options, run }: Job) -> String {
    let (mut x, mut hasher) = (vec![0.0; unknowns], DefaultHasher::new());
    run(&mut x, &options).unwrap();
    assert!(x.iter().any(|&x| x != 0.0), "{name}");
    x.iter().for_each(|x| x.to_bits().hash(&mut hasher));
    format!("{name}: {:x}", hasher.finish())
}

/// The choice is made once in a process, so the test runs itself again.
#[test]
fn the_baseline_gives_the_same_bits() {
    let mut digests = [jobs::linear(), jobs::minimizers(), jobs::fits()].into_iter().flatten().map(digest);
    if std::env::var_os(SWITCH).is_some() {
        return digests.for_each(|digest| println!("{digest}"));
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again.args(["the_baseline_gives", "--nocapture"]).env(SWITCH, "1").output().unwrap();
    let baseline = String::from_utf8(output.stdout).unwrap();
    assert_eq!(digests.find(|digest| !baseline.contains(digest)), None, "{baseline}");
}
