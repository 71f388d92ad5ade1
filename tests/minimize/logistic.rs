//! Logistic regression.

use conjugo::minimize::{Failure, Features, Logistic};
use conjugo::{Matrix, Method, Options};

use crate::functions::using;

const LABELS: [f64; 8] = [0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 1.0];

#[test]
fn badly_scaled_features_give_the_same_loss_or_no_success() {
    for &method in Method::ALL {
        for (scale, shift) in [(1.0, 0.0), (1e6, 0.0), (1.0, 1e6)] {
            let t: Vec<f64> = (1..=8).map(|t| scale * f64::from(t) + shift).collect();
            let (model, mut w) = (Logistic::new(Features::Dense(1, &t), &LABELS).l2(0.0), [0.0; 2]);
            let report = model.fit(&mut w, &using(method)).or_else(Failure::into_report).unwrap();
            let is_right = (report.value - 4.2247905).abs() < 1e-7 && (w[0] * scale - 0.5940844).abs() < 1e-4;
            let must_succeed =
                (scale, shift) == (1.0, 0.0) || matches!(method, Method::Newton | Method::NewtonCg);
            assert!(
                if report.converged() { is_right } else { !must_succeed },
                "{method:?} {scale} {shift}: {report}"
            );
        }
    }
}

#[test]
fn dense_and_sparse_features_agree_by_every_method() {
    let mut random = fastrand::Rng::with_seed(1);
    for (rows, columns) in [(3000, 7), (150, 400)] {
        let dense: Vec<f64> =
            (0..rows * columns).map(|_| if random.u8(..4) == 0 { random.f64() } else { 0.0 }).collect();
        let labels: Vec<f64> =
            dense.chunks(columns).map(|x| f64::from(x[0] + random.f64() > 0.7) * 3.0 + 2.0).collect();
        let stored = || (0..dense.len()).filter(|&k| dense[k] != 0.0);
        let (i, j): (Vec<_>, Vec<_>) = stored().map(|k| (k / columns, k % columns)).unzip();
        let values: Vec<f64> = stored().map(|k| dense[k]).collect();
        let sparse = Logistic::new(Matrix::triplets((rows, columns), &i, &j, &values), &labels);
        let mut w = vec![0.0; columns + 1];
        let least = Logistic::new(Features::Dense(columns, &dense), &labels)
            .fit(&mut w, &Options::default())
            .unwrap()
            .value;
        let margin = |(x, y): (&[f64], &f64)| {
            (y - 3.5) / 1.5 * (w[columns] + x.iter().zip(&w).map(|(x, w)| x * w).sum::<f64>())
        };
        let loss: f64 =
            dense.chunks(columns).zip(&labels).map(|sample| (-margin(sample)).exp().ln_1p()).sum();
        assert!((loss + w[..columns].iter().map(|w| w * w / 2.0).sum::<f64>() - least).abs() < 1e-10 * least);
        for &method in Method::ALL {
            let value = sparse.fit(&mut w, &using(method)).unwrap().value;
            assert!((value - least).abs() < 1e-7 * least, "{method:?}");
        }
        let batched = Options { batch_size: Some(50), passes: Some(500), ..Options::default() };
        assert!(sparse.fit(&mut w, &batched).or_else(Failure::into_report).unwrap().value < 1.1 * least);
    }
}

#[test]
fn bad_samples_are_named() {
    let refusal = |t: &[f64], y: &[f64]| {
        Logistic::new(Features::Dense(1, t), y)
            .fit(&mut [0.0; 2], &Options::default())
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&[1.0, f64::NAN], &[0.0, 1.0]).contains("feature 0 of sample 1 is NaN"));
    assert!(refusal(&[1.0; 3], &[0.0, 1.0, 2.0]).contains("two values"));
    assert!(refusal(&[1.0; 3], &[0.0, 1.0]).contains("2 labels"));
}

#[test]
fn a_large_fit_leaves_less_than_a_millionth_of_the_loss() {
    let mut random = fastrand::Rng::with_seed(2);
    for (rows, columns, noise) in [(9000, 8, 1.0), (2000, 40, 0.01), (120, 600, 0.3)] {
        let x: Vec<f64> = (0..rows * columns)
            .map(|k| random.f64() * [1.0, 4.0, 9.0, 16.0, 25.0][k % columns % 5])
            .collect();
        let y: Vec<f64> =
            x.chunks(columns).map(|x| f64::from(4.0 * x[0] + noise * random.f64() > x[1])).collect();
        let (model, mut w) = (Logistic::new(Features::Dense(columns, &x), &y), vec![0.0; columns + 1]);
        let tight = Options { ftol: Some(1e-14), ..Options::default() };
        let [usual, least] =
            [Options::default(), tight].map(|options| model.fit(&mut w, &options).unwrap().value);
        assert!(usual - least < 1e-6 * least, "{usual} against {least}");
    }
}
