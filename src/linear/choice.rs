//! Which preconditioner to use, and when to change it.
//!
//! One rule covers a wrong first guess, many solves with a weak method, and a preconditioner that
//! new values have made stale: change once the change is expected to cost less than it saves.

use std::sync::Arc;
use std::time::Instant;

use super::assembled::Assembled;
use super::cost::{Cost, Costs, Patience, STEP_OVERHEAD};
use super::method::Method;
use super::system::{Masked, System};
use crate::error::{Error, Result, require};
use crate::options::Preconditioner;
use crate::precondition::{
    Cholesky, Finest, Grounding, Identity, IncompleteCholesky, Modes, Multigrid, Ordering, Symbolic,
};
use crate::runtime::{self, available_bytes, out_of_memory, ranks};

/// A preconditioner that takes work to build.
#[derive(Clone, Copy, PartialEq)]
enum Recipe {
    Incomplete,
    Multigrid { careful: bool },
    Cholesky,
}

pub(super) struct Choice<'a> {
    pub method: Method<'a>,
    pub reason: &'static str,
    /// Time spent changing the preconditioner during solves, for the next report.
    pub seconds: f64,
    requested: Preconditioner,
    modes: Modes,
    /// None for an operator or the caller's own preconditioner: then there is nothing to choose.
    costs: Option<Costs>,
    recipe: Option<Recipe>,
    /// [`Method::work`], on all ranks.
    pub work: usize,
    /// Recipes that were too weak, or too large, for this matrix.
    ruled_out: Vec<Recipe>,
    ordering: Option<Ordering>,
    symbolic: Option<Arc<Symbolic>>,
    /// Whether the method was built for earlier values.
    is_stale: bool,
    /// Whether someone else's iteration relies on the method staying as it is.
    is_frozen: bool,
    /// Steps per digit gained, while the method was new.
    fresh_pace: Option<f64>,
    /// What the best alternative would have saved in the solves so far, its set-up aside.
    regret: f64,
}

impl<'a> Choice<'a> {
    pub(super) fn new(
        system: &System<'_>,
        own: Option<Masked<'a>>,
        requested: Preconditioner,
        modes: Modes,
    ) -> Result<Self> {
        let mut choice = Self {
            method: own.map_or(Method::None(Identity), Method::Own),
            reason: "it was asked for",
            seconds: 0.0,
            requested,
            modes,
            costs: None,
            recipe: None,
            work: 0,
            ruled_out: Vec::new(),
            ordering: None,
            symbolic: None,
            is_stale: false,
            is_frozen: false,
            fresh_pace: None,
            regret: 0.0,
        };
        choice.update(system)?;
        Ok(choice)
    }

    /// Takes account of the system's new matrix.
    pub(super) fn update(&mut self, system: &System<'_>) -> Result<()> {
        if matches!(self.method, Method::Own(_)) {
            return Ok(());
        }
        if !system.matrix().is_some_and(|a| a.same_pattern) {
            (self.recipe, self.ordering, self.symbolic, self.costs) = (None, None, None, None);
            (self.ruled_out, self.regret) = (Vec::new(), 0.0);
        }
        // Another library's iteration cannot ask for a rebuild later, so it gets one now.
        let was_frozen = std::mem::take(&mut self.is_frozen);
        match (self.recipe, system.matrix()) {
            (Some(recipe), Some(a)) if was_frozen && system.flaw.is_none() => self.build(system, a, recipe),
            (Some(_), _) => self.is_stale = true,
            _ => self.start(system)?,
        }
        Ok(())
    }

