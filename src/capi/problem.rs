//! What the caller knows about a linear system.

use super::callback::conjugo_operator;
use super::matrix::conjugo_matrix;
use super::pointer::input;
use crate::error::{Result, require};
use crate::runtime::reserve;
use crate::{MAX_DIMENSION, Problem};

/// The left-hand side of A x = b. Give either `matrix` or `matrix_free`; the rest is optional.
/// Several vectors go one after another in one array.
#[repr(C)]
pub struct conjugo_problem {
    /// A symmetric positive (semi)definite matrix, or a graph's weights.
    pub matrix: conjugo_matrix,
    /// If not zero, A is the Laplacian of the weights in `matrix`. Self-loops have no effect, an edge
    /// given one way counts both ways, and the larger weight counts where the two ways differ.
    pub laplacian: i32,
    /// A as an operator on `unknowns` unknowns.
    pub matrix_free: conjugo_operator,
    pub unknowns: usize,
    /// The operator's diagonal, which allows Jacobi and the row-scaled convergence test.
    pub diagonal: *const f64,
    /// The caller's own preconditioner, which applies an approximate inverse of A.
    pub preconditioner: conjugo_operator,
    /// How many unknowns are held at given values. Their equations are left out.
    pub fixed_count: usize,
    /// Counted from `matrix.base`.
    pub fixed_unknowns: *const i64,
    pub fixed_values: *const f64,
    /// How many vectors `null_space` has. A Laplacian's are found without help.
    pub null_count: usize,
    pub null_space: *const f64,
    /// How many vectors of low energy, such as rigid-body modes, `near_null_space` has.
    pub near_null_count: usize,
    pub near_null_space: *const f64,
    /// How many nodes of an elastic body `coordinates` places, node by node, in `dimension` (2 or 3).
    pub nodes: usize,
    pub dimension: usize,
    pub coordinates: *const f64,
}

impl conjugo_problem {
    pub(super) fn size(&self) -> usize {
        if self.matrix_free.apply.is_some() { self.unknowns } else { self.matrix.rows }
    }

    /// The fixed unknowns, counted from zero.
    pub(super) unsafe fn fixed(&self) -> Result<Vec<usize>> {
        let (n, base) = (self.size(), i64::from(self.matrix.base));
        let (given, mut places) =
            (input("fixed_unknowns", self.fixed_unknowns, self.fixed_count)?, Vec::new());
        reserve(&mut places, given.len())?;
        for &i in given {
            let place = usize::try_from(i.saturating_sub(base)).unwrap_or(usize::MAX);
            require!(place < n, "unknown {i} is fixed, but there are {n} unknowns, counted from {base}");
            places.push(place);
        }
        Ok(places)
    }

    pub(super) unsafe fn view<'d>(&self, fixed: &'d [usize]) -> Result<Problem<'d, 'static>> {
        let n = self.size();
        let mut problem = if self.matrix_free.apply.is_some() {
            require!(self.matrix.outer.is_null(), "give either a matrix or an operator, not both");
            require!(self.laplacian == 0, "a Laplacian needs its weights as a matrix, not an operator");
            require!(n <= MAX_DIMENSION, "a system may have at most {MAX_DIMENSION} unknowns, not {n}");
            Problem::operator(n, self.matrix_free)
        } else if self.laplacian == 0 {
            Problem::matrix(self.matrix.view()?)
        } else {
            Problem::laplacian(self.matrix.view()?)
        };
        if self.preconditioner.apply.is_some() {
            problem = problem.preconditioner(self.preconditioner);
        }
        if !self.diagonal.is_null() {
            problem = problem.diagonal(input("diagonal", self.diagonal, n)?);
        }
        if self.nodes > 0 || !self.coordinates.is_null() {
            let positions =
                input("coordinates", self.coordinates, self.nodes.saturating_mul(self.dimension))?;
            problem = problem.coordinates(self.dimension, positions);
        }
        let vectors = |name, start, count| input(name, start, n.saturating_mul(count));
        Ok(problem
            .fixed(fixed, input("fixed_values", self.fixed_values, fixed.len())?)
            .null_space(vectors("null_space", self.null_space, self.null_count)?)
            .near_null_space(vectors("near_null_space", self.near_null_space, self.near_null_count)?))
    }
}
