//! The left-hand side as CG sees it: a matrix or a callback, with its diagonal and null space.

use super::assembled::Assembled;
use super::fixed::Fixed;
use super::null_space::NullSpace;
use super::problem::Callback;
use crate::error::{Result, require, require_finite};
use crate::operator::Operator;
use crate::precondition::Diagonal;
use crate::runtime::simd::normalizer;
use crate::runtime::{Buffer, ranks, threads};
use crate::space::{Host, split_vectors};
use crate::sparse::Floating;

pub(super) enum Map<'a> {
    Matrix(Box<Assembled<'a>>),
    Callback(Masked<'a>),
}

pub(super) struct System<'a> {
    /// Unknowns on this rank, and on all.
    pub n: usize,
    pub total: usize,
    pub map: Map<'a>,
    pub fixed: Fixed,
    pub inverse_diagonal: Option<Diagonal>,
    pub null_space: NullSpace,
    /// The caller's null vectors, of unit length.
    pub null_vectors: Vec<Buffer<f64>>,
    /// Why the matrix cannot be positive semidefinite, if its diagonal shows that.
    pub flaw: Option<String>,
}

impl<'a> System<'a> {
    pub(super) fn new(
        n: usize,
        mut map: Map<'a>,
        fixed: Fixed,
        diagonal: Option<&[f64]>,
        null_space: &[f64],
    ) -> Result<Self> {
        let null_vectors = unit_vectors("the null space", null_space, n, &fixed)?;
        let has_diagonal = (n > 0 || diagonal.is_some()).then_some(diagonal.is_some().into());
        let has_diagonal = ranks::require_same("whether a diagonal is given", has_diagonal)? == 1;
        let diagonal = has_diagonal.then(|| diagonal.unwrap_or_default());
        let (inverse_diagonal, flaw) = match (&mut map, diagonal) {
            (Map::Matrix(a), _) => {
                require_null(a, &null_vectors)?;
                (Some(Diagonal::inverse_of(&a.survey().diagonal)), a.flaw())
            }
            (Map::Callback(_), Some(diagonal)) => {
                require_finite("the diagonal", diagonal, n)?;
                let flaw = diagonal
                    .iter()
                    .position(|&d| d < 0.0)
                    .map(|i| format!("diagonal[{i}] is {}", diagonal[i]));
                (Some(Diagonal::inverse_of(diagonal)), ranks::first(flaw))
            }
            (Map::Callback(_), None) => (None, None),
        };
        let mut system = Self {
            n,
            total: ranks::total(n),
            map,
            fixed,
            inverse_diagonal,
            null_space: NullSpace::default(),
            null_vectors,
            flaw,
        };
        system.find_null_space();
        Ok(system)
    }

    /// Takes a new matrix of the same size, or fails and changes nothing.
    pub(super) fn replace(&mut self, a: Assembled<'static>) -> Result<()> {
        require_null(&a, &self.null_vectors)?;
        (self.inverse_diagonal, self.flaw) = (Some(Diagonal::inverse_of(&a.survey().diagonal)), a.flaw());
        self.map = Map::Matrix(Box::new(a));
        self.find_null_space();
        Ok(())
    }

    fn find_null_space(&mut self) {
        let floating = self.matrix().map(|a| Floating::new(a.csr.view(), &a.survey().excess));
        self.null_space = NullSpace::of_components(floating.unwrap_or_default());
        self.null_vectors.iter().for_each(|v| self.null_space.extend(Buffer::copy_of(v)));
    }

