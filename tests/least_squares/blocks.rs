use conjugo::least_squares::{Blocks, Cost, Jacobians, ParameterId, Parameters, Problem};
use conjugo::{Options, Result};
use num_dual::{Dual64, DualNum};

use crate::assert_near;

/// A made-up measurement of a 3-vector by a 6-vector, differentiated with dual numbers.
#[derive(Clone, Copy)]
struct Sighting(f64);

impl Sighting {
    fn errors<T: DualNum + Copy + std::ops::Mul<f64, Output = T> + std::ops::Sub<f64, Output = T>>(
        &self,
        x: &[T],
    ) -> [T; 2] {
        let row = |i: usize| {
            let weight = |k: usize| (self.0 * (1 + k + 9 * i) as f64).sin();
            (1..9).fold(x[0] * weight(0), |sum, k| sum + x[k] * weight(k)) + (x[i] * x[6 + i]).sin() * 0.1
        };
        [row(0) - self.0.cos(), row(1) - 1.0]
    }
}

impl Cost for Sighting {
    fn residuals(&self) -> usize {
        2
    }

    fn sizes(&self) -> &[usize] {
        &[6, 3]
    }

    fn evaluate(&self, x: &Parameters<'_>, r: &mut [f64], jacobians: &mut Jacobians<'_>) -> Result<()> {
        let x = [&x[0], &x[1]].concat();
        r.copy_from_slice(&self.errors(&x));
        for j in 0..9 {
            let (block, size, column) = if j < 6 { (0, 6, j) } else { (1, 3, j - 6) };
            let Some(jacobian) = jacobians.get(block) else { continue };
            let seeded: Vec<_> = (0..9).map(|k| Dual64::new(x[k], f64::from(k == j))).collect();
            [jacobian[column], jacobian[size + column]] = self.errors(&seeded).map(|error| error.eps);
        }
        Ok(())
    }
}

fn sightings(points: usize) -> impl Iterator<Item = (Sighting, usize, usize)> {
    (0..4 * points).map(|k| (Sighting(1.0 + (k * k % 101) as f64), k % 4, k / 4))
}

fn scene(points: usize) -> Blocks {
    let mut blocks = Blocks::new();
    for k in 0..4 + points {
        blocks.add_parameters(&[0.0; 6][..if k < 4 { 6 } else { 3 }]).unwrap();
    }
    for (cost, camera, point) in sightings(points) {
        blocks.add_residuals(cost, &[ParameterId(camera), ParameterId(4 + point)]).unwrap();
    }
    blocks
}

#[test]
fn elimination_agrees_with_the_dense_solver() {
    let residuals = |x: &[f64], r: &mut [f64]| {
        for ((cost, camera, point), r) in sightings(20).zip(r.chunks_mut(2)) {
            r.copy_from_slice(&cost.errors(&[&x[6 * camera..][..6], &x[24 + 3 * point..][..3]].concat()));
        }
    };
    let (mut x, options, mut blocks) = ([0.0; 84], Options::default(), scene(20));
    let dense = Problem::new(160, residuals).statistics(Some(&[24, 25, 26])).solve(&mut x, &options).unwrap();
    assert_near(&[blocks.solve(&options).unwrap().cost], &[dense.cost], 1e-8);
    assert_near(blocks.values(ParameterId(4)).unwrap(), &x[24..27], 1e-4);
    let statistics = blocks.statistics(&[ParameterId(4)], &options).unwrap();
    assert_near(&statistics.covariance(), &dense.statistics.unwrap().covariance(), 1e-4);
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let histories = [1, 2, 3]
        .map(|threads| scene(1000).solve(&Options { threads, ..Options::default() }).unwrap().history);
    assert!(histories.iter().all(|history| *history == histories[0]));
}

#[test]
fn blocks_come_and_go_between_solves() {
    let (mut blocks, options) = (scene(20), Options::default());
    let before = blocks.solve(&options).unwrap().cost;
    let lone = blocks.add_parameters(&[0.0; 3]).unwrap();
    let seen = blocks.add_residuals(Sighting(0.3), &[ParameterId(0), lone]).unwrap();
    blocks.solve(&options).unwrap();
    assert_eq!(blocks.statistics(&[lone], &options).unwrap().undetermined, [true; 3]);
    assert!(blocks.remove_parameters(lone).is_err());
    blocks.remove_residuals(seen).and_then(|()| blocks.remove_parameters(lone)).unwrap();
    blocks.set_fixed(ParameterId(1), true).unwrap();
    assert_near(&[blocks.solve(&options).unwrap().cost], &[before], 1e-8);
}
