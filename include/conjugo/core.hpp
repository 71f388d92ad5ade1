// What every C++ call shares: errors, options, monitors and views of matrices.
#ifndef CONJUGO_CORE_HPP
#define CONJUGO_CORE_HPP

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

#include "../conjugo.h"

namespace conjugo {

/// Any status but success, except that a refused allocation is std::bad_alloc.
struct Error : std::runtime_error {
    conjugo_status status;
    explicit Error(conjugo_status code, const std::string &cause = conjugo_last_error())
        : std::runtime_error(cause), status(code) {}
};


/// A run stopped short. Its x holds the best answer so far.
struct NotConverged : Error {
    using Error::Error;
};

/// What NotConverged is thrown as: it carries the run's Report, Minimum or Fit.
template <class Outcome> struct Shortfall : NotConverged {
    Outcome report;
    explicit Shortfall(Outcome outcome) : NotConverged(outcome.status, outcome.message), report(std::move(outcome)) {}
};

/// Writes the image of x into y. Like every callback, it may throw.
using Operator = std::function<void(const double *x, double *y)>;
/// Writes into `image` what a linear map that depends on x makes of v.
using OperatorAt = std::function<void(const double *x, const double *v, double *image)>;
/// Sees each iteration, and returns whether to go on.
using Monitor = std::function<bool(const conjugo_progress &)>;

/// A matrix's size: n, or {rows, columns}.
struct Shape {
    std::size_t rows, columns;
    Shape(std::size_t n) : Shape(n, n) {}
    template <class M, class N> Shape(M m, N n) : rows(static_cast<std::size_t>(m)), columns(static_cast<std::size_t>(n)) {}
};

namespace detail {

/// An exception cannot cross the library, so it waits here while the stop code does.
inline thread_local std::exception_ptr pending;

/// Calls a function that returns either nothing or whether it succeeded.
template <class Function, class... Arguments> bool succeeds(Function &&function, Arguments... arguments) {
    if constexpr (std::is_void_v<decltype(function(arguments...))>) return function(arguments...), true;
    else return function(arguments...);
}

template <class Body> int32_t shielded(Body body) noexcept {
    try {
        return !pending && succeeds(body) ? 0 : 1;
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

inline void require(bool holds, const char *cause) {
    if (!holds) throw Error(CONJUGO_ERROR_INVALID, cause);
}

/// Eigen's expressions have data() and size() even where their entries lie apart, or go by columns.
template <class Array> auto lies_in_order(const Array &array, int) -> decltype(array.innerStride(), bool()) {
    if (array.rows() <= 1 || array.cols() <= 1) {
        return array.size() <= 1 || (array.rows() == 1 ? array.colStride() : array.rowStride()) == 1;
    }
    return array.colStride() == 1 && array.rowStride() == array.cols();
}
template <class Array> bool lies_in_order(const Array &, long) { return true; }

template <class Array> std::size_t length(const Array &array) {
    require(lies_in_order(array, 0), "an array's entries must be contiguous, and a matrix's must go row by row");
    return static_cast<std::size_t>(std::size(array));
}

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

template <class Array> std::vector<double> copy(const Array &array) {
    return std::vector<double>(std::data(array), std::data(array) + length(array));
}

/// Null for an array that was not given.
inline const double *optional(const char *name, const std::vector<double> &array, std::size_t n) {
    return array.empty() ? nullptr : data(name, array, n);
}

template <class CReport> CReport blank() {
    CReport report{};
    report.size = sizeof report;
    return report;
}

template <class Outcome> Outcome converged(Outcome outcome) {
    if (outcome.status != CONJUGO_OK) throw Shortfall<Outcome>(std::move(outcome));
    return outcome;
}

/// The address of a wrapper, as the `user` of its callbacks, which only read it.
inline void *user(const void *wrapper) { return const_cast<void *>(wrapper); }

/// Lends a monitor to the call in whose arguments it is made.
class Watcher {
public:
    explicit Watcher(const Monitor &monitor) : lent_{observe, user(&monitor), 0}, is_given_(monitor) {}
    operator const conjugo_monitor *() const { return is_given_ ? &lent_ : nullptr; }

private:
    static int32_t observe(void *monitor, const conjugo_progress *progress) {
        return shielded([&] { return (*static_cast<const Monitor *>(monitor))(*progress); });
    }

    conjugo_monitor lent_;
    bool is_given_;
};

template <class Outer, class Inner, class Values>
conjugo_matrix view(conjugo_format format, Shape shape, const Outer &outer, const Inner &inner, const Values &value) {
    const std::size_t entries = length(value), starts = (format == CONJUGO_CSR ? shape.rows : shape.columns) + 1;
    return {shape.rows, shape.columns, entries,
            data("the first index array", outer, format == CONJUGO_TRIPLETS ? entries : starts),
            data("the second index array", inner, entries), std::data(value), format,
            index_type(std::data(outer)), index_type(std::data(inner)), 0, CONJUGO_FULL};
}

}  // namespace detail

/// Views of a matrix held in contiguous containers, which must outlive the view.
template <class Starts, class Indices, class Values>
conjugo_matrix csr(Shape shape, const Starts &row_start, const Indices &column, const Values &value) {
    return detail::view(CONJUGO_CSR, shape, row_start, column, value);
}
template <class Starts, class Indices, class Values>
conjugo_matrix csc(Shape shape, const Starts &column_start, const Indices &row, const Values &value) {
    return detail::view(CONJUGO_CSC, shape, column_start, row, value);
}
template <class Indices, class Values>
conjugo_matrix triplets(Shape shape, const Indices &row, const Indices &column, const Values &value) {
    return detail::view(CONJUGO_TRIPLETS, shape, row, column, value);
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
    /// The handle, for the rest of the C interface.
    conjugo_options *get() const { return handle_.get(); }

private:
    std::unique_ptr<conjugo_options, void (*)(conjugo_options *)> handle_{conjugo_options_new(), conjugo_options_free};
};

}  // namespace conjugo

#endif
