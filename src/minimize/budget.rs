//! The limits on evaluations and time.

use std::time::Instant;

use super::outcome::halt;
use crate::error::Result;
use crate::options::Options;
use crate::report::Status;
use crate::runtime::ranks;

pub(super) struct Budget {
    pub evaluations: usize,
    most: usize,
    /// The start and the seconds allowed. With no limit the clock is never read.
    time: Option<(Instant, f64)>,
}

impl Budget {
    pub(super) fn new(options: &Options) -> Self {
        let time = options.max_seconds.map(|seconds| (Instant::now(), seconds));
        Self { evaluations: 0, most: options.max_evaluations.unwrap_or(usize::MAX), time }
    }

    /// The limit that forbids another evaluation. There is always time for the first.
    #[inline]
    pub(super) fn exhausted(&self) -> Option<Status> {
        if self.evaluations >= self.most {
            return Some(Status::EvaluationLimit);
        }
        self.is_late().then_some(Status::TimeLimit)
    }

    #[inline]
    pub(super) fn is_late(&self) -> bool {
        self.time.is_some_and(|(start, seconds)| {
            self.evaluations > 0 && ranks::any(start.elapsed().as_secs_f64() >= seconds)
        })
    }

    #[inline]
    pub(super) fn spend(&mut self) -> Result<()> {
        if let Some(status) = self.exhausted() {
            return Err(halt(status));
        }
        self.evaluations += 1;
        Ok(())
    }
}
