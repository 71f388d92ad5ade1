// conjugo for C++17: owning handles, lambdas and exceptions, over conjugo.h.
#ifndef CONJUGO_HPP
#define CONJUGO_HPP

#include <exception>
#include <functional>
#include <iterator>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "conjugo.h"

namespace conjugo {

/// Any status but success, except that a refused allocation is std::bad_alloc.
struct Error : std::runtime_error {
    conjugo_status status;
    explicit Error(conjugo_status code, const std::string &cause = conjugo_last_error())
        : std::runtime_error(cause), status(code) {}
};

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

/// A solve stopped short. Its x holds the best answer so far.
struct NotConverged : Error {
    Report report;
    explicit NotConverged(Report r) : Error(r.status, r.message), report(std::move(r)) {}
};

/// Writes the image of x into y. It may throw.
using Operator = std::function<void(const double *x, double *y)>;
/// Sees each iteration, and returns whether to go on. It may throw.
using Monitor = std::function<bool(const conjugo_progress &)>;

namespace detail {

/// An exception cannot cross the library, so it waits here while the stop code does.
inline thread_local std::exception_ptr pending;

template <class Body> int32_t shielded(Body body) noexcept {
    try {
        return body() ? 0 : 1;
    } catch (...) {
        pending = std::current_exception();
        return 1;
    }
}

inline conjugo_status check(conjugo_status status) {
    if (pending) std::rethrow_exception(std::exchange(pending, nullptr));
    if (status == CONJUGO_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (status < 0) throw Error(status);
    return status;
}

inline void require(bool holds, const std::string &cause) {
    if (!holds) throw Error(CONJUGO_ERROR_INVALID, cause);
}

template <class Array> std::size_t length(const Array &array) { return static_cast<std::size_t>(std::size(array)); }

template <class Array> auto data(const char *name, Array &array, std::size_t n) {
    if (length(array) == n) return std::data(array);
    throw Error(CONJUGO_ERROR_INVALID, std::string(name) + " has " + std::to_string(length(array)) +
                                           " entries, but " + std::to_string(n) + " are needed");
}

template <class Index> constexpr int32_t index_type(const Index *) {
    static_assert(std::is_integral_v<Index> && (sizeof(Index) == 4 || sizeof(Index) == 8),
                  "indices must be 32- or 64-bit integers");
    return sizeof(Index) == 4 ? CONJUGO_INT32 : CONJUGO_INT64;
}

template <class Outer, class Inner, class Values>
conjugo_matrix view(conjugo_format format, std::size_t n, const Outer &outer, const Inner &inner, const Values &value) {
    const std::size_t entries = length(value);
    return {n, n, entries,
            data("the first index array", outer, format == CONJUGO_TRIPLETS ? entries : n + 1),
            data("the second index array", inner, entries), std::data(value), format,
            index_type(std::data(outer)), index_type(std::data(inner)), 0, CONJUGO_FULL};
}

}  // namespace detail

/// Views of an n by n matrix held in contiguous containers, which must outlive the view.
template <class Starts, class Indices, class Values>
conjugo_matrix csr(std::size_t n, const Starts &row_start, const Indices &column, const Values &value) {
    return detail::view(CONJUGO_CSR, n, row_start, column, value);
}
template <class Starts, class Indices, class Values>
conjugo_matrix csc(std::size_t n, const Starts &column_start, const Indices &row, const Values &value) {
    return detail::view(CONJUGO_CSC, n, column_start, row, value);
}
template <class Indices, class Values>
conjugo_matrix triplets(std::size_t n, const Indices &row, const Indices &column, const Values &value) {
    return detail::view(CONJUGO_TRIPLETS, n, row, column, value);
}

/// Settings by name: Options().set("rtol", 1e-10).set("preconditioner", "jacobi").
class Options {
public:
    Options &set(const std::string &name, const std::string &value) {
        detail::check(conjugo_options_set(handle_.get(), name.c_str(), value.c_str()));
        return *this;
    }
    Options &set(const std::string &name, double value) {
        detail::check(conjugo_options_set_number(handle_.get(), name.c_str(), value));
        return *this;
    }
    const conjugo_options *get() const { return handle_.get(); }

private:
    std::unique_ptr<conjugo_options, void (*)(conjugo_options *)> handle_{conjugo_options_new(), conjugo_options_free};
};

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

    Problem &append(std::vector<double> &all, const std::vector<double> &vector) {
        const double *start = detail::data("the vector", vector, n_);
        all.insert(all.end(), start, start + n_);
        return *this;
    }

    static conjugo_operator lend(const std::shared_ptr<Operator> &function) {
        const conjugo_apply_fn apply = [](void *user, std::size_t, const double *x, double *y) {
            return detail::shielded([&] { return (*static_cast<Operator *>(user))(x, y), true; });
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
    Report solve(const B &b, X &x, Monitor monitor = nullptr, const Options *options = nullptr) {
        const conjugo_observe_fn observe = [](void *user, const conjugo_progress *progress) {
            return detail::shielded([&] { return (*static_cast<Monitor *>(user))(*progress); });
        };
        const conjugo_monitor watcher{monitor ? observe : nullptr, &monitor, 0};
        conjugo_report report{};
        report.size = sizeof report;
        const conjugo_status status = detail::check(conjugo_solver_solve(
            get(), 1, detail::data("b", b, n_), detail::data("x", x, n_), options ? options->get() : nullptr, &watcher, &report));
        if (status != CONJUGO_OK) throw NotConverged(Report(report));
        return Report(report);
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
template <class B, class X> Report solve(const Problem &problem, const B &b, X &x, const Options &options = Options()) {
    return Solver(problem, options).solve(b, x);
}

}  // namespace conjugo

#endif
