//! Reports as text and as JSON.

use conjugo::{Description, Report};
use serde_json::{Value, json};

const PLOT_WIDTH: usize = 64;
const PLOT_HEIGHT: usize = 17;

/// The first report that fell short, or else the last.
fn telling(reports: &[Report]) -> &Report {
    reports.iter().find(|report| !report.converged()).or(reports.last()).expect("there is a right-hand side")
}

fn seconds(reports: &[Report]) -> (f64, f64) {
    (reports.iter().map(|r| r.setup_seconds).sum(), reports.iter().map(|r| r.solve_seconds).sum())
}

/// With several right-hand sides: the worst of each figure, total times, and an object for each.
pub fn json(reports: &[Report], with_history: bool) -> Value {
    let (report, (setup_seconds, solve_seconds)) = (telling(reports), seconds(reports));
    let mut object = json!({
        "status": report.status.name(),
        "message": report.to_string(),
        "iterations": reports.iter().map(|r| r.iterations).max(),
        "residual": reports.iter().map(|r| r.residual).max_by(f64::total_cmp),
        "condition_estimate": report.condition_estimate,
        "preconditioner": report.preconditioner_name(),
        "reason": report.reason,
        "setup_seconds": setup_seconds,
        "solve_seconds": solve_seconds,
    });
    if reports.len() > 1 {
        object["columns"] = reports.chunks(1).map(|one| json(one, with_history)).collect();
    } else if with_history {
        object["history"] = report.history.as_slice().into();
    }
    object
}

pub fn text(system: &Description, reports: &[Report], with_history: bool, with_plot: bool) -> String {
    let (telling, (setup, solve)) = (telling(reports), seconds(reports));
    let mut text = format!("matrix          {} unknowns, {} entries\n", system.unknowns, system.entries);
    text += &format!("preconditioner  {} ({})\n", telling.preconditioner_name(), telling.reason);
    text += &format!("seconds         {setup:.4} to set up, {solve:.4} to solve\n");
    for (k, report) in reports.iter().enumerate() {
        if with_history {
            text.extend(
                report
                    .history
                    .iter()
                    .enumerate()
                    .map(|(step, residual)| format!("{step:>6}  {residual:.3e}\n")),
            );
        }
        if with_plot {
            text += &plot(&report.history);
        }
        let label = if reports.len() == 1 { "result".into() } else { format!("column {}", k + 1) };
        text += &format!("{label:<15} {report}\n");
    }
    text
}

/// The history on a logarithmic scale, with a whole number of decades per line.
fn plot(history: &[f64]) -> String {
    let levels = || history.iter().map(|residual| residual.log10()).filter(|level| level.is_finite());
    let (top, bottom) = (levels().fold(0.0, f64::max).ceil(), levels().fold(0.0, f64::min).floor());
    let decades = ((top - bottom) / (PLOT_HEIGHT - 1) as f64).ceil().max(1.0);
    let mut lines = vec![[' '; PLOT_WIDTH]; ((top - bottom) / decades).ceil() as usize + 1];
    let (steps, last_line) = (history.len().saturating_sub(1), lines.len() - 1);
    for (step, residual) in history.iter().enumerate() {
        let line = ((top - residual.log10()) / decades).round() as usize;
        lines[line.min(last_line)][step * (PLOT_WIDTH - 1) / steps.max(1)] = '*';
    }
    let drawn = lines.iter().enumerate().map(|(k, line)| {
        let label = format!("1e{}", (top - k as f64 * decades) as i32);
        format!("{label:>6} |{}\n", String::from_iter(line).trim_end())
    });
    let axis =
        format!("       +{}\n        0{steps:>width$}\n", "-".repeat(PLOT_WIDTH), width = PLOT_WIDTH - 1);
    drawn.chain([axis]).collect()
}
