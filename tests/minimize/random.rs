//! Seeded random problems with known answers, for every method.

use conjugo::minimize::{Hessian, Objective, Problem, Report};
use conjugo::{Method, Options, Result, Status};
use fastrand::Rng;

use crate::functions::*;

/// `scale` (offset + eᵀAe / 2 + tiltᵀe + quartic Σ e⁴), where e = x / units − centre.
#[derive(Clone, Default)]
struct Bowl {
    a: Vec<f64>,
    tilt: Vec<f64>,
    quartic: f64,
    offset: f64,
    centre: Vec<f64>,
    units: Vec<f64>,
    scale: f64,
    /// In the units of e.
    start: Vec<f64>,
    hessian: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Definite,
    Singular,
    /// Singular, and falling along its null space.
    Gutter,
    Indefinite,
}

impl Bowl {
    /// The eigenvalues of A spread over `orders` of magnitude.
    fn new(rng: &mut Rng, n: usize, shape: Shape, orders: f64) -> Self {
        let mut noise = || (0..n).map(|_| 2.0 * rng.f64() - 1.0).collect::<Vec<_>>();
        let (centre, start, mirror, spread) = (noise(), noise(), noise(), noise());
        let mut eigenvalues: Vec<_> = spread.iter().map(|u| 10f64.powf(-orders * u.abs())).collect();
        eigenvalues[0] = [1.0, 0.0, 0.0, -0.1][shape as usize];
        let squares: f64 = mirror.iter().map(|w| w * w).sum();
        let q = |i: usize, k: usize| f64::from(i == k) - 2.0 * mirror[i] * mirror[k] / squares;
        let entry = |i, j| (0..n).map(|k| q(i, k) * q(j, k) * eigenvalues[k]).sum();
        Self {
            a: (0..n * n).map(|k| entry(k / n, k % n)).collect(),
            tilt: (0..n).map(|i| if shape == Shape::Gutter { q(i, 0) } else { 0.0 }).collect(),
            centre,
            units: vec![1.0; n],
            scale: 1.0,
            start,
            ..Self::default()
        }
    }

    /// The same problem with its unknowns in another order.
    fn permuted(&self, order: &[usize]) -> Self {
        let (n, pick) = (order.len(), |v: &[f64]| order.iter().map(|&i| v[i]).collect());
        Self {
            a: (0..n * n).map(|k| self.a[order[k / n] * n + order[k % n]]).collect(),
            tilt: pick(&self.tilt),
            centre: pick(&self.centre),
            units: pick(&self.units),
            start: pick(&self.start),
            ..self.clone()
        }
    }

    fn to_x(&self, e: &[f64]) -> Vec<f64> {
        (0..e.len()).map(|i| (e[i] + self.centre[i]) * self.units[i]).collect()
    }

    fn to_e(&self, x: &[f64]) -> Vec<f64> {
        (0..x.len()).map(|i| x[i] / self.units[i] - self.centre[i]).collect()
    }

    /// The value above the offset, and its gradient, with no units.
    fn height(&self, e: &[f64], g: &mut [f64]) -> f64 {
        let term = |(i, row): (usize, &[f64])| {
            let (ae, cube) = (row.iter().zip(e).map(|(a, e)| a * e).sum::<f64>(), e[i] * e[i] * e[i]);
            g[i] = ae + self.tilt[i] + 4.0 * self.quartic * cube;
            e[i] * (0.5 * ae + self.tilt[i] + self.quartic * cube)
        };
        self.a.chunks(e.len()).enumerate().map(term).sum()
    }

    /// Minimises with every entry of e at least `floor`, and returns e.
    fn solve(&self, floor: f64, options: &Options) -> (Vec<f64>, Report) {
        let (lower, start) = (self.to_x(&vec![floor; self.start.len()]), self.to_x(&self.start));
        let (x, report) = run(Problem::new(&mut self.clone()).bounds(&lower, &[]), &start, options);
        assert!(x.iter().zip(&lower).all(|(x, lower)| x.is_finite() && x >= lower));
        (self.to_e(&x), report)
    }

    /// The most that f falls when any one unknown moves alone.
    fn left_to_gain(&self, e: &[f64], floor: f64) -> f64 {
        let (n, mut g) = (e.len(), vec![0.0; e.len()]);
        self.height(e, &mut g);
        let gain = |i: usize| {
            let curvature = self.a[i * n + i].abs() + 12.0 * self.quartic * e[i] * e[i];
            -0.5 * g[i] * (-g[i] / curvature).max(floor - e[i])
        };
        (0..n).filter(|&i| g[i] != 0.0).map(gain).fold(0.0, f64::max)
    }
}

impl Objective for Bowl {
    fn evaluate(&mut self, x: &[f64], g: &mut [f64]) -> Result<f64> {
        assert!(x.iter().all(|x| x.is_finite()));
        let height = self.height(&self.to_e(x), g);
        g.iter_mut().zip(&self.units).for_each(|(g, unit)| *g *= self.scale / unit);
        Ok(self.scale * (self.offset + height))
    }

