//! The options whose values are names.

use super::value::Value;

/// Declares an enum whose variants are chosen by name.
macro_rules! choices {
    ($(#[doc = $doc:literal])+ $choice:ident {
        $($(#[doc = $about:literal])+ $variant:ident = $name:literal,)+
    }) => {
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $choice {
            $($(#[doc = $about])+ $variant,)+
        }

        impl $choice {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that [`Options::set`](super::Options::set) takes.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl Value for $choice {
            fn expected() -> String {
                format!("one of {}", [$($name),+].join(", "))
            }
            fn parse(text: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|choice| choice.name().eq_ignore_ascii_case(text))
            }
        }
    };
}

choices! {
    /// The built-in preconditioners.
    Preconditioner {
        /// Chosen from measurements of the matrix, and changed if convergence is slow.
        Auto = "auto",
        /// Plain conjugate gradients.
        None = "none",
        /// The inverse of the diagonal.
        Jacobi = "jacobi",
        /// Cholesky with no fill, shifted until its pivots are positive.
        IncompleteCholesky = "ic",
        /// Sparse Cholesky, with CG as iterative refinement.
        Cholesky = "cholesky",
        /// One cycle of algebraic multigrid.
        Multigrid = "multigrid",
    }
}

choices! {
    /// The methods of least squares.
    FitMethod {
        /// Levenberg-Marquardt.
        LevenbergMarquardt = "lm",
        /// Gauss-Newton, with the step shortened until the cost falls.
        GaussNewton = "gauss-newton",
    }
}

choices! {
    /// The methods of minimisation.
    Method {
        /// Limited-memory BFGS.
        Lbfgs = "lbfgs",
        /// BFGS, with a dense inverse Hessian.
        Bfgs = "bfgs",
        /// Nonlinear conjugate gradients.
        Cg = "cg",
        /// Newton's method, with a factor of the Hessian.
        Newton = "newton",
        /// Newton's method, with each step found roughly by conjugate gradients.
        NewtonCg = "newton-cg",
        /// Steepest descent, with a line search.
        Steepest = "steepest",
        /// Gradient descent, with a fixed or scheduled step.
        GradientDescent = "gradient-descent",
    }
}

choices! {
    /// The formulas of nonlinear conjugate gradients.
    CgFormula {
        /// Hestenes-Stiefel.
        HestenesStiefel = "hs",
        /// Fletcher-Reeves.
        FletcherReeves = "fr",
        /// Polak-Ribière-Polyak.
        PolakRibiere = "prp",
        /// Dai-Yuan.
        DaiYuan = "dy",
        /// Hager-Zhang.
        HagerZhang = "hz",
    }
}
