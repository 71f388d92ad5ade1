//! Seeded random fits, with every method and form of Jacobian.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use conjugo::{Error, FitMethod, Options, Status};

use crate::assert_near;
use crate::family::{FORMS, Family, Form};

fn every_way() -> impl Iterator<Item = (Form, Options)> {
    let options = |&fit_method| Options { fit_method, ..Options::default() };
    FORMS.into_iter().flat_map(move |form| FitMethod::ALL.iter().map(move |method| (form, options(method))))
}

#[test]
fn order_units_and_form_do_not_change_the_answer() {
    for (seed, n) in (0..).zip([1, 3, 9, 17, 30, 40]) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let bounds = (seed % 2 == 1).then_some((-0.3, 0.5));
        let plain = Family { bounds, ..Family::random(&mut rng, 2 * n + 1, n) };
        let (right, fit) = plain.solve(Form::Dense, &Options::default());
        assert_eq!(fit.unwrap().status, Status::Converged);

        let (mut changed, mut place) = (plain.clone(), Vec::from_iter(0..n));
        rng.shuffle(&mut place);
        rng.shuffle(&mut changed.rows);
        changed.scales.fill_with(|| 10f64.powf(16.0 * rng.f64() - 8.0));
        for row in &mut changed.rows {
            row.entries.iter_mut().for_each(|entry| entry.0 = place[entry.0]);
            row.entries.sort_by_key(|entry| entry.0);
        }
        for (form, options) in every_way() {
            let (x, fit) = changed.solve(form, &options);
            assert_eq!(fit.unwrap().status, Status::Converged, "seed {seed}, {form:?}");
            assert_near(&Vec::from_iter(place.iter().map(|&j| x[j] * changed.scales[j])), &right, 1e-5);
        }
    }
}

struct Case {
    family: Family,
    /// The orders of magnitude over which the rows' weights range.
    weights: f64,
    name: String,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let n = 1 + (45.0 * rng.f64().powi(2)) as usize;
        let m = [n, 3 * n, rng.usize(1..=2 * n)][rng.usize(..3)];
        let mut family = Family::random(&mut rng, m, n);
        let (units, weights) = ([0.0, 6.0, 80.0][rng.usize(..3)], [0.0, 2.0, 4.0][rng.usize(..3)]);
        let (size, has_twins) = (10f64.powi([0, 0, -60, 60][rng.usize(..4)]), n > 1 && rng.u8(..3) == 0);
        family.scales.fill_with(|| 10f64.powf(units * (rng.f64() - 0.5)));
        for row in &mut family.rows {
            let weight = size * 10f64.powf(weights * rng.f64());
            row.entries.iter_mut().for_each(|entry| entry.1 *= weight);
            row.target *= weight;
            // Column 1 becomes a copy of column 0.
            if has_twins {
                let first = row.entries.iter().find(|entry| entry.0 < 2).map(|entry| entry.1);
                row.entries.retain(|entry| entry.0 >= 2);
                row.entries.splice(..0, first.into_iter().flat_map(|a| [(0, a), (1, a)]));
            }
        }
        Self { family, weights, name: format!("seed {seed} ({m} by {n}, {units}, {weights}, {has_twins})") }
    }
}

#[test]
fn nearly_dependent_rows_are_solved_or_admitted() {
    for Case { family, name, .. } in [11178, 11749, 20581, 59014].map(Case::new) {
        let first = family.cost(&family.start());
        for (form, options) in every_way() {
            let (x, fit) = family.solve(form, &Options { max_iterations: Some(2000), ..options });
            assert!(
                fit.unwrap().status != Status::Converged || family.cost(&x) <= 1e-16 * first,
                "{name}, {form:?}"
            );
        }
    }
}

/// `CONJUGO_SWEEP=10000 cargo test --release sweep` makes a long run of this.
#[test]
fn sweep_finds_no_false_claim_and_no_needless_failure() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, mut faults) = (number("CONJUGO_FIRST_SEED", 0), Vec::new());
    for seed in first..first + number("CONJUGO_SWEEP", 60) {
        let Case { family, weights, name } = Case::new(seed);
        let (least, first) = (family.least_cost(), family.cost(&family.start()));
        for (form, options) in every_way() {
            let (x, fit) = family.solve(form, &options);
            let (fit, cost) = (fit.unwrap(), family.cost(&x));
            let is_right = cost <= least * (1.0 + 1e-7) + 1e-16 * first;
            let is_sound = if fit.status == Status::Converged { is_right } else { weights > 0.0 };
            if !(is_sound && cost <= first * (1.0 + 1e-14) && (fit.cost - cost).abs() <= 1e-12 * first) {
                faults.push(format!(
                    "{name}, {form:?}, {:?}: {fit}, but the least is {least:e}",
                    options.fit_method
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn a_callback_may_fail_or_give_nan_at_any_call() {
    let family = Family::random(&mut fastrand::Rng::with_seed(1), 22, 17);
    let (least, first) = (family.least_cost(), family.cost(&family.start()));
    for (form, spoiled) in FORMS.into_iter().flat_map(|form| [(form, None), (form, Some(f64::NAN))]) {
        for bad_call in 0.. {
            let calls = Arc::new(AtomicUsize::new(0));
            let counter = calls.clone();
            let tamper = Arc::new(move |out: &mut [f64]| {
                if counter.fetch_add(1, Relaxed) == bad_call {
                    out[0] = spoiled.ok_or(Error::Callback("broken".into()))?;
                }
                Ok(())
            });
            let (x, outcome) = Family { tamper, ..family.clone() }.solve(form, &Options::default());
            if calls.load(Relaxed) <= bad_call {
                break;
            }
            let case = format!("{form:?}, {spoiled:?} at call {bad_call}: {outcome:?}");
            assert!(family.cost(&x) <= first, "{case}");
            match (spoiled, outcome.map(|fit| fit.status)) {
                (None, Err(Error::Callback(_))) => {}
                (Some(_), Ok(Status::NotFinite | Status::NotFiniteAtStart)) => {}
                (Some(_), Ok(Status::Converged)) => {
                    assert!(family.cost(&x) <= least * (1.0 + 1e-9), "{case}")
                }
                _ => panic!("{case}"),
            }
        }
    }
}
