// conjugo::ConjugateGradient, which stands in for Eigen::ConjugateGradient.
#ifndef CONJUGO_EIGEN_CG_HPP
#define CONJUGO_EIGEN_CG_HPP

#include <Eigen/IterativeLinearSolvers>
#include <Eigen/SparseCore>
#include <algorithm>
#include <optional>

#include "linear.hpp"

namespace conjugo {

/// Only the triangles named by UpLo are read, as in Eigen. The third parameter is ignored, since conjugo
/// chooses the preconditioner. Bad input, such as NaN, throws conjugo::Error.
template <class Matrix, int UpLo = Eigen::Lower, class IgnoredPreconditioner = void>
class ConjugateGradient : public Eigen::SparseSolverBase<ConjugateGradient<Matrix, UpLo, IgnoredPreconditioner>> {
public:
    using MatrixType = Matrix;
    using Scalar = typename Matrix::Scalar;
    using RealScalar = Scalar;
    using StorageIndex = typename Matrix::StorageIndex;
    enum { ColsAtCompileTime = Eigen::Dynamic, MaxColsAtCompileTime = Eigen::Dynamic };
    static_assert(std::is_same_v<Scalar, double>, "conjugo solves in double precision");

    ConjugateGradient() = default;
    explicit ConjugateGradient(const Matrix &a) { compute(a); }

    ConjugateGradient &compute(const Matrix &a) { return analyzePattern(a).factorize(a); }
    ConjugateGradient &analyzePattern(const Matrix &) {
        solver_.reset();
        this->m_isInitialized = false;
        return *this;
    }
    /// A second call reuses what it can of the first one's work.
    ConjugateGradient &factorize(const Matrix &a) {
        if constexpr (UpLo == (Eigen::Lower | Eigen::Upper)) {
            return a.isCompressed() ? take(a, CONJUGO_FULL) : take(compressed(a), CONJUGO_FULL);
        } else {
            return take(compressed(a.template triangularView<UpLo>()), UpLo == Eigen::Lower ? CONJUGO_LOWER : CONJUGO_UPPER);
        }
    }

    /// Without this a solve goes on until rounding stops it, and succeeds if its residual is 1e-8 or less.
    ConjugateGradient &setTolerance(double tolerance) {
        options_.set("rtol", tolerance_ = accepted_ = tolerance);
        return *this;
    }
    ConjugateGradient &setMaxIterations(Eigen::Index most) {
        most < 0 ? options_.set("max_iterations", "auto") : options_.set("max_iterations", static_cast<double>(most));
        return *this;
    }
    /// conjugo's own options. Set the preconditioner before compute.
    Options &options() { return options_; }

    double tolerance() const { return tolerance_; }
    Eigen::Index rows() const { return n_; }
    Eigen::Index cols() const { return n_; }
    Eigen::Index iterations() const { return iterations_; }
    /// The relative residual, recomputed from the answer.
    double error() const { return error_; }
    Eigen::ComputationInfo info() const { return info_; }

    template <class Rhs, class Guess>
    typename Rhs::PlainObject solveWithGuess(const Eigen::MatrixBase<Rhs> &b, const Guess &guess) const {
        typename Rhs::PlainObject x = guess;
        solve_columns(b, x, true);
        return x;
    }

    /// Eigen calls this to evaluate solve(b).
    using Eigen::SparseSolverBase<ConjugateGradient>::_solve_impl;
    template <class Rhs, class Dest> void _solve_impl(const Eigen::MatrixBase<Rhs> &b, Eigen::MatrixBase<Dest> &x) const {
        solve_columns(b, x.derived(), false);
    }

private:
    static Matrix compressed(Matrix a) {
        a.makeCompressed();
        return a;
    }

    ConjugateGradient &take(const Matrix &a, conjugo_stored stored) {
        const auto size = [](Eigen::Index count) { return static_cast<std::size_t>(count); };
        const int32_t type = detail::index_type(a.outerIndexPtr());
        const conjugo_matrix view{size(a.rows()), size(a.cols()), size(a.nonZeros()), a.outerIndexPtr(), a.innerIndexPtr(),
                                  a.valuePtr(), Matrix::IsRowMajor ? CONJUGO_CSR : CONJUGO_CSC, type, type, 0, stored};
        if (solver_) solver_->update(view);
        else solver_.emplace(view, options_);
        n_ = a.rows(), info_ = Eigen::Success, this->m_isInitialized = true;
        return *this;
    }

    template <class Rhs, class Dest> void solve_columns(const Rhs &b, Dest &x, bool is_warm) const {
        detail::require(solver_.has_value(), "call compute before solve");
        detail::require(x.rows() == b.rows() && x.cols() == b.cols(), "x and b differ in shape");
        options_.set("warm_start", is_warm);
        iterations_ = 0, error_ = 0, info_ = Eigen::Success;
        for (Eigen::Index k = 0; k < b.cols(); k++) {
            Eigen::VectorXd rhs = b.col(k), answer = is_warm ? Eigen::VectorXd(x.col(k)) : rhs;
            try {
                record(solver_->solve(rhs, answer, nullptr, &options_));
            } catch (const Shortfall<Report> &shortfall) {
                record(shortfall.report);
            }
            x.col(k) = answer;
        }
    }

    void record(const Report &report) const {
        iterations_ = std::max(iterations_, static_cast<Eigen::Index>(report.iterations));
        error_ = std::max(error_, report.residual);
        const bool is_rounding = report.status == CONJUGO_ACCURACY_LIMIT;
        if (report.status == CONJUGO_OK || (is_rounding && report.residual <= accepted_)) return;
        info_ = is_rounding || report.status == CONJUGO_ITERATION_LIMIT ? Eigen::NoConvergence : Eigen::NumericalIssue;
    }

    double tolerance_ = Eigen::NumTraits<double>::epsilon(), accepted_ = 1e-8;
    mutable Options options_ = std::move(Options().set("rtol", tolerance_));
    mutable std::optional<Solver> solver_;
    Eigen::Index n_ = 0;
    mutable Eigen::Index iterations_ = 0;
    mutable double error_ = 0;
    mutable Eigen::ComputationInfo info_ = Eigen::InvalidInput;
};

}  // namespace conjugo

#endif
