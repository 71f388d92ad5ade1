//! `conjugo solve`.

use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use conjugo::files::{Destination, write_columns};
use conjugo::{Error, Progress, Report, Solver};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::inputs::{Inputs, consistent_rhs, note_unequal_edges, zeros};
use crate::{Outcome, Result, arguments, note, show};

const BAR_STEPS: u64 = 1000;

pub fn run(arguments: &ArgMatches) -> Result<Outcome> {
    let options = arguments::options(arguments)?;
    let output = arguments.get_one::<PathBuf>("output");
    // Replacing /dev/stdout by name would replace the file that the shell has sent it to.
    let is_piped = output.is_some_and(|path| matches!(path.to_str(), Some("-" | "/dev/stdout")));
    if is_piped && arguments.get_flag("json") {
        return Err("--json and --output cannot both use standard output".into());
    }
    let output = output
        .filter(|_| !is_piped)
        .map(|path| destination(path, arguments).map(|found| (path, found)))
        .transpose()?;

    // It draws only on a terminal.
    let style = ProgressStyle::with_template("{elapsed:>4} [{bar:30}] {msg}")?.progress_chars("=> ");
    let bar = ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.set_message("reading");
    let inputs = Inputs::read(arguments, options.threads)?;
    let (n, rhs, start) = (inputs.unknowns(), inputs.vectors("rhs")?, inputs.vectors("x0")?);
    bar.set_message("setting up");
    let mut solver = inputs.set_up(&options)?;
    drop(inputs);
    bar.suspend(|| note_unequal_edges(&solver));

    let is_rhs_made = rhs.is_none();
    let (count, b) = match rhs {
        Some(given) => given,
        None => {
            bar.suspend(|| note("no --rhs was given, so b is A times a fixed pseudo-random vector"));
            (1, consistent_rhs(&mut solver)?)
        }
    };
    solver.options_mut().warm_start = start.is_some();
    let mut x = match start {
        Some((columns, _)) if columns != count => {
            return Err(format!("--x0 has {columns} columns, but b has {count}").into());
        }
        Some((_, x)) => x,
        None => zeros(b.len())?,
    };
    bar.set_message("solving");
    let reports = solve(&mut solver, count, &b, &mut x, &bar)?;
    drop(bar);

    let succeeded = reports.iter().all(Report::converged);
    let is_wanted = succeeded || arguments.get_flag("write-unconverged");
    match output {
        Some((path, file)) if is_wanted => {
            file.write_columns((n, count), &x).map_err(|cause| format!("{}: {cause}", path.display()))?;
        }
        Some((path, _)) => {
            note(format_args!("{} was not written; --write-unconverged writes it", path.display()))
        }
        None if is_piped && is_wanted => {
            write_columns(io::stdout(), (n, count), &x)
                .map_err(|cause| format!("standard output: {cause}"))?;
        }
        None => {}
    }
    let (history, plot) = (arguments.get_flag("history"), arguments.get_flag("plot"));
    let mut json = show::json(&reports, history);
    json["unknowns"] = n.into();
    json["rhs"] = if is_rhs_made { "made" } else { "given" }.into();
    let mut text = show::text(&solver.describe(), &reports, history, plot);
    if is_piped {
        std::mem::take(&mut text).lines().for_each(note);
    }
    Ok(Outcome { succeeded, text, json })
}

/// Checks the output before the work starts. Only `--x0` may name the same file.
fn destination(path: &Path, arguments: &ArgMatches) -> Result<Destination> {
    let inputs = ["matrix", "rhs", "fixed", "null-space", "near-null-space", "coordinates"];
    let mut inputs = inputs.iter().filter_map(|flag| arguments.get_one::<PathBuf>(flag)?.canonicalize().ok());
    if path.canonicalize().is_ok_and(|path| path.is_file() && inputs.any(|input| input == path)) {
        return Err(format!("{} is an input, so it cannot be the output too", path.display()).into());
    }
    Ok(Destination::new(path).map_err(|cause| format!("{} cannot be written: {cause}", path.display()))?)
}

/// A report for each right-hand side, converged or not.
pub fn solve(
    solver: &mut Solver<'_>,
    count: usize,
    b: &[f64],
    x: &mut [f64],
    bar: &ProgressBar,
) -> Result<Vec<Report>> {
    let digits_wanted = solver.options_mut().rtol.clamp(f64::EPSILON, 0.1).log10();
    let mut show_progress = |progress: &Progress<'_>| {
        bar.set_position((BAR_STEPS as f64 * progress.residual.log10() / digits_wanted) as u64);
        bar.set_message(format!("iteration {}, residual {:.1e}", progress.iteration, progress.residual));
        ControlFlow::Continue(())
    };
    let outcome = if count == 1 && !bar.is_hidden() {
        solver.solve_watched(b, x, &mut show_progress).map(|report| vec![report])
    } else {
        solver.solve_many(count, b, x)
    };
    match outcome {
        Ok(reports) | Err(Error::NotAllConverged(reports)) => Ok(reports),
        Err(Error::NotConverged(report)) => Ok(vec![*report]),
        Err(error) => Err(error.into()),
    }
}
