//! The memory traffic of each kernel, beside a triad loop: `cargo bench --bench kernels`.
//!
//! Bytes are those that a kernel must read and write, so a rate near the triad's is the limit.

use std::hint::black_box;

use conjugo::{Host, Matrix, Options, Preconditioner, Result, Solver, Space};
use criterion::{Criterion, Throughput};

/// Large enough that no vector fits in cache.
const SIDE: usize = 200;
const N: usize = SIDE * SIDE * SIDE;

/// A grid's Laplacian. With `ragged`, some edges are missing, so that rows differ in length.
fn grid(ragged: bool, fixed: &[usize]) -> Result<Solver<'static>> {
    let mut rng = fastrand::Rng::with_seed(0);
    let edges = (0..N).flat_map(|i| [1, SIDE, SIDE * SIDE].map(|step| (i, i + step)));
    let (from, to): (Vec<usize>, Vec<usize>) =
        edges.filter(|edge| edge.1 < N && !(ragged && rng.u8(..4) == 0)).unzip();
    let weights: Vec<f64> = from.iter().map(|_| 1.0 + rng.f64()).collect();
    let graph = conjugo::Problem::laplacian(Matrix::triplets((N, N), &from, &to, &weights))
        .fixed(fixed, &[0.0][..fixed.len()]);
    Solver::new(graph, &Options { preconditioner: Preconditioner::Jacobi, ..Options::default() })
}

/// y ← u + 3 v, on plain threads.
fn triad(u: &[f64], v: &[f64], y: &mut [f64]) {
    let len = N.div_ceil(std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        for ((u, v), y) in u.chunks(len).zip(v.chunks(len)).zip(y.chunks_mut(len)) {
            scope.spawn(move || y.iter_mut().zip(u).zip(v).for_each(|((y, u), v)| *y = u + 3.0 * v));
        }
    });
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut measure = |name: &str, bytes: usize, kernel: &mut dyn FnMut()| {
        let mut group = criterion.benchmark_group("kernels");
        group.throughput(Throughput::BytesDecimal(bytes as u64));
        group.bench_function(name, |bencher| bencher.iter(&mut *kernel));
    };
    Host::with_threads(0, || {
        let (space, vector) = (Host::<1>::new(N), 8 * N);
        let [p, q, mut x, mut r] = std::array::from_fn(|_| space.zeros());
        measure("triad", 3 * vector, &mut || triad(&p, &q, &mut x));
        measure("dot", 2 * vector, &mut || _ = black_box(space.dot(&p, &q)));
        measure("axpby", 3 * vector, &mut || space.axpby([1.0], &p, [0.5], &mut x));
        measure("advance", 6 * vector, &mut || {
            _ = black_box(space.advance([0.5], (&p, &mut x), (&q, &mut r)))
        });
        for (name, ragged) in [("product, regular rows", false), ("product, ragged rows", true)] {
            let mut a = grid(ragged, &[])?;
            measure(name, a.describe().product_bytes + 2 * vector, &mut || a.multiply(&p, &mut x).unwrap());
        }
        // With a vertex held, there is no null space to project out.
        let mut a = grid(false, &[0])?;
        measure("jacobi", 3 * vector, &mut || a.precondition(&p, &mut x).unwrap());
        Ok(())
    })
}