    fn start(&mut self, system: &System<'_>) -> Result<()> {
        let (is_auto, name) = (self.requested == Preconditioner::Auto, self.requested.name());
        self.fall_back(system);
        let recipe = match self.requested {
            Preconditioner::None => return Ok(()),
            Preconditioner::Jacobi => {
                require!(
                    system.inverse_diagonal.is_some(),
                    "the jacobi preconditioner needs a matrix or its diagonal"
                );
                return Ok(());
            }
            Preconditioner::Auto => None,
            Preconditioner::IncompleteCholesky => Some(Recipe::Incomplete),
            Preconditioner::Cholesky => {
                require!(
                    ranks::count() == 1,
                    "the cholesky preconditioner needs the whole matrix on one process"
                );
                Some(Recipe::Cholesky)
            }
            Preconditioner::Multigrid => Some(Recipe::Multigrid { careful: false }),
        };
        let Some(a) = system.matrix() else {
            require!(is_auto, "the {name} preconditioner needs a matrix, not an operator");
            self.reason = "there is no matrix to build a stronger one from";
            return Ok(());
        };
        if system.flaw.is_some() {
            return Ok(());
        }
        let (entries, profile) = (ranks::total(a.csr.view().entries()) as f64, a.profile);
        self.costs = Some(Costs { rows: system.total as f64, entries, profile });
        if let Some(recipe) = recipe {
            if recipe == Recipe::Cholesky && !self.cholesky_fits(a) {
                return Err(Error::OutOfMemory { bytes: self.ordering(a).bytes() });
            }
            self.build(system, a, recipe);
        } else if profile.balanced_share > 0.5
            && profile.diameter >= 20
            && self.strengthen(system, f64::INFINITY)
        {
            self.seconds = 0.0;
            self.reason = match self.recipe {
                Some(Recipe::Cholesky) => "the matrix is ill conditioned, and its factor is cheap",
                _ => "the matrix is ill conditioned, and multigrid should cost less than a factor",
            };
        } else {
            self.reason = "it has converged faster than a stronger one could be built";
        }
        Ok(())
    }

    /// Drops the method for the simplest one that is allowed.
    fn fall_back(&mut self, system: &System<'_>) {
        let diagonal = system.inverse_diagonal.clone().filter(|_| self.requested != Preconditioner::None);
        self.method = diagonal.map_or(Method::None(Identity), Method::Jacobi);
        (self.recipe, self.work, self.is_stale, self.fresh_pace) = (None, 0, false, None);
    }

    fn build(&mut self, system: &System<'_>, a: &Assembled<'_>, recipe: Recipe) {
        // This frees the old method first, and leaves a working one if memory runs out.
        self.fall_back(system);
        let (csr, diagonal) = (a.csr.view(), &a.survey().diagonal);
        self.method = match recipe {
            Recipe::Incomplete => Method::Incomplete(Box::new(IncompleteCholesky::new(csr, diagonal))),
            Recipe::Multigrid { careful } => {
                let finest = Finest {
                    a: csr,
                    fast: &a.fast,
                    survey: a.survey(),
                    profile: &a.profile,
                    modes: &self.modes,
                };
                Method::Multigrid(Box::new(Multigrid::new(finest, careful)))
            }
            Recipe::Cholesky => {
                let symbolic =
                    self.symbolic.take().unwrap_or_else(|| Arc::new(Symbolic::new(self.ordering(a))));
                self.symbolic = Some(symbolic.clone());
                let anchors = system.null_space.floating.anchors(diagonal);
                let grounding = Grounding { stiffness: diagonal, unknowns: &anchors, least_pivot: 1e-14 };
                Method::Cholesky(Box::new(Cholesky::new(csr, symbolic, &grounding)))
            }
        };
        (self.recipe, self.work, self.regret) = (Some(recipe), ranks::total(self.method.work()), 0.0);
    }

    fn ordering(&mut self, a: &Assembled<'_>) -> &Ordering {
        self.ordering.get_or_insert_with(|| Ordering::new(a.csr.view()))
    }

    fn cholesky_fits(&mut self, a: &Assembled<'_>) -> bool {
        let bytes = self.ordering(a).bytes();
        // Where the system does not say what is free, a few gigabytes are assumed.
        bytes < 32 << 20 || bytes <= available_bytes().unwrap_or(u32::MAX as usize)
    }

    /// The cheapest change that could help.
    fn alternative(&self) -> Option<(Recipe, Cost)> {
        let costs = self.costs.as_ref().filter(|_| !self.is_frozen)?;
        let cost = |recipe| match recipe {
            Recipe::Incomplete => {
                Cost { setup: costs.incomplete_cholesky(), solve: 100.0 * self.step_cost() }
            }
            Recipe::Multigrid { careful } => costs.multigrid(&self.modes, careful),
            Recipe::Cholesky => costs.cholesky(self.ordering.as_ref()),
        };
        if let Some(recipe) = self.recipe.filter(|_| self.is_stale) {
            let solve = self.fresh_pace.map_or(cost(recipe).solve, |pace| 8.0 * pace * self.step_cost());
            return Some((recipe, Cost { solve, ..cost(recipe) }));
        }
        let may_factorize = self.requested == Preconditioner::Auto && ranks::count() == 1;
        let (multigrid, cholesky) = match &self.method {
            Method::Jacobi(_) => (Some(Recipe::Multigrid { careful: false }), may_factorize),
            Method::Multigrid(m) => {
                (m.took_short_cut.then_some(Recipe::Multigrid { careful: true }), may_factorize)
            }
            _ => (None, false),
        };
        let allowed = multigrid.into_iter().chain(cholesky.then_some(Recipe::Cholesky));
        let options =
            allowed.filter(|recipe| !self.ruled_out.contains(recipe)).map(|recipe| (recipe, cost(recipe)));
        options.min_by(|a, b| self.price(a.1).total_cmp(&self.price(b.1)))
    }

