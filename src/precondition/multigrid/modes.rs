//! The vectors of low energy that coarse levels must be able to represent.

use super::Finest;
use crate::error::{Result, require, require_finite};
use crate::runtime::{Buffer, ranks};
use crate::space::split_vectors;
use crate::sparse::Profile;

/// The most that a hierarchy carries: the rigid motions of a solid.
const MOST_MODES: usize = 6;

/// What the caller said about the near null space.
#[derive(Default)]
pub(crate) struct Modes {
    pub(super) vectors: Vec<Buffer<f64>>,
    block_size: Option<usize>,
    has_zeros: bool,
}

impl Modes {
    /// `vectors` holds any number of vectors of `n` entries, one after another.
    pub(crate) fn new(n: usize, vectors: &[f64], block_size: Option<usize>) -> Result<Self> {
        let vectors: Vec<_> =
            split_vectors("near_null_space", vectors, n)?.take(MOST_MODES).map(Buffer::copy_of).collect();
        if let Some(size) = block_size {
            require!(n.is_multiple_of(size), "block_size is {size}, which does not divide the {n} unknowns");
        }
        let has_zeros = ranks::any(vectors.first().is_some_and(|first| first.contains(&0.0)));
        Ok(Self { vectors, block_size, has_zeros })
    }

    /// The rigid motions of nodes at `positions`. A node has a displacement along each axis, and may
    /// have rotations after those; with one unknown per node there is nothing to add.
    pub(crate) fn rigid(n: usize, coordinates: Option<(usize, &[f64])>) -> Result<Self> {
        let (dimension, positions) = coordinates.unzip();
        let (dimension, positions) =
            (ranks::require_same("the dimension", dimension)?, positions.unwrap_or_default());
        require!(matches!(dimension, 2 | 3), "coordinates must have 2 or 3 dimensions, not {dimension}");
        let (nodes, turns) = (positions.len() / dimension, if dimension == 2 { 2..3 } else { 0..3 });
        require_finite("coordinates", positions, nodes * dimension)?;
        let Some(size) = [1, dimension, dimension + turns.len()].into_iter().find(|size| size * nodes == n)
        else {
            let most = dimension + turns.len();
            return Err(crate::Error::Invalid(format!(
                "{nodes} nodes in {dimension} dimensions must have 1, {dimension} or {most} unknowns each, but there are {n}"
            )));
        };
        let size = ranks::require_same("the unknowns per node", (n > 0).then_some(size))?.max(1);
        let origin = ranks::gather(positions.get(..dimension).unwrap_or_default());
        let offset = |node: usize, axis: usize| positions[node * dimension + axis] - origin[axis];
        let shift = |axis| Buffer::from_fn(n, |i| f64::from(i % size == axis));
        let turn = |axis: usize| {
            let (u, v) = ((axis + 1) % 3, (axis + 2) % 3);
            Buffer::from_fn(n, |i| match i % size {
                k if k >= dimension => f64::from(k - dimension == axis - turns.start),
                k if k == u => -offset(i / size, v),
                k if k == v => offset(i / size, u),
                _ => 0.0,
            })
        };
        let vectors = if size == 1 {
            Vec::new()
        } else {
            (0..dimension).map(shift).chain(turns.clone().map(turn)).collect()
        };
        Ok(Self { vectors, block_size: Some(size), has_zeros: true })
    }

    pub(crate) fn are_given(&self) -> bool {
        !self.vectors.is_empty()
    }

    /// Unknowns per node, and modes. With none given, each unknown of a node has its constant.
    pub(crate) fn shape(&self, profile: &Profile) -> (usize, usize) {
        let size = self.block_size.unwrap_or(profile.block_size);
        match &*self.vectors {
            [] if size <= MOST_MODES => (size, size),
            [] => (1, 1),
            [_] if !self.has_zeros => (1, 1),
            vectors => (size, vectors.len().max(2)),
        }
    }
}

/// For a scalar problem, the mode when it is not the constant: the caller's, or one found by
/// relaxing on A v = 0 when negative row sums show that the unknowns have been rescaled.
pub(super) fn scalar_mode(Finest { fast, survey, profile, modes, .. }: Finest<'_>) -> Option<Buffer<f64>> {
    if let Some(given) = modes.vectors.first() {
        let scale = *ranks::gather(&given[..given.len().min(1)]).first()?;
        return ranks::any(given.iter().any(|&v| v != scale)).then(|| Buffer::map_of(given, |v| v / scale));
    }
    if profile.negative_share < 0.1 {
        return None;
    }
    let d = &survey.diagonal;
    let mut v = Buffer::map_of(d, |&d| if d > 0.0 { d.sqrt().recip() } else { 1.0 });
    if profile.positive_share > 0.35 {
        // Far from a diffusion problem, the mode need not be positive, and relaxing would mislead.
        return Some(v);
    }
    let mut next = Buffer::scratch(v.len());
    for _ in 0..30 {
        fast.product(
            &v,
            &mut next,
            #[inline(always)]
            |rows, av, next| {
                for (((next, av), v), d) in next.iter_mut().zip(av).zip(&v[rows.clone()]).zip(&d[rows]) {
                    // The bounds keep the mode positive, and replace the NaN of an empty row.
                    *next = (v - 0.8 * av / d).max(0.5 * v).max(0.01 / d.sqrt()).min(2.0 * v);
                }
                [0.0]
            },
        );
        std::mem::swap(&mut v, &mut next);
    }
    Some(v)
}
