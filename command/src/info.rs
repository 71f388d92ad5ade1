//! `conjugo info`.

use clap::ArgMatches;
use conjugo::files::MatrixFile;
use conjugo::{Matrix, Options, Preconditioner, Problem, Report, Solver};
use indicatif::ProgressBar;
use serde_json::json;

use crate::inputs::{Inputs, consistent_rhs, zeros};
use crate::{Outcome, Result, arguments, solve};

/// Steps of Jacobi-preconditioned CG behind the condition estimate.
const LANCZOS_STEPS: usize = 500;

pub fn run(arguments: &ArgMatches) -> Result<Outcome> {
    let options = arguments::options(arguments)?;
    let inputs = Inputs::read(arguments, options.threads)?;
    let ((rows, columns), entries) = (inputs.matrix.shape(), inputs.matrix.entries().count());
    let mut text = format!("size            {rows} by {columns}, {entries} entries\n");
    let mut json = json!({ "rows": rows, "columns": columns, "entries": entries });
    let mut add = |key: &str, value: serde_json::Value, label: &str, shown: String| {
        json[key] = value;
        text += &format!("{label:<15} {shown}\n");
    };

    let plain = Options { preconditioner: Preconditioner::None, ..options.clone() };
    let flaw = match Solver::once(inputs.matrix.matrix().into(), &plain, |_| Ok(())) {
        Err(conjugo::Error::Invalid(cause)) => Some(cause),
        other => other.map(|()| None)?,
    };
    let shown = flaw.as_ref().map_or("yes".into(), |cause| format!("no: {cause}"));
    add("symmetric", flaw.is_none().into(), "symmetric", shown);
    if rows == columns {
        let count = components(&inputs.matrix, &plain)?;
        add("components", count.into(), "components", count.to_string());
    }
    if flaw.is_none() || (rows == columns && arguments.get_flag("laplacian")) {
        let jacobi =
            Options { preconditioner: Preconditioner::Jacobi, max_iterations: Some(LANCZOS_STEPS), ..plain };
        let (nullity, report) = trial(&inputs, &jacobi)?;
        add(
            "null_dimension",
            nullity.into(),
            "null space",
            format!("dimension {nullity}, as far as is known"),
        );
        let estimate = report.condition_estimate;
        let shown = if estimate.is_nan() {
            "unknown".into()
        } else {
            format!("at least {estimate:.2e}, after diagonal scaling")
        };
        add("condition_estimate", estimate.into(), "condition", shown);

        let (_, report) = trial(&inputs, &options)?;
        add(
            "preconditioner",
            report.preconditioner_name().into(),
            "preconditioner",
            report.preconditioner_name().into(),
        );
        add("reason", report.reason.into(), "reason", report.reason.into());
        add("status", report.status.name().into(), "trial solve", report.to_string());
    }
    Ok(Outcome { succeeded: true, text, json })
}

/// The null space's dimension, and a solve: `auto` settles its choice only by watching one.
fn trial(inputs: &Inputs<'_>, options: &Options) -> Result<(usize, Report)> {
    let mut solver = inputs.set_up(options)?;
    let b = consistent_rhs(&mut solver)?;
    let mut reports = solve::solve(&mut solver, 1, &b, &mut zeros(b.len())?, &ProgressBar::hidden())?;
    Ok((solver.describe().null_dimension, reports.remove(0)))
}

/// The pattern's Laplacian has one null vector for each connected component.
fn components(file: &MatrixFile, options: &Options) -> Result<usize> {
    let edges = file.entries().filter(|&(_, _, value)| value != 0.0);
    let (from, to): (Vec<u32>, Vec<u32>) = edges.map(|(i, j, _)| (i as u32, j as u32)).unzip();
    let weights = vec![1.0; from.len()];
    let graph = Problem::laplacian(Matrix::triplets(file.shape(), &from, &to, &weights));
    Ok(Solver::once(graph, options, |solver| Ok(solver.describe().null_dimension))?)
}
