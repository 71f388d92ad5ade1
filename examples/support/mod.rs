//! The command line, files and report that the examples share.

use std::error::Error;
use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Arg, ArgAction, Command, value_parser};
use conjugo::least_squares::{Blocks, Fit, FitError};
use conjugo::{Options, Progress, Status};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Job {
    pub text: String,
    pub options: Options,
    stop_at_cost: f64,
}

/// A fit, the seconds from the parsed file to its end, and the solved file.
pub type Outcome = (Fit, f64, String);

impl Job {
    /// Solves, and returns the fit with the seconds since `started`.
    pub fn solve(&self, problem: &mut Blocks, started: Instant) -> Result<(Fit, f64)> {
        let mut monitor = |progress: &Progress<'_>| {
            if progress.value <= self.stop_at_cost {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let fit = problem.solve_watched(&self.options, &mut monitor).or_else(FitError::into_fit)?;
        Ok((fit, started.elapsed().as_secs_f64()))
    }
}

/// Exits with 0 if the fit converged or reached the cost asked for, 1 if not, and 2 for bad input.
pub fn main(name: &'static str, work: fn(&Job) -> Result<Outcome>) -> ExitCode {
    let flag = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let arguments = Command::new(name)
        .arg(
            Arg::new("file")
                .required(true)
                .value_parser(value_parser!(PathBuf))
                .help("The problem; may be .gz"),
        )
        .arg(flag("output", "Where to write the solved problem").value_parser(value_parser!(PathBuf)))
        .arg(flag("threads", "Threads to use").value_parser(value_parser!(usize)))
        .arg(flag("stop-at-cost", "Stop once the cost is this low").value_parser(value_parser!(f64)))
        .arg(flag("json", "Print the report as JSON").action(ArgAction::SetTrue))
        .get_matches();
    let file: &PathBuf = arguments.get_one("file").expect("it is required");
    let run = || -> Result<bool> {
        let options =
            Options { threads: arguments.get_one("threads").copied().unwrap_or(0), ..Options::default() };
        let stop_at_cost = arguments.get_one("stop-at-cost").copied().unwrap_or(f64::NEG_INFINITY);
        let (fit, seconds, solved) = work(&Job { text: read(file)?, options, stop_at_cost })?;
        if let Some(output) = arguments.get_one::<PathBuf>("output") {
            write(output, &solved).map_err(|cause| format!("cannot write {}: {cause}", output.display()))?;
        }
        if arguments.get_flag("json") {
            let report = serde_json::json!({
                "status": fit.status.name(), "seconds": seconds, "iterations": fit.iterations,
                "inner_iterations": fit.inner_iterations, "evaluations": fit.evaluations, "cost": fit.cost,
            });
            println!("{report}");
        } else {
            println!("{fit} (from {:.6e}), in {seconds:.3} s", fit.history[0]);
        }
        Ok(matches!(fit.status, Status::Converged | Status::Stopped))
    };
    run().map(|is_solved| ExitCode::from(u8::from(!is_solved))).unwrap_or_else(|cause| {
        eprintln!("{}: {cause}", file.display());
        ExitCode::from(2)
    })
}

fn read(path: &Path) -> Result<String> {
    let (mut file, mut text) = (std::fs::File::open(path)?, String::new());
    if path.extension().is_some_and(|extension| extension == "gz") {
        flate2::read::MultiGzDecoder::new(file).read_to_string(&mut text)?;
    } else {
        file.read_to_string(&mut text)?;
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces the file only once the new one is whole.
fn write(path: &Path, text: &str) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    if path.extension().is_some_and(|extension| extension == "gz") {
        let mut packed = flate2::write::GzEncoder::new(&mut file, flate2::Compression::fast());
        packed.write_all(text.as_bytes())?;
        packed.finish()?;
    } else {
        file.write_all(text.as_bytes())?;
    }
    file.persist(path)?;
    Ok(())
}

pub fn number(word: &str) -> Result<f64> {
    Ok(word
        .parse()
        .ok()
        .filter(|x: &f64| x.is_finite())
        .ok_or_else(|| format!("{word:?} is not a finite number"))?)
}

#[inline(always)]
pub fn cross(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// u + a (w × u) + b (w × (w × u)): the form of a rotation, and of its derivative.
#[inline(always)]
pub fn twist(w: [f64; 3], a: f64, b: f64, u: [f64; 3]) -> [f64; 3] {
    let once = cross(w, u);
    let twice = cross(w, once);
    [u[0] + a * once[0] + b * twice[0], u[1] + a * once[1] + b * twice[1], u[2] + a * once[2] + b * twice[2]]
}
