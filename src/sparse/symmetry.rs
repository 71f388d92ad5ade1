//! The check that a matrix is symmetric.

use std::cmp::Ordering;

use super::csr::{Csr, CsrRef};
use super::fast::FastMatrix;
use super::naming::Naming;
use crate::error::{Error, Result};
use crate::runtime::{Buffer, ranks};

/// Asymmetry below this, relative to the entries' scale, is taken for rounding. It lets through
/// matrices that were assembled in single precision; residuals always use the entries as given.
const TOLERANCE: f64 = 1e-6;

/// Refuses a matrix that is not symmetric, naming the first entry that shows it. `a` is the
/// caller's matrix times `scale`.
pub(crate) fn require_symmetric(
    a: CsrRef<'_>,
    sliced: &FastMatrix,
    diagonal: &[f64],
    naming: Naming,
    scale: f64,
) -> Result<()> {
    if passes_probe(sliced, diagonal, a.first_row()) {
        return Ok(());
    }
    let square = Csr::borrowing(a).squared_off();
    let a = square.view();
    let diagonal = &*a.extended(diagonal);
    let mirror = |i, j| a.get(j, i).unwrap_or(0.0);
    let differs = |i: usize, j: usize, value: f64| {
        // A penalty on one diagonal entry must not hide asymmetry, so the smaller sets the scale.
        let scale = diagonal[i].abs().min(diagonal[j].abs()).max(value.abs());
        (value - mirror(i, j)).abs() > TOLERANCE * scale
    };
    let Some((i, j, value)) = a.find(differs) else { return Ok(()) };
    let is_empty = |side| a.find(|i, j, v| a.global(i).cmp(&a.global(j)) == side && v != 0.0).is_none();
    let one_triangle = is_empty(Ordering::Less) || is_empty(Ordering::Greater);
    Err(Error::Invalid(format!(
        "the matrix is not symmetric: entry {} is {:?} but entry {} is {:?}{}",
        naming.entry(a, i, j),
        value / scale,
        naming.entry(a, j, i),
        mirror(i, j) / scale,
        if one_triangle { "; if only one triangle is stored, say so" } else { "" }
    )))
}

/// Whether uᵀAv = vᵀAu to rounding, for scrambled u and v. That takes one product, where looking up
/// each entry's mirror image takes ten times as long.
fn passes_probe(a: &FastMatrix, diagonal: &[f64], first_row: usize) -> bool {
    let uv = Buffer::from_fn(diagonal.len(), |i| {
        // Roughly 1/√aᵢᵢ, by halving the exponent, so that every row counts alike.
        let scale = f64::from_bits(0x5FE0_0000_0000_0000 - (diagonal[i].abs().to_bits() >> 1));
        scrambled(first_row + i).map(|value| if diagonal[i] == 0.0 { value } else { scale * value })
    });
    let uv = uv.as_flattened();
    let [difference, _] = a.product(
        uv,
        &mut vec![(); uv.len()],
        #[inline(always)]
        |range, images, _| {
            let pairs = uv[range].as_chunks().0.iter().zip(images.as_chunks().0);
            [pairs.map(|([u, v], [au, av])| u * av - v * au).sum(), 0.0]
        },
    );
    let [difference, rows] = ranks::sum([difference, diagonal.len() as f64]);
    difference.abs() <= 1e-13 * rows.sqrt()
}

/// Two numbers in [−1, 1] that look random but depend only on `index` (SplitMix64's finaliser).
pub(crate) fn scrambled(index: usize) -> [f64; 2] {
    let z = (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    let bits = z ^ (z >> 31);
    [bits as i32, (bits >> 32) as i32].map(|whole| f64::from(whole) / 2_147_483_648.0)
}