    /// The cost of changing now and solving, less what it has cost not to change earlier.
    fn price(&self, cost: Cost) -> f64 {
        (cost.setup - self.regret).max(0.0) + cost.solve
    }

    fn step_cost(&self) -> f64 {
        self.costs.as_ref().map_or(1.0, |costs| costs.step(self.work))
    }

    pub(super) fn patience(&self) -> Option<Patience> {
        let is_steady = self.recipe.is_some() || self.costs.as_ref()?.profile.looks_well_conditioned();
        self.alternative().map(|(_, cost)| Patience { steps: self.price(cost) / self.step_cost(), is_steady })
    }

    /// Changes the method if that should cost less than `steps` more steps, and says whether it did.
    pub(super) fn strengthen(&mut self, system: &System<'_>, steps: f64) -> bool {
        let (clock, Some(a)) = (Instant::now(), system.matrix()) else { return false };
        let mut changed = false;
        while let Some((recipe, _)) =
            self.alternative().filter(|option| self.price(option.1) <= steps * self.step_cost())
        {
            let (is_refresh, old) = (self.is_stale, self.recipe);
            let attempt = runtime::run(0, || {
                let was_ordered = self.ordering.is_some();
                if recipe == Recipe::Cholesky && !is_refresh && !self.cholesky_fits(a) {
                    return Err(Error::OutOfMemory { bytes: self.ordering(a).bytes() });
                }
                // A new ordering replaces a guess by a count, so the choice is made again.
                let is_settled = recipe != Recipe::Cholesky || was_ordered;
                Ok(is_settled.then(|| self.build(system, a, recipe)).is_some())
            });
            changed |= self.recipe != old || self.is_stale != is_refresh;
            match attempt {
                Ok(false) => {}
                Ok(true) => {
                    if !is_refresh && self.requested == Preconditioner::Auto {
                        self.reason = if old.is_none() {
                            "Jacobi converged too slowly"
                        } else {
                            "a cheaper multigrid converged too slowly"
                        };
                    }
                    break;
                }
                // The other ranks are part of the way through the same set-up, so none can go on.
                Err(Error::OutOfMemory { bytes }) if ranks::count() > 1 => out_of_memory(bytes),
                Err(_) => {
                    self.ruled_out.push(recipe);
                    self.reason = "a stronger one would not fit in memory";
                }
            }
        }
        self.seconds += clock.elapsed().as_secs_f64();
        changed
    }

    /// Changes the method before a solve, if earlier solves have already paid for that.
    pub(super) fn review(&mut self, system: &System<'_>) {
        if let Some((_, cost)) = self.alternative().filter(|(_, cost)| self.regret >= cost.setup) {
            self.strengthen(system, 1.001 * cost.solve / self.step_cost());
        }
    }

    /// Notes that the method gained `digits` in `steps` steps.
    pub(super) fn record(&mut self, steps: usize, digits: f64) {
        if steps == 0 || !digits.is_finite() {
            return;
        }
        if !self.is_stale && digits > 1.0 {
            self.fresh_pace = Some(steps as f64 / digits);
        }
        if let Some((recipe, cost)) = self.alternative() {
            let share = if recipe == Recipe::Cholesky && !self.is_stale { 1.0 } else { digits / 8.0 };
            // The estimates are rough, so only a clear saving counts.
            let margin = if self.is_stale { 1.1 } else { 1.5 };
            let spent = steps as f64 * self.step_cost() + (steps - 1) as f64 * STEP_OVERHEAD;
            self.regret = (self.regret + spent - margin * share * cost.solve).max(0.0);
        }
    }

    /// Whether a solve might still replace the method.
    pub(super) fn is_on_trial(&self) -> bool {
        self.recipe.is_none() && self.alternative().is_some()
    }

    /// Keeps the method as it is, once up to date, until the next update.
    pub(super) fn freeze(&mut self, system: &System<'_>) {
        if self.is_stale {
            self.strengthen(system, f64::INFINITY);
        }
        self.is_frozen = true;
    }
}
