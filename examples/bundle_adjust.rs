//! Bundle adjustment of a file in the format of "Bundle Adjustment in the Large".
//!
//!     cargo run --release --example bundle_adjust -- problem.txt --output solved.txt

mod support;

use std::fmt::Write;
use std::time::Instant;

use conjugo::least_squares::{Blocks, Cost, Jacobians, Parameters};
use support::{Job, Outcome, Result, cross, number, twist};

/// Where a camera (rotation vector, translation, focal length, two distortions) saw a point.
struct Reprojection([f64; 2]);

/// sin θ / θ, (1 − cos θ) / θ² and (θ − sin θ) / θ³, from θ². Up to a half turn their series are
/// quicker than the functions, and lose nothing near zero.
#[inline(always)]
fn rodrigues(t: f64) -> [f64; 3] {
    const INVERSE_FACTORIALS: [f64; 28] = {
        let (mut table, mut k) = ([1.0; 28], 1);
        while k < 28 {
            table[k] = table[k - 1] / k as f64;
            k += 1;
        }
        table
    };
    if t > 10.0 {
        let (sin, cos) = t.sqrt().sin_cos();
        return [sin / t.sqrt(), (1.0 - cos) / t, (1.0 - sin / t.sqrt()) / t];
    }
    let (t2, mut sums) = (t * t, [0.0; 4]);
    for terms in INVERSE_FACTORIALS[2..26].as_chunks::<4>().0.iter().rev() {
        for l in 0..4 {
            sums[l] = sums[l] * t2 + terms[l];
        }
    }
    let [b, c] = [sums[0] - t * sums[2], sums[1] - t * sums[3]];
    [1.0 - t * c, b, c]
}

impl Cost for Reprojection {
    fn residuals(&self) -> usize {
        2
    }

    fn sizes(&self) -> &[usize] {
        &[9, 3]
    }

    #[inline(always)]
    fn evaluate(
        &self,
        x: &Parameters<'_>,
        r: &mut [f64],
        jacobians: &mut Jacobians<'_>,
    ) -> conjugo::Result<()> {
        let (camera, point) = (&x[0][..9], &x[1][..3]);
        let (w, f, k1, k2) = ([camera[0], camera[1], camera[2]], camera[6], camera[7], camera[8]);
        let [a, b, c] = rodrigues(w[0] * w[0] + w[1] * w[1] + w[2] * w[2]);
        let turned = twist(w, a, b, [point[0], point[1], point[2]]);
        let depth = -1.0 / (turned[2] + camera[5]);
        let p = [(turned[0] + camera[3]) * depth, (turned[1] + camera[4]) * depth];
        let r2 = p[0] * p[0] + p[1] * p[1];
        let d = 1.0 + r2 * (k1 + r2 * k2);
        r.copy_from_slice(&[f * d * p[0] - self.0[0], f * d * p[1] - self.0[1]]);
        if !jacobians.wanted() {
            return Ok(());
        }
        // The derivatives by the point in the camera's frame.
        let (plain, bent) = (f * d * depth, f * (2.0 * k1 + 4.0 * r2 * k2) * depth);
        let (mixed, radial) = (bent * p[0] * p[1], plain + bent * r2);
        let rows = [
            [plain + bent * p[0] * p[0], mixed, radial * p[0]],
            [mixed, plain + bent * p[1] * p[1], radial * p[1]],
        ];
        if let Some(by_camera) = jacobians.get(0) {
            for (i, u) in rows.into_iter().enumerate() {
                let (v, lens) = (twist(w, -b, c, cross(turned, u)), f * r2 * p[i]);
                by_camera[9 * i..][..9].copy_from_slice(&[
                    v[0],
                    v[1],
                    v[2],
                    u[0],
                    u[1],
                    u[2],
                    d * p[i],
                    lens,
                    lens * r2,
                ]);
            }
        }
        if let Some(by_point) = jacobians.get(1) {
            by_point.copy_from_slice([twist(w, -a, b, rows[0]), twist(w, -a, b, rows[1])].as_flattened());
        }
        Ok(())
    }
}

fn adjust(job: &Job) -> Result<Outcome> {
    let mut numbers = Vec::new();
    for (line, text) in (1..).zip(job.text.lines()) {
        for word in text.split_ascii_whitespace() {
            numbers.push(number(word).map_err(|cause| format!("line {line}: {cause}"))?);
        }
    }
    let is_index = |x: f64, end: f64| x >= 0.0 && x < end && x.fract() == 0.0;
    let (counts, rest) = numbers.split_first_chunk::<3>().ok_or("the file ends before its three counts")?;
    let needed = 9.0 * counts[0] + 3.0 * counts[1] + 4.0 * counts[2];
    if !counts.iter().all(|&count| is_index(count, f64::INFINITY)) || needed != rest.len() as f64 {
        return Err(
            format!("the counts {counts:?} do not match the {} numbers after them", rest.len()).into()
        );
    }
    let (observations, values) = rest.split_at(4 * counts[2] as usize);
    let (observations, (cameras, points)) =
        (observations.as_chunks::<4>().0, values.split_at(9 * counts[0] as usize));
    if let Some(k) =
        observations.iter().position(|o| !is_index(o[0], counts[0]) || !is_index(o[1], counts[1]))
    {
        return Err(format!("observation {} names a camera or point that does not exist", k + 1).into());
    }

    let (started, mut problem) = (Instant::now(), Blocks::new());
    let blocks = cameras.chunks(9).chain(points.chunks(3));
    let ids = blocks.map(|values| problem.add_parameters(values)).collect::<conjugo::Result<Vec<_>>>()?;
    let (cameras, points) = ids.split_at(counts[0] as usize);
    for &[camera, point, x, y] in observations {
        problem.add_residuals(Reprojection([x, y]), &[cameras[camera as usize], points[point as usize]])?;
    }
    let (fit, seconds) = job.solve(&mut problem, started)?;

    let mut solved = format!("{} {} {}\n", counts[0], counts[1], counts[2]);
    observations
        .iter()
        .try_for_each(|[camera, point, x, y]| writeln!(solved, "{camera} {point} {x:e} {y:e}"))?;
    for id in ids {
        problem.values(id)?.iter().try_for_each(|value| writeln!(solved, "{value:e}"))?;
    }
    Ok((fit, seconds, solved))
}

fn main() -> std::process::ExitCode {
    support::main("bundle_adjust", adjust)
}