    fn hessian(&mut self, x: &[f64]) -> Result<Hessian<'_>> {
        let (n, e) = (x.len(), self.to_e(x));
        let entry = |i: usize, j: usize| {
            let own = if i == j { 12.0 * self.quartic * e[i] * e[i] } else { 0.0 };
            self.scale * (self.a[i * n + j] + own) / (self.units[i] * self.units[j])
        };
        self.hessian = (0..n * n).map(|k| entry(k / n, k % n)).collect();
        Ok(Hessian::Dense(&self.hessian))
    }
}

fn every_method() -> Vec<Options> {
    searches().into_iter().chain([Method::Newton, Method::GradientDescent].map(using)).collect()
}

#[test]
fn the_order_and_units_of_the_unknowns_and_the_scale_of_f_do_not_change_the_answer() {
    let mut rng = Rng::with_seed(1);
    for n in [1, 2, 5, 12, 33] {
        let plain = Bowl { quartic: 0.1, offset: 1.0, ..Bowl::new(&mut rng, n, Shape::Gutter, 1.0) };
        let mut order: Vec<usize> = (0..n).collect();
        rng.shuffle(&mut order);
        let mixed: Vec<f64> = (0..n).map(|_| 3f64.powf(rng.f64())).collect();
        for floor in [f64::NEG_INFINITY, -0.2] {
            let (answer, _) = plain.solve(floor, &using(Method::Newton));
            assert!(plain.left_to_gain(&answer, floor) < 1e-15);
            let reordered: Vec<f64> = order.iter().map(|&i| answer[i]).collect();
            for options in every_method() {
                assert_reaches(plain.permuted(&order).solve(floor, &options), &reordered, 1e-4, &options);
                for (scale, unit) in [(1.0, 1.0), (1e200, 1.0), (1e-200, 1.0), (1e-9, 1e20), (7.0, 1e-20)] {
                    let units = mixed.iter().map(|mixed| mixed * unit).collect();
                    let outcome = Bowl { scale, units, ..plain.clone() }.solve(floor, &options);
                    assert_reaches(outcome, &answer, 1e-4, &options);
                }
            }
        }
    }
}

/// `CONJUGO_SWEEP=100000 cargo test --release sweep` makes a long run of this.
#[test]
fn sweep_finds_no_false_claim_and_no_needless_failure() {
    let cases = std::env::var("CONJUGO_SWEEP").map_or(400, |cases| cases.parse().unwrap());
    // Rare cases in which a flat direction hides a decrease from idle steps.
    let rare = [6888, 13242, 47663, 59295, 66390, 82833];
    let faults: Vec<_> = (0..cases).chain(rare).filter_map(fault).collect();
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

fn fault(seed: u64) -> Option<String> {
    let mut rng = Rng::with_seed(seed);
    let n = 1 + (40.0 * rng.f64().powi(3)) as usize;
    let shape = [Shape::Definite, Shape::Singular, Shape::Gutter, Shape::Indefinite][rng.usize(..4)];
    let (orders, unit_orders) = ([1.0, 4.0, 10.0][rng.usize(..3)], [0.0, 0.0, 2.0, 8.0][rng.usize(..4)]);
    let bowl = Bowl {
        quartic: f64::from(rng.bool()),
        offset: [0.0, 1.0, -100.0][rng.usize(..3)],
        scale: 10f64.powi(rng.i32(-200..=200)),
        units: (0..n).map(|_| 10f64.powf(unit_orders * (rng.f64() - 0.5))).collect(),
        ..Bowl::new(&mut rng, n, shape, orders)
    };
    let floor = if rng.u8(..4) == 0 { -0.2 } else { f64::NEG_INFINITY };
    let options = Options { max_evaluations: Some(3000), ..rng.choice(every_method()).unwrap() };
    let (e, report) = bowl.solve(floor, &options);

    let start: Vec<f64> = bowl.start.iter().map(|e| e.max(floor)).collect();
    let [first, last] = [&start, &e].map(|e| bowl.height(e, &mut vec![0.0; n]));
    let least_is_zero = matches!(shape, Shape::Definite | Shape::Singular);
    let is_unbounded = !least_is_zero && bowl.quartic == 0.0 && floor.is_infinite();
    let slack = 1e-6 * (first - last) + 1e-12 * (bowl.offset.abs() + last.abs()) + 1e-28;
    let is_minimum =
        !is_unbounded && bowl.left_to_gain(&e, floor) <= slack && (!least_is_zero || last <= slack);
    let is_easy = shape == Shape::Definite && orders == 1.0 && unit_orders == 0.0;
    let is_right = match report.status {
        Status::Converged => is_minimum,
        // A singular A, once rounded, may truly be indefinite.
        Status::Unbounded => shape != Shape::Definite && bowl.quartic == 0.0 && last < -1e20,
        Status::WrongDerivative => false,
        _ => !is_easy,
    };
    let Options { method, memory, .. } = options;
    (!is_right || last > first + slack).then(|| {
        let (quartic, offset, left) = (bowl.quartic, bowl.offset, bowl.left_to_gain(&e, floor));
        let problem = format!("n {n}, {shape:?}, orders {orders} {unit_orders}, {quartic} {offset} {floor}");
        format!("seed {seed}, {method:?} {memory:?}, {problem}: {first:.1e} to {last:.1e}, left {left:.1e}, {report}")
    })
}