    pub(super) fn matrix(&self) -> Option<&Assembled<'a>> {
        match &self.map {
            Map::Matrix(a) => Some(a),
            Map::Callback(_) => None,
        }
    }

    /// Whether CG sees the matrix rounded to single precision.
    pub(super) fn is_rounded(&self) -> bool {
        self.matrix().is_some_and(|a| a.is_rounded)
    }

    pub(super) fn stop_rounding(&mut self) {
        if let Map::Matrix(a) = &mut self.map {
            a.stop_rounding();
        }
    }

    /// Frees what only set-up needs.
    pub(super) fn trim(&mut self) {
        if let Map::Matrix(a) = &mut self.map {
            a.survey.take();
        }
    }

    /// What the caller's matrix was multiplied by.
    pub(super) fn scale(&self) -> f64 {
        self.matrix().map_or(1.0, |a| a.scale)
    }

    /// y ← A x with the caller's own A, fixed unknowns and all.
    pub(super) fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        let a = match &mut self.map {
            Map::Callback(a) => return a.call(x, y),
            Map::Matrix(a) => &**a,
        };
        a.multiply::<1>(x, y);
        if a.coupling.is_none() && a.scale == 1.0 {
            return Ok(());
        }
        let x = &*a.csr.view().extended(x);
        threads::for_chunks(y, |rows, y| {
            for (i, y) in rows.zip(y) {
                let rest =
                    a.coupling.as_ref().map_or(0.0, |c| c.view().row(i).map(|(j, value)| value * x[j]).sum());
                *y = (*y + rest) / a.scale;
            }
        });
        Ok(())
    }
}

/// Splits `values` into vectors, which are zeroed at the fixed unknowns and scaled to unit length.
fn unit_vectors(name: &str, values: &[f64], n: usize, fixed: &Fixed) -> Result<Vec<Buffer<f64>>> {
    let vectors = split_vectors(name, values, n)?;
    let space = Host::<1>::new(n);
    let unit = |v: &[f64]| {
        let scale = normalizer(ranks::max(space.largest(v))[0]);
        let mut v = Buffer::map_of(v, |v| v * scale);
        fixed.clear::<1>(&mut v);
        let length = space.length(&v);
        (length > 0.0).then(|| Buffer::map_of(&v, |v| v / length))
    };
    Ok(vectors.filter_map(unit).collect())
}

/// A wrong null vector would make a solvable system look inconsistent, so it is refused.
fn require_null(a: &Assembled<'_>, vectors: &[Buffer<f64>]) -> Result<()> {
    for (k, v) in vectors.iter().enumerate() {
        let (space, mut image) = (Host::<1>::new(v.len()), Buffer::scratch(v.len()));
        a.multiply::<1>(v, &mut image);
        let size =
            ranks::sum(Diagonal::inverse_of(&a.survey().diagonal).scaled_squares(&space, &image))[0].sqrt();
        let k = k + a.naming.base;
        require!(size <= 1e-6, "null-space vector {k} is not null: ‖D⁻¹Av‖ is {size:.1e} times ‖v‖");
    }
    Ok(())
}

/// The caller's operator, with the fixed unknowns' entries of its result zeroed. It takes one
/// column at a time.
pub(super) struct Masked<'a> {
    pub callback: Callback<'a>,
    pub fixed: Buffer<usize>,
}

impl Masked<'_> {
    fn call(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        ranks::before_callback();
        self.callback.apply(x, y)
    }
}

impl<const K: usize> Operator<Host<K>, K> for Masked<'_> {
    fn apply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        assert_eq!(K, 1);
        self.call(x, y)?;
        self.fixed.iter().for_each(|&i| y[i] = 0.0);
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        self.callback.is_fixed()
    }
}

/// `apply` is exact. `apply_dot`, which CG calls, may use rounded values.
impl<const K: usize> Operator<Host<K>, K> for Map<'_> {
    fn apply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        match self {
            Self::Matrix(a) => {
                a.multiply::<K>(x, y);
                Ok(())
            }
            Self::Callback(a) => Operator::<Host<K>, K>::apply(a, x, y),
        }
    }

    fn apply_dot(&mut self, space: &Host<K>, x: &[f64], y: &mut [f64]) -> Result<[f64; K]> {
        match self {
            Self::Matrix(a) => Ok(a.fast.apply_dot(x, y)),
            Self::Callback(a) => a.apply_dot(space, x, y),
        }
    }
}
