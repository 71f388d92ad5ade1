//! Counts the messages of a weakly scaled 3-D Poisson solve, with a cube of the grid on each rank. Ranks
//! are threads, so any number fit on one machine: `cargo bench --bench ranks -- SIDE RANKS_PER_AXIS...`.

use std::sync::atomic::Ordering::Relaxed;

use conjugo::{Matrix, Options, Preconditioner, Solver};

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/distributed/world.rs"]
mod world;

/// A rank's rows, as triplets. The unknowns are numbered cube by cube.
fn band(side: usize, cubes: usize, rank: usize) -> (Vec<usize>, Vec<usize>, Vec<f64>) {
    let digits = |i: usize, base: usize| [i % base, i / base % base, i / base / base];
    let number = |point: [usize; 3]| {
        let cube = point.iter().rev().fold(0, |cube, x| cube * cubes + x / side);
        point.iter().rev().fold(cube, |i, x| i * side + x % side)
    };
    let (mut row, mut column, mut value) = (Vec::new(), Vec::new(), Vec::new());
    for i in 0..side.pow(3) {
        let point = std::array::from_fn(|axis| digits(rank, cubes)[axis] * side + digits(i, side)[axis]);
        for (axis, step) in [(0, 0), (0, -1), (0, 1), (1, -1), (1, 1), (2, -1), (2, 1)] {
            let mut other: [usize; 3] = point;
            other[axis] = other[axis].wrapping_add_signed(step);
            if other[axis] < side * cubes {
                row.push(i);
                column.push(number(other));
                value.push(if step == 0 { 6.0 } else { -1.0 });
            }
        }
    }
    (row, column, value)
}

fn main() {
    let given: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let (&side, counts) = given.split_first().unwrap_or((&32, &[1, 2, 3]));
    println!("The most that any rank sends, with {side}³ unknowns each.");
    println!("ranks  iterations  set-up: messages      kB  iteration: messages      kB");
    for &cubes in counts {
        let (ranks, rows) = (cubes.pow(3), side.pow(3));
        let figures = world::on_ranks(ranks, |rank, options| {
            let sent = || [&rank.messages, &rank.bytes].map(|counter| counter.swap(0, Relaxed));
            let (row, column, value) = band(side, cubes, rank.rank);
            let options = Options { preconditioner: Preconditioner::Multigrid, ..options };
            let a = Matrix::triplets((rows, rows * ranks), &row, &column, &value);
            let mut solver = Solver::new(a, &options).expect("the matrix is valid");
            let (set_up, mut random) = (sent(), fastrand::Rng::with_seed(rank.rank as u64));
            let b: Vec<f64> = (0..rows).map(|_| random.f64() - 0.5).collect();
            let steps = solver.solve(&b, &mut vec![0.0; rows]).expect("the solve converges").iterations;
            let solve = sent();
            [steps, set_up[0], set_up[1] / 1000, solve[0] / steps, solve[1] / steps / 1000]
        });
        let [steps, a, b, c, d] =
            std::array::from_fn(|k| figures.iter().map(|rank| rank[k]).max().unwrap_or(0));
        println!("{ranks:5} {steps:11} {a:17} {b:7} {c:20} {d:7}");
    }
}
