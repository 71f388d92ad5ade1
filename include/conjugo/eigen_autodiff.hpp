// Jacobians of templated residual functors, by Eigen's dual numbers.
#ifndef CONJUGO_EIGEN_AUTODIFF_HPP
#define CONJUGO_EIGEN_AUTODIFF_HPP

#include <Eigen/Core>
#include <algorithm>
#include <limits>
#include <unsupported/Eigen/AutoDiff>

#include "blocks.hpp"

namespace conjugo {

/// A number with its derivatives by N variables.
template <std::size_t N> using Dual = Eigen::AutoDiffScalar<Eigen::Matrix<double, static_cast<int>(N), 1>>;

namespace detail {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Variable i of N; a constant if there is no such variable.
template <std::size_t N> Dual<N> variable(double value, std::size_t i) {
    return i < N ? Dual<N>(value, static_cast<int>(N), static_cast<int>(i)) : Dual<N>(value);
}

template <class Functor, std::size_t Residuals, std::size_t... Sizes> struct DifferentiatedCost {
    static constexpr std::size_t blocks = sizeof...(Sizes), variables = (Sizes + ...), sizes[] = {Sizes...};
    Functor functor;

    bool operator()(const double *const *parameters, double *residuals, double **jacobians) {
        if (!jacobians) return call(parameters, residuals, std::make_index_sequence<blocks>());
        Dual<variables> x[variables], r[Residuals];
        const Dual<variables> *starts[blocks];
        for (std::size_t block = 0, first = 0; block < blocks; first += sizes[block++]) {
            starts[block] = x + first;
            for (std::size_t j = 0; j < sizes[block]; j++) x[first + j] = variable<variables>(parameters[block][j], first + j);
        }
        std::fill_n(r, Residuals, not_a_number);
        if (!call(starts, r, std::make_index_sequence<blocks>())) return false;
        for (std::size_t i = 0; i < Residuals; i++) {
            residuals[i] = r[i].value();
            for (std::size_t block = 0, first = 0; block < blocks; first += sizes[block++]) {
                if (jacobians[block]) std::copy_n(r[i].derivatives().data() + first, sizes[block], jacobians[block] + i * sizes[block]);
            }
        }
        return true;
    }

    template <class T, std::size_t... Block> bool call(const T *const *x, T *r, std::index_sequence<Block...>) {
        return succeeds(functor, x[Block]..., r);
    }
};

}  // namespace detail

/// A block's cost from a functor in Ceres' style, `template <class T> bool operator()(const T *a, const T *b, T *r)`,
/// with one pointer for each size. It may return nothing; false rejects the point.
template <std::size_t Residuals, std::size_t... Sizes, class Functor> auto autodiff(Functor functor) {
    return cost<Residuals, Sizes...>(detail::DifferentiatedCost<Functor, Residuals, Sizes...>{std::move(functor)});
}

/// A problem of m residuals and n parameters, with a dense Jacobian, from `functor(const T *x, T *r)`.
/// A Jacobian takes one call for every eight parameters.
template <class Functor> LeastSquares autodiff(std::size_t m, std::size_t n, Functor functor) {
    constexpr std::size_t width = 8;
    const auto shared = std::make_shared<Functor>(std::move(functor));
    const auto residuals = [=](const double *x, double *r) {
        if (!detail::succeeds(*shared, x, r)) std::fill_n(r, m, detail::not_a_number);
    };
    const auto jacobian = [=](const double *values, double *entries) {
        std::vector<Dual<width>> x(n, 0.0), r(m, detail::not_a_number);
        for (std::size_t first = 0; first < n; first += width) {
            for (std::size_t j = 0; j < n; j++) x[j] = detail::variable<width>(values[j], j < first ? width : j - first);
            if (!detail::succeeds(*shared, std::as_const(x).data(), r.data())) {
                std::fill_n(entries, m * n, detail::not_a_number);
                return;
            }
            for (std::size_t i = 0; i < m; i++) {
                std::copy_n(r[i].derivatives().data(), std::min(width, n - first), entries + i * n + first);
            }
        }
    };
    LeastSquares problem(m, n, residuals);
    problem.jacobian(jacobian);
    return problem;
}

}  // namespace conjugo

#endif
