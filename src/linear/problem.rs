//! What the caller knows about a linear system.

use crate::operator::Operator;
use crate::sparse::Matrix;

pub(super) type Callback<'a> = Box<dyn Operator + Send + 'a>;

pub(super) enum Given<'d, 'a> {
    Matrix(Matrix<'d>),
    Laplacian(Matrix<'d>),
    Operator(usize, Callback<'a>),
}

/// The left-hand side of A x = b, with whatever else is known about it.
///
/// Anything that converts into a [`Matrix`] also converts into a `Problem`. Data borrowed for `'d`
/// is read during set-up; operators live for `'a`, and are called on the caller's thread. Several
/// vectors are given one after another in a single slice.
///
/// ```
/// use conjugo::{Matrix, Options, Problem};
///
/// // A path of five vertices, held at 1 and 3 at its ends.
/// let edges = Matrix::triplets((5, 5), &[0, 1, 2, 3], &[1, 2, 3, 4], &[1.0; 4]);
/// let problem = Problem::laplacian(edges).fixed(&[0, 4], &[1.0, 3.0]);
/// let mut x = [0.0; 5];
/// conjugo::solve(problem, &[0.0; 5], &mut x, &Options::default())?;
/// assert!((x[2] - 2.0).abs() < 1e-7);
/// # Ok::<(), conjugo::Error>(())
/// ```
#[must_use]
pub struct Problem<'d, 'a> {
    pub(super) given: Given<'d, 'a>,
    pub(super) preconditioner: Option<Callback<'a>>,
    pub(super) diagonal: Option<&'d [f64]>,
    pub(super) fixed: (&'d [usize], &'d [f64]),
    pub(super) null_space: &'d [f64],
    pub(super) near_null_space: &'d [f64],
    pub(super) coordinates: Option<(usize, &'d [f64])>,
}

impl<'d, 'a> Problem<'d, 'a> {
    fn new(given: Given<'d, 'a>) -> Self {
        let (null_space, near_null_space, fixed) = Default::default();
        Self {
            given,
            preconditioner: None,
            diagonal: None,
            fixed,
            null_space,
            near_null_space,
            coordinates: None,
        }
    }

    /// A symmetric positive (semi)definite matrix.
    pub fn matrix(a: impl Into<Matrix<'d>>) -> Self {
        Self::new(Given::Matrix(a.into()))
    }

    /// The Laplacian of the graph with these edge weights.
    ///
    /// Self-loops have no effect, an edge given one way counts both ways, the larger weight counts
    /// where the two ways differ, and a negative weight is an error.
    pub fn laplacian(weights: impl Into<Matrix<'d>>) -> Self {
        Self::new(Given::Laplacian(weights.into()))
    }

    /// A symmetric positive (semi)definite operator on `n` unknowns, with no matrix.
    ///
    /// ```
    /// use conjugo::{Options, Problem};
    ///
    /// let stencil = |x: &[f64], y: &mut [f64]| {
    ///     for i in 0..x.len() {
    ///         let left = if i > 0 { x[i - 1] } else { 0.0 };
    ///         y[i] = 2.0 * x[i] - left - x.get(i + 1).unwrap_or(&0.0);
    ///     }
    /// };
    /// let mut x = [0.0; 100];
    /// conjugo::solve(Problem::operator(100, stencil), &[1.0; 100], &mut x, &Options::default())?;
    /// assert!((x[0] - 50.0).abs() < 1e-5);
    /// # Ok::<(), conjugo::Error>(())
    /// ```
    pub fn operator(n: usize, a: impl Operator + Send + 'a) -> Self {
        Self::new(Given::Operator(n, Box::new(a)))
    }

    /// The caller's own preconditioner, z ← M⁻¹r. It may vary from call to call.
    pub fn preconditioner(self, m: impl Operator + Send + 'a) -> Self {
        Self { preconditioner: Some(Box::new(m)), ..self }
    }

    /// An operator's diagonal, which allows Jacobi and the row-scaled convergence test.
    pub fn diagonal(self, diagonal: &'d [f64]) -> Self {
        Self { diagonal: Some(diagonal), ..self }
    }

    /// Holds these unknowns, counted from zero, at these values. Their equations are left out, of
    /// the residual too.
    pub fn fixed(self, unknowns: &'d [usize], values: &'d [f64]) -> Self {
        Self { fixed: (unknowns, values), ..self }
    }

    /// Vectors that A maps to zero. The answer is orthogonal to them. Vectors that are constant on
    /// a connected component of a matrix are found without help.
    pub fn null_space(self, vectors: &'d [f64]) -> Self {
        Self { null_space: vectors, ..self }
    }

    /// Vectors of low energy, such as rigid-body modes. Multigrid uses the first six.
    pub fn near_null_space(self, vectors: &'d [f64]) -> Self {
        Self { near_null_space: vectors, ..self }
    }

    /// The positions of an elastic body's nodes, node by node, in 2 or 3 dimensions; multigrid
    /// makes the rigid-body modes from them. Unknowns go node by node too: the displacements, then
    /// any rotations.
    pub fn coordinates(self, dimension: usize, positions: &'d [f64]) -> Self {
        Self { coordinates: Some((dimension, positions)), ..self }
    }
}

impl<'d, M: Into<Matrix<'d>>> From<M> for Problem<'d, '_> {
    fn from(a: M) -> Self {
        Self::matrix(a)
    }
}
