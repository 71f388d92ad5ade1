// Linear systems.
#ifndef CONJUGO_LINEAR_HPP
#define CONJUGO_LINEAR_HPP

#include "core.hpp"

namespace conjugo {

/// How a solve went.
struct Report {
    conjugo_status status;
    std::size_t iterations;
    double residual, condition_estimate, setup_seconds, solve_seconds;
    std::vector<double> history;
    std::string preconditioner, reason, message;

    explicit Report(const conjugo_report &r)
        : status(r.status), iterations(r.iterations), residual(r.residual),
          condition_estimate(r.condition_estimate), setup_seconds(r.setup_seconds),
          solve_seconds(r.solve_seconds), history(r.history, r.history + r.history_length),
          preconditioner(r.preconditioner), reason(r.reason), message(r.message) {}
};

class Problem;
template <class B, class X> Report solve(const Problem &problem, const B &b, X &x, const Options &options = Options());

/// The left-hand side of A x = b. It views the matrix's arrays, and owns everything else.
class Problem {
public:
    Problem(const conjugo_matrix &matrix) : n_(matrix.rows), matrix_(matrix) {}
    Problem(std::size_t unknowns, Operator a) : n_(unknowns), operator_(std::make_shared<Operator>(std::move(a))) {}

    static Problem laplacian(const conjugo_matrix &weights) {
        Problem problem(weights);
        problem.is_laplacian_ = true;
        return problem;
    }
    Problem &preconditioner(Operator m) {
        preconditioner_ = std::make_shared<Operator>(std::move(m));
        return *this;
    }
    Problem &diagonal(std::vector<double> entries) {
        detail::data("the diagonal", entries, n_);
        diagonal_ = std::move(entries);
        return *this;
    }
    Problem &fixed(std::vector<int64_t> unknowns, std::vector<double> values) {
        detail::data("the array of fixed values", values, unknowns.size());
        fixed_ = std::move(unknowns), fixed_values_ = std::move(values);
        return *this;
    }
    /// Each of these two adds one vector.
    Problem &null_vector(const std::vector<double> &vector) { return append(null_, vector); }
    Problem &near_null_vector(const std::vector<double> &vector) { return append(near_null_, vector); }
    Problem &coordinates(std::size_t dimension, std::vector<double> positions) {
        detail::require(dimension > 0 && positions.size() % dimension == 0, "each node needs `dimension` coordinates");
        dimension_ = dimension, positions_ = std::move(positions);
        return *this;
    }

private:
    friend class Solver;
    template <class B, class X> friend Report solve(const Problem &, const B &, X &, const Options &);

    Problem &append(std::vector<double> &all, const std::vector<double> &vector) {
        const double *start = detail::data("the vector", vector, n_);
        all.insert(all.end(), start, start + n_);
        return *this;
    }

    static conjugo_operator lend(const std::shared_ptr<Operator> &function) {
        const conjugo_apply_fn apply = [](void *user, std::size_t, const double *x, double *y) {
            return detail::shielded([&] { (*static_cast<Operator *>(user))(x, y); });
        };
        return {function ? apply : nullptr, function.get()};
    }

    conjugo_problem view() const {
        const auto count = [](const std::vector<double> &all, std::size_t each) { return each ? all.size() / each : 0; };
        const auto start = [](const std::vector<double> &all) { return all.empty() ? nullptr : all.data(); };
        return {matrix_, is_laplacian_, lend(operator_), n_, start(diagonal_), lend(preconditioner_),
                fixed_.size(), fixed_.data(), fixed_values_.data(),
                count(null_, n_), null_.data(), count(near_null_, n_), near_null_.data(),
                count(positions_, dimension_), dimension_, start(positions_)};
    }

    std::size_t n_, dimension_ = 0;
    conjugo_matrix matrix_{};
    bool is_laplacian_ = false;
    std::shared_ptr<Operator> operator_, preconditioner_;
    std::vector<int64_t> fixed_;
    std::vector<double> diagonal_, fixed_values_, null_, near_null_, positions_;
};

/// A system that has been set up, for any number of solves. Vectors are contiguous containers of double.
class Solver {
public:
    explicit Solver(const Problem &problem, const Options &options = Options())
        : n_(problem.n_), fixed_count_(problem.fixed_.size()), callbacks_{problem.operator_, problem.preconditioner_} {
        const conjugo_problem view = problem.view();
        conjugo_solver *solver = nullptr;
        const conjugo_status status = conjugo_solver_new(&view, options.get(), &solver);
        handle_.reset(solver);
        detail::check(status);
    }

    /// Throws NotConverged if it stops short. Options given here replace the set-up's for this call.
    template <class B, class X>
    Report solve(const B &b, X &x, const Monitor &monitor = nullptr, const Options *options = nullptr) {
        auto report = detail::blank<conjugo_report>();
        detail::check(conjugo_solver_solve(get(), 1, detail::data("b", b, n_), detail::data("x", x, n_),
                                           options ? options->get() : nullptr, detail::Watcher(monitor), &report));
        return detail::converged(Report(report));
    }
    void update(const conjugo_matrix &matrix) { detail::check(conjugo_solver_update(get(), &matrix)); }
    template <class Values> void set_fixed_values(const Values &values) {
        detail::check(conjugo_solver_set_fixed_values(get(), detail::data("values", values, fixed_count_)));
    }
    template <class X, class Y> void multiply(const X &x, Y &y) {
        detail::check(conjugo_solver_multiply(get(), detail::data("x", x, n_), detail::data("y", y, n_)));
    }
    template <class R, class Z> void precondition(const R &r, Z &z) {
        detail::check(conjugo_solver_precondition(get(), detail::data("r", r, n_), detail::data("z", z, n_)));
    }
    /// The handle, for the rest of the C interface.
    conjugo_solver *get() { return handle_.get(); }

private:
    std::size_t n_, fixed_count_;
    std::shared_ptr<Operator> callbacks_[2];
    std::unique_ptr<conjugo_solver, conjugo_status (*)(conjugo_solver *)> handle_{nullptr, conjugo_solver_free};
};

/// Solves A x = b once. Throws NotConverged if it stops short.
template <class B, class X> Report solve(const Problem &problem, const B &b, X &x, const Options &options) {
    const conjugo_problem view = problem.view();
    auto report = detail::blank<conjugo_report>();
    detail::check(conjugo_solve(&view, 1, detail::data("b", b, problem.n_), detail::data("x", x, problem.n_), options.get(),
                                nullptr, &report));
    return detail::converged(Report(report));
}

}  // namespace conjugo

#endif
