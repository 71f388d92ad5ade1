//! Minimises a nonlinear finite element energy by Newton-CG with multigrid.
//!
//!     cargo run --release --example nonlinear_fem [SIDE] [DROP]
//!
//! The energy is that of a loaded membrane that stiffens as it stretches, ∫ |∇u|²/2 + |∇u|⁴/4 − 10 u,
//! on the unit square with u = 0 on the rim. Each cell of the grid is two linear triangles. The run
//! ends when the gradient has fallen to DROP of its start. `benches/fem_liblbfgs.c` is the same problem.

use std::error::Error;
use std::time::Instant;

use conjugo::minimize::{Hessian, Objective, minimize};
use conjugo::{Matrix, Method, Options};

const LOAD: f64 = 10.0;

struct Membrane {
    /// Free nodes along each edge.
    side: usize,
    row_start: Vec<u32>,
    column: Vec<u32>,
    value: Vec<f64>,
}

/// A node's neighbours as (down, across) offsets, in the order of their columns.
const STENCIL: [(isize, isize); 7] = [(-1, 0), (-1, 1), (0, -1), (0, 0), (0, 1), (1, -1), (1, 0)];

impl Membrane {
    fn new(side: usize) -> Self {
        let mut membrane = Self { side, row_start: vec![0], column: Vec::new(), value: Vec::new() };
        for (i, j) in (0..side as isize).flat_map(|i| (0..side as isize).map(move |j| (i, j))) {
            let neighbours = STENCIL.map(|(down, across)| membrane.node(i + down, j + across));
            membrane.column.extend(neighbours.into_iter().flatten().map(|k| k as u32));
            membrane.row_start.push(membrane.column.len() as u32);
        }
        membrane.value = vec![0.0; membrane.column.len()];
        membrane
    }

    /// The unknown at a node, or None on the rim.
    fn node(&self, i: isize, j: isize) -> Option<usize> {
        let (i, j) = (i.cast_unsigned(), j.cast_unsigned());
        (i < self.side && j < self.side).then(|| i * self.side + j)
    }

    /// The rises from the right angle at (i, j) to the triangle's two other corners, which lie
    /// `way` across and `way` down from it.
    fn rises(&self, u: &[f64], (i, j): (isize, isize), way: isize) -> (f64, f64) {
        let at = |i, j| self.node(i, j).map_or(0.0, |k| u[k]);
        (at(i, j + way) - at(i, j), at(i + way, j) - at(i, j))
    }

    /// 1 / h².
    fn cells(&self) -> f64 {
        (self.side + 1).pow(2) as f64
    }

    /// A triangle's second derivatives on its edges: across, down and along the diagonal.
    fn couplings(&self, u: &[f64], corner: (isize, isize), way: isize) -> [f64; 3] {
        let ((a, b), cells) = (self.rises(u, corner, way), self.cells());
        let stiffness = 0.5 + 0.5 * cells * (a * a + b * b);
        [-stiffness - cells * a * (a + b), -stiffness - cells * b * (a + b), cells * a * b]
    }
}

impl Objective for Membrane {
    fn evaluate(&mut self, u: &[f64], gradient: &mut [f64]) -> conjugo::Result<f64> {
        let (side, cells) = (self.side as isize, self.cells());
        gradient.fill(-LOAD / cells);
        let mut energy = -LOAD / cells * u.iter().sum::<f64>();
        for i in -1..side {
            let mut strip = 0.0;
            for j in -1..side {
                for (i, j, way) in [(i, j, 1), (i + 1, j + 1, -1)] {
                    let (a, b) = self.rises(u, (i, j), way);
                    let stretch = a * a + b * b;
                    let stiffness = 0.5 + 0.5 * cells * stretch;
                    strip += stretch * (0.25 + 0.125 * cells * stretch);
                    for (i, j, rise) in [(i, j, -a - b), (i, j + way, a), (i + way, j, b)] {
                        self.node(i, j).inspect(|&k| gradient[k] += stiffness * rise);
                    }
                }
            }
            energy += strip;
        }
        Ok(energy)
    }

    fn hessian(&mut self, u: &[f64]) -> conjugo::Result<Hessian<'_>> {
        let (side, mut next) = (self.side as isize, 0);
        for (i, j) in (0..side).flat_map(|i| (0..side).map(move |j| (i, j))) {
            // The six triangles at the node: with the right angle here, beside it, and above or below.
            let [[here, beside, below], [here_up, beside_up, above]] = [1, -1].map(|way| {
                [((i, j), way), ((i, j + way), -way), ((i + way, j), -way)]
                    .map(|(at, way)| self.couplings(u, at, way))
            });
            let mut row = [
                here_up[1] + above[1],
                above[2] + beside[2],
                here_up[0] + beside_up[0],
                0.0,
                here[0] + beside[0],
                below[2] + beside_up[2],
                here[1] + below[1],
            ];
            row[3] = -row.iter().sum::<f64>();
            for ((down, across), entry) in STENCIL.into_iter().zip(row) {
                if self.node(i + down, j + across).is_some() {
                    self.value[next] = entry;
                    next += 1;
                }
            }
        }
        Ok(Hessian::Sparse(Matrix::csr((u.len(), u.len()), &self.row_start, &self.column, &self.value)))
    }

    fn is_convex(&self) -> bool {
        true
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let side: usize = arguments.next().map_or(Ok(1000), |text| text.parse())?;
    let drop: f64 = arguments.next().map_or(Ok(1e-3), |text| text.parse())?;

    let clock = Instant::now();
    let (mut membrane, mut u) = (Membrane::new(side), vec![0.0; side * side]);
    let gtol = Some(drop * LOAD / membrane.cells());
    let report = minimize(
        &mut membrane,
        &mut u,
        &Options { method: Some(Method::NewtonCg), gtol, ..Options::default() },
    )?;
    println!("{} unknowns: {report}, {:.3} s", u.len(), clock.elapsed().as_secs_f64());
    Ok(())
}
