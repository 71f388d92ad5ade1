//! A callback that goes wrong at each call in turn.

use conjugo::minimize::{Failure, Hessian, Objective, minimize, stop};
use conjugo::{Error, Method, Options, Result, Status};

use crate::functions::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Stop,
    Fail,
    NotANumber,
}

/// Which callbacks there are, besides the value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Gives {
    Nothing,
    Gradient,
    Preconditioner,
    Products,
    Matrix,
}

/// Rosenbrock's function, with a fault at one call of any callback.
struct Faulty {
    gives: Gives,
    fault: (Fault, usize),
    calls: usize,
    least: f64,
    hessian: Vec<f64>,
}

impl Faulty {
    /// One, or NaN to spoil this call's results with.
    fn call(&mut self) -> Result<f64> {
        self.calls += 1;
        match self.fault {
            (_, at) if at != self.calls => Ok(1.0),
            (Fault::Stop, _) => Err(stop()),
            (Fault::Fail, _) => Err(Error::Callback("no licence".into())),
            (Fault::NotANumber, _) => Ok(f64::NAN),
        }
    }
}

impl Objective for Faulty {
    fn evaluate(&mut self, x: &[f64], g: &mut [f64]) -> Result<f64> {
        assert!(x.iter().all(|x| x.is_finite()), "{:?} {:?}", self.gives, self.fault);
        let (spoil, mut own) = (self.call()?, [0.0; 2]);
        let value = spoil * rosenbrock(x, &mut own);
        if self.has_gradient() {
            g.copy_from_slice(&own.map(|g| spoil * g));
        }
        self.least = self.least.min(value);
        Ok(value)
    }

    fn has_gradient(&self) -> bool {
        self.gives != Gives::Nothing
    }

    fn hessian(&mut self, x: &[f64]) -> Result<Hessian<'_>> {
        let spoil = self.call()?;
        self.hessian = rosenbrock_hessian(x);
        self.hessian[0] *= spoil;
        Ok(match self.gives {
            Gives::Products => Hessian::Products,
            Gives::Matrix => Hessian::Dense(&self.hessian),
            _ => Hessian::Unknown,
        })
    }

    fn hessian_product(&mut self, x: &[f64], p: &[f64], product: &mut [f64]) -> Result<()> {
        let (spoil, h) = (self.call()?, rosenbrock_hessian(x));
        (0..2).for_each(|i| product[i] = spoil * (h[2 * i] * p[0] + h[2 * i + 1] * p[1]));
        Ok(())
    }

    fn has_preconditioner(&self) -> bool {
        self.gives == Gives::Preconditioner
    }

    fn precondition(&mut self, _: &[f64], r: &[f64], z: &mut [f64]) -> Result<()> {
        let spoil = self.call()?;
        z.copy_from_slice(&[spoil * r[0], 4.0 * r[1]]);
        Ok(())
    }
}

#[test]
fn a_fault_at_any_call_ends_cleanly_or_is_survived() {
    let compact = Options { memory: Some(3), ..Options::default() };
    let runs = [
        (Gives::Nothing, using(Method::Lbfgs)),
        (Gives::Gradient, using(Method::Bfgs)),
        (Gives::Gradient, compact),
        (Gives::Gradient, using(Method::Cg)),
        (Gives::Gradient, using(Method::NewtonCg)),
        (Gives::Preconditioner, using(Method::Lbfgs)),
        (Gives::Preconditioner, using(Method::Cg)),
        (Gives::Preconditioner, using(Method::NewtonCg)),
        (Gives::Products, using(Method::NewtonCg)),
        (Gives::Matrix, using(Method::Newton)),
    ];
    for (gives, options) in runs {
        for fault in [Fault::Stop, Fault::Fail, Fault::NotANumber] {
            for at in 1.. {
                let mut f =
                    Faulty { gives, fault: (fault, at), calls: 0, least: f64::INFINITY, hessian: vec![] };
                let mut x = [-1.2, 1.0];
                let outcome = minimize(&mut f, &mut x, &options).or_else(Failure::into_report);
                if f.calls < at {
                    break;
                }
                let (value, case) =
                    (rosenbrock(&x, &mut [0.0; 2]), (gives, options.method, fault, at, &outcome));
                let status = outcome.as_ref().map(|report| report.status).map_err(Error::to_string);
                let is_right = match (fault, status) {
                    (Fault::Stop, Ok(Status::Stopped)) => f.calls == at,
                    (Fault::Fail, Err(cause)) => f.calls == at && cause.contains("no licence"),
                    (Fault::NotANumber, Ok(Status::NotFiniteAtStart)) => at == 1,
                    (Fault::NotANumber, Ok(Status::NotFinite)) => gives == Gives::Matrix || value < 1e-12,
                    (Fault::NotANumber, Ok(Status::Converged)) => value < 1e-12,
                    _ => false,
                };
                // Probes for differences are not candidates, and may be a little lower.
                let is_probed = gives == Gives::Nothing || options.method == Some(Method::NewtonCg);
                assert!(is_right && value <= f.least + if is_probed { 0.01 } else { 0.0 }, "{case:?}");
            }
        }
    }
}
