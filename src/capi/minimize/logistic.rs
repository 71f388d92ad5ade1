//! Logistic regression.

use super::{conjugo_minimum, deliver};
use crate::capi::callback::{conjugo_monitor, watcher};
use crate::capi::guard::guard;
use crate::capi::matrix::conjugo_matrix;
use crate::capi::options::{conjugo_options, options_or_default};
use crate::capi::pointer::{Reports, input, object, output};
use crate::capi::status::conjugo_status;
use crate::error::{Result, require};
use crate::minimize::{Features, Logistic};

/// The problem of minimising the summed logistic loss plus l2 |w|^2 / 2.
#[repr(C)]
pub struct conjugo_logistic {
    /// A row for each sample. If `dense` is given, only `rows` and `columns` are read.
    pub features: conjugo_matrix,
    /// The rows one after another, or NULL.
    pub dense: *const f64,
    /// One for each sample. They take two values, and the larger is positive.
    pub labels: *const f64,
    pub l2: f64,
    /// If not zero, there is an intercept, with no penalty.
    pub intercept: i32,
}

impl conjugo_logistic {
    unsafe fn features<'a>(&self) -> Result<Features<'a>> {
        if self.dense.is_null() {
            return Ok(self.features.view()?.into());
        }
        let conjugo_matrix { rows, columns, .. } = self.features;
        require!(rows.max(columns) <= crate::MAX_DIMENSION, "the features cannot be {rows} by {columns}");
        Ok(Features::Dense(columns, input("the features", self.dense, rows.saturating_mul(columns))?))
    }
}

/// Writes a weight for each feature, then any intercept, into `w`. It is read only for a warm start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_logistic_regression(
    problem: *const conjugo_logistic,
    w: *mut f64,
    options: *const conjugo_options,
    monitor: *const conjugo_monitor,
    report: *mut conjugo_minimum,
) -> conjugo_status {
    guard(|| {
        let (problem, out) = (object("problem", problem)?, Reports::new(report)?);
        let model =
            Logistic::new(problem.features()?, input("labels", problem.labels, problem.features.rows)?);
        let n = problem.features.columns + usize::from(problem.intercept != 0);
        let model = model.l2(problem.l2).intercept(problem.intercept != 0);
        deliver(
            model.fit_watched(output("w", w, n)?, &options_or_default(options), &mut watcher(monitor, n)),
            &out,
        )
    })
}
