//! Jacobians by differences. Columns that share no row are probed together (Curtis, Powell and
//! Reid, 1974).

use super::Residuals;
use super::local::Bounds;
use crate::error::Result;
use crate::runtime::{Buffer, List};
use crate::sparse::{Csr, CsrRef, NONE};

/// Each is taken up when the one before has given all that it can.
#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Forward,
    Central,
    /// Central, with steps that a model in single precision can feel.
    Coarse,
}

pub(super) struct Differences {
    scheme: Scheme,
    /// The columns of each colour.
    groups: List<List<u32>>,
    /// For each column of a sparse Jacobian, its rows and their places among the values.
    columns: Option<Csr<'static, u32>>,
    /// The size that each parameter is taken to have when it is nearer zero than that.
    least: List<f64>,
    probe: Buffer<f64>,
    /// The residuals on each side.
    probed: [Buffer<f64>; 2],
}

impl Differences {
    pub(super) fn new(x: &[f64], count: usize, pattern: Option<CsrRef<'_>>) -> Self {
        let columns =
            pattern.map(|a| a.with_values(&Buffer::from_fn(a.entries(), |k| k as u32)).transposed());
        let groups = match (pattern, &columns) {
            (Some(rows), Some(columns)) => colour(rows, columns.view()),
            _ => (0..x.len() as u32).map(|j| List::filled(1, j)).collect(),
        };
        let least = x.iter().map(|&x| f64::from(x == 0.0)).collect();
        let (probe, probed) = (Buffer::scratch(x.len()), [(); 2].map(|()| Buffer::scratch(count)));
        Self { scheme: Scheme::Forward, groups, columns, least, probe, probed }
    }

    pub(super) fn probes(&self) -> usize {
        self.groups.len() * if self.scheme == Scheme::Forward { 1 } else { 2 }
    }

    pub(super) fn precision(&self) -> f64 {
        if self.scheme == Scheme::Coarse { f32::EPSILON.into() } else { f64::EPSILON }
    }

    fn relative_step(&self) -> f64 {
        // About twice the square root of the precision, or half its cube root.
        match self.scheme {
            Scheme::Forward => 1.0 / f64::from(1 << 25),
            Scheme::Central => 3.0e-6,
            Scheme::Coarse => 2.5e-3,
        }
    }

    pub(super) fn error(&self) -> f64 {
        self.precision() / self.relative_step()
    }

    pub(super) fn sharpen(&mut self, stuck: bool) -> bool {
        let next = match self.scheme {
            Scheme::Forward => Scheme::Central,
            _ if stuck => Scheme::Coarse,
            same => same,
        };
        std::mem::replace(&mut self.scheme, next) != next
    }

    /// A parameter near zero needs a step that the residuals can feel above their rounding error.
    pub(super) fn adapt(&mut self, x: &[f64], squares: &[f64], norm: f64) {
        let terms = norm + x.iter().zip(squares).map(|(x, s)| s * x * x).sum::<f64>().sqrt();
        for ((least, square), x) in self.least.iter_mut().zip(squares).zip(x) {
            *least = (1e-2 * terms / square.sqrt()).min(x.abs().max(*least).max(f64::from(*square == 0.0)));
        }
    }

    /// Two offsets within the bounds, of which a forward difference uses the first.
    fn offsets(&self, j: usize, x: f64, bounds: Option<Bounds<'_>>) -> [f64; 2] {
        let size = x.abs().max(self.least[j]);
        let h = self.relative_step() * if size > 1e-290 { size } else { 1.0 };
        let (down, up) = bounds.map_or((h, h), |bounds| (x - bounds.lower[j], bounds.upper[j] - x));
        if down.min(up) >= h {
            return [h, -h];
        }
        let h = h.min(0.5 * down.max(up)).copysign(up - down);
        [h, 2.0 * h]
    }

    /// Writes the Jacobian at `x`, where the residuals are `r`: a sparse one by rows, and a dense one by
    /// columns.
    pub(super) fn jacobian(
        &mut self,
        f: &mut dyn Residuals,
        (x, r): (&[f64], &[f64]),
        bounds: Option<Bounds<'_>>,
        values: &mut [f64],
    ) -> Result<()> {
        let sides = if self.scheme == Scheme::Forward { 1 } else { 2 };
        let (mut probe, mut probed) = (std::mem::take(&mut self.probe), std::mem::take(&mut self.probed));
        probe.copy_from_slice(x);
        let place = |j: usize, side: usize| {
            let offset = self.offsets(j, x[j], bounds)[side];
            bounds.map_or(x[j] + offset, |bounds| bounds.moved(j, x[j], offset))
        };
        for group in &self.groups {
            let group = || group.iter().map(|&j| j as usize);
            for (side, probed) in probed.iter_mut().enumerate().take(sides) {
                group().for_each(|j| probe[j] = place(j, side));
                f.evaluate(&probe, probed)?;
            }
            for j in group() {
                probe[j] = x[j];
                let [a, b] = [0, 1].map(|side| place(j, side) - x[j]);
                let [on_a, on_b] = [&probed[0][..r.len()], &probed[1][..r.len()]];
                let (per_a, per_b) = (if a == 0.0 { 0.0 } else { a.recip() }, b.recip());
                let first = |i: usize| (on_a[i] - r[i]) * per_a;
                // The slope of the parabola through three points, or one side's if the other fails.
                let central = |i: usize| {
                    let (first, second) = (first(i), (on_b[i] - r[i]) * per_b);
                    let both = (b * first - a * second) / (b - a);
                    [both, first].into_iter().find(|slope| slope.is_finite()).unwrap_or(second)
                };
                if sides == 1 || a == b || b == 0.0 {
                    self.write_column(j, r.len(), values, first);
                } else {
                    self.write_column(j, r.len(), values, central);
                }
            }
        }
        (self.probe, self.probed) = (probe, probed);
        Ok(())
    }

    fn write_column(&self, j: usize, rows: usize, values: &mut [f64], slope: impl Fn(usize) -> f64) {
        match &self.columns {
            Some(columns) => columns.view().row(j).for_each(|(i, k)| values[k as usize] = slope(i)),
            None => {
                values[j * rows..][..rows].iter_mut().zip(0..rows).for_each(|(value, i)| *value = slope(i))
            }
        }
    }
}

/// Gives each column the first colour that no column in any of its rows has.
fn colour(rows: CsrRef<'_>, columns: CsrRef<'_, u32>) -> List<List<u32>> {
    let (mut colours, mut groups) = (Buffer::filled(columns.rows(), NONE), List::<List<u32>>::new());
    let mut barred_for = List::new();
    for j in 0..columns.rows() as u32 {
        for &i in columns.columns_of(j as usize) {
            let earlier = rows.columns_of(i as usize).iter().take_while(|&&k| k < j);
            earlier.for_each(|&k| barred_for[colours[k as usize] as usize] = j);
        }
        let colour = barred_for.iter().position(|&barred| barred != j).unwrap_or_else(|| {
            barred_for.push(NONE);
            groups.push(List::new());
            groups.len() - 1
        });
        colours[j as usize] = colour as u32;
        groups[colour].push(j);
    }
    groups
}
