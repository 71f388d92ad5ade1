// Least squares with one function for all the residuals, and curve fits.
#ifndef CONJUGO_LEAST_SQUARES_HPP
#define CONJUGO_LEAST_SQUARES_HPP

#include <optional>

#include "core.hpp"

namespace conjugo {

/// The uncertainty of k parameters.
struct Statistics {
    /// k by k: the inverse of J'J.
    std::vector<double> unit_covariance;
    /// Infinite for a parameter that the data do not determine.
    std::vector<double> standard_errors;
    double residual_variance = 0;
    std::size_t degrees_of_freedom = 0;

    double covariance(std::size_t i, std::size_t j) const {
        return residual_variance * unit_covariance[i * standard_errors.size() + j];
    }
};

/// How a fit went.
struct Fit : conjugo_fit_report {
    /// Present if they were asked for and the fit converged.
    std::optional<Statistics> statistics;
    explicit Fit(const conjugo_fit_report &report) : conjugo_fit_report(report) {}
};

namespace detail {

/// The statistics of k parameters, which `find` has the library write.
template <class Find> Statistics statistics(std::size_t k, Find find) {
    Statistics found{std::vector<double>(k * k), std::vector<double>(k)};
    conjugo_statistics c{};
    c.unit_covariance = found.unit_covariance.data(), c.standard_errors = found.standard_errors.data();
    find(&c);
    found.residual_variance = c.residual_variance, found.degrees_of_freedom = c.degrees_of_freedom;
    return found;
}

}  // namespace detail

/// The problem of minimising half the sum of the squares of m residuals of n parameters.
class LeastSquares {
public:
    /// `residuals(x, r)` writes all m. NaN rejects the point.
    LeastSquares(std::size_t m, std::size_t n, Operator residuals) : m_(m), n_(n), residuals_(std::move(residuals)) {}

    /// Writes the Jacobian row by row: all of it, or the pattern's entries. Without it, differences serve.
    LeastSquares &jacobian(Operator entries) {
        jacobian_ = std::move(entries);
        return *this;
    }
    /// Where the Jacobian may be nonzero, in compressed rows, each with its columns in rising order.
    template <class Starts, class Indices> LeastSquares &pattern(const Starts &row_start, const Indices &column) {
        const auto *starts = detail::data("row_start", row_start, m_ + 1);
        row_start_.assign(starts, starts + m_ + 1);
        column_.assign(std::data(column), std::data(column) + detail::length(column));
        return *this;
    }
    /// J(x) v and its transpose times v, in place of the Jacobian's entries.
    LeastSquares &products(OperatorAt forward, OperatorAt transposed) {
        forward_ = std::move(forward), transposed_ = std::move(transposed);
        return *this;
    }
    /// Entries may be infinite.
    template <class Array = std::vector<double>> LeastSquares &bounds(const Array &lower, const Array &upper) {
        lower_ = detail::copy(lower), upper_ = detail::copy(upper);
        return *this;
    }
    /// What each residual is multiplied by: 1 / sigma.
    template <class Array = std::vector<double>> LeastSquares &weights(const Array &each) {
        weights_ = detail::copy(each);
        return *this;
    }
    LeastSquares &loss(conjugo_loss kind, double scale = 1) {
        loss_ = kind, loss_scale_ = scale;
        return *this;
    }
    /// Asks for the statistics of all the parameters.
    LeastSquares &statistics() {
        wants_statistics_ = true;
        return *this;
    }

    /// Moves x to the best point found. Throws NotConverged if it stops short.
    template <class X> Fit solve(X &x, const Options &options = Options(), const Monitor &monitor = nullptr) const {
        conjugo_fit_problem problem = view();
        const std::vector<double> ones(column_.size(), 1);
        const conjugo_matrix sparsity = row_start_.empty() ? conjugo_matrix{} : csr({m_, n_}, row_start_, column_, ones);
        if (!row_start_.empty()) problem.pattern = &sparsity;
        const auto run = [&](conjugo_statistics *wanted) {
            auto report = detail::blank<conjugo_fit_report>();
            detail::check(conjugo_least_squares(&problem, detail::data("x", x, n_), options.get(), detail::Watcher(monitor),
                                                wanted, &report));
            return detail::converged(Fit(report));
        };
        if (!wants_statistics_) return run(nullptr);
        std::optional<Fit> fit;
        Statistics found = detail::statistics(n_, [&](conjugo_statistics *wanted) { fit = run(wanted); });
        fit->statistics = std::move(found);
        return *std::move(fit);
    }

private:
    static const LeastSquares &of(void *user) { return *static_cast<const LeastSquares *>(user); }

    static int32_t call_residuals(void *user, std::size_t, const double *x, std::size_t, double *r) {
        return detail::shielded([&] { of(user).residuals_(x, r); });
    }
    static int32_t call_jacobian(void *user, std::size_t, const double *x, std::size_t count, double *entries) {
        return detail::shielded([&] {
            detail::require(count >= of(user).column_.size(), "the pattern names an entry twice");
            of(user).jacobian_(x, entries);
        });
    }
    static int32_t call_product(void *user, const double *x, int32_t is_transposed, const double *v, double *image) {
        return detail::shielded([&] { (is_transposed ? of(user).transposed_ : of(user).forward_)(x, v, image); });
    }

    conjugo_fit_problem view() const {
        conjugo_fit_problem c{};
        c.residual_count = m_, c.parameter_count = n_, c.residuals = call_residuals, c.user = detail::user(this);
        c.lower = detail::optional("lower", lower_, n_), c.upper = detail::optional("upper", upper_, n_);
        c.weights = detail::optional("the array of weights", weights_, m_), c.loss = loss_, c.loss_scale = loss_scale_;
        if (jacobian_) c.jacobian = call_jacobian;
        if (forward_) c.product = call_product;
        return c;
    }

    std::size_t m_, n_;
    Operator residuals_, jacobian_;
    OperatorAt forward_, transposed_;
    std::vector<int64_t> row_start_, column_;
    std::vector<double> lower_, upper_, weights_;
    conjugo_loss loss_ = CONJUGO_LOSS_SQUARED;
    double loss_scale_ = 1;
    bool wants_statistics_ = false;
};

/// Fits `model(t[i], p)` to y[i], starting from p. The fit has statistics. A point t[i] may be of any type.
template <class Model, class T, class Y, class P>
Fit curve_fit(Model model, const T &t, const Y &y, P &p, const Options &options = Options()) {
    const std::size_t m = detail::length(t);
    const auto residuals = [&, points = std::data(t), measured = detail::data("y", y, m)](const double *x, double *r) {
        for (std::size_t i = 0; i < m; i++) r[i] = model(points[i], x) - measured[i];
    };
    return LeastSquares(m, detail::length(p), residuals).statistics().solve(p, options);
}

/// Minimises |A x - b|^2 + |damping x|^2 for a sparse A of any shape, starting from x.
template <class B, class X>
Fit linear_least_squares(const conjugo_matrix &a, const B &b, X &x, double damping = 0, const Options &options = Options()) {
    auto report = detail::blank<conjugo_fit_report>();
    detail::check(conjugo_linear_least_squares(&a, detail::data("b", b, a.rows), damping, detail::data("x", x, a.columns),
                                               options.get(), &report));
    return detail::converged(Fit(report));
}

}  // namespace conjugo

#endif
