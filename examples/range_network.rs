//! Locates 100,000 tags from their distances to 16 beacons, each with an unknown range offset.
//!
//! `c_examples/range_network.c` solves the same problem, so the two show what the C interface costs.

use conjugo::least_squares::{Blocks, Cost, Jacobians, Parameters};
use conjugo::{Options, Result};

const BEACONS: usize = 16;
const TAGS: usize = 100_000;
const SEEN: usize = 5;

struct Range {
    beacon: [f64; 2],
    measured: f64,
}

impl Cost for Range {
    fn residuals(&self) -> usize {
        1
    }

    fn sizes(&self) -> &[usize] {
        &[1, 2]
    }

    fn evaluate(&self, x: &Parameters<'_>, r: &mut [f64], jacobians: &mut Jacobians<'_>) -> Result<()> {
        let [dx, dy] = [0, 1].map(|axis| x[1][axis] - self.beacon[axis]);
        let distance = (dx * dx + dy * dy).sqrt();
        r[0] = distance + x[0][0] - self.measured;
        if let Some(by_offset) = jacobians.get(0) {
            by_offset[0] = 1.0;
        }
        if let Some(by_position) = jacobians.get(1) {
            by_position.copy_from_slice(&[dx / distance, dy / distance]);
        }
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut blocks = Blocks::new();
    let offsets = (0..BEACONS).map(|_| blocks.add_parameters(&[0.0])).collect::<Result<Vec<_>>>()?;
    for tag in 0..TAGS {
        let (position, t) = (blocks.add_parameters(&[0.0; 2])?, tag as f64);
        for k in 0..SEEN {
            let b = (tag + 3 * k) % BEACONS;
            let beacon = [10.0 * (0.39 * b as f64).cos(), 10.0 * (0.39 * b as f64).sin()];
            let distance = (5.0 * (1.7 * t).sin() - beacon[0]).hypot(5.0 * (2.3 * t).cos() - beacon[1]);
            let measured = distance + 0.1 * b as f64 + 0.01 * (12.9 * (SEEN * tag + k) as f64).sin();
            blocks.add_residuals(Range { beacon, measured }, &[offsets[b], position])?;
        }
    }
    let fit = blocks.solve(&Options::default())?;
    println!("{fit}, in {:.3} s; beacon 10 is off by {:.4}", fit.seconds, blocks.values(offsets[10])?[0]);
    Ok(())
}
