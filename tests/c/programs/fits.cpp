// Least squares in C++: each form of a problem, and exceptions from any thread.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <conjugo.hpp>
#include <thread>

#include "check.hpp"

using conjugo::Blocks, conjugo::LeastSquares, conjugo::Options;
using Vector = std::vector<double>;

static void functions() {
    const auto residuals = [](const double *x, double *r) { r[0] = 10 * (x[1] - x[0] * x[0]), r[1] = 1 - x[0]; };
    const auto entries = [](const double *x, double *j) { j[0] = -20 * x[0], j[1] = 10, j[2] = -1; };
    const auto dense = [&](const double *x, double *j) { entries(x, j), j[3] = 0; };
    const auto forward = [](const double *x, const double *v, double *w) { w[0] = 10 * v[1] - 20 * x[0] * v[0], w[1] = -v[0]; };
    const auto backward = [](const double *x, const double *w, double *v) { v[0] = -20 * x[0] * w[0] - w[1], v[1] = 10 * w[0]; };
    const auto fail = [](auto...) { throw Own(); };
    const std::vector<int> start{0, 2, 3}, column{0, 1, 0}, repeated{0, 0, 0};
    const auto valley = [&] { return LeastSquares(2, 2, residuals); };

    for (const LeastSquares &problem : {valley(), valley().jacobian(dense), valley().products(forward, backward),
                                        valley().pattern(start, column).jacobian(entries)}) {
        Vector x{-1.2, 1};
        CHECK(problem.solve(x).cost < 1e-20 && near(x[0], 1) && near(x[1], 1));
    }
    Vector x{-1.2, 1};
    for (const LeastSquares &problem : {LeastSquares(2, 2, fail), valley().jacobian(fail), valley().products(fail, fail)}) {
        CHECK(throws<Own>([&] { problem.solve(x); }));
    }
    CHECK(throws<conjugo::Error>([&] { valley().pattern(start, repeated).jacobian(entries).solve(x); }));
    CHECK(throws<conjugo::NotConverged>([&] { valley().statistics().solve(x, Options().set("max_iterations", 1)); }));
    CHECK(near(valley().bounds({-2, -2}, {0.5, 2}).weights({1, 2}).solve(x).cost, 0.5) && x[0] == 0.5);
}

static void lines() {
    const Vector t{0, 1, 2, 3}, y{1, 3, 2, 5};
    Vector p(2), q(2);
    const conjugo::Fit fit = conjugo::curve_fit([](double at, const double *c) { return c[0] + c[1] * at; }, t, y, p);
    CHECK(near(p[1], 1.1) && near(fit.statistics->covariance(1, 1), 0.27) && fit.statistics->degrees_of_freedom == 2);

    const std::vector<int> start{0, 4, 7}, row{0, 1, 2, 3, 1, 2, 3};
    const Vector value{1, 1, 1, 1, 1, 2, 3};
    conjugo::linear_least_squares(conjugo::csc({4, 2}, start, row, value), y, q);
    CHECK(near(q[0], p[0]) && near(q[1], p[1]));

    // Past its scale, Huber's loss pulls with a constant force.
    double centre[] = {0};
    LeastSquares(3, 1, [](const double *x, double *r) { r[0] = r[1] = x[0], r[2] = x[0] - 100; }).loss(CONJUGO_LOSS_HUBER).solve(centre);
    CHECK(near(centre[0], 0.5));
}

/// The residual x - target. It calls `hook` first.
template <class Hook> auto pull(double target, Hook hook) {
    return conjugo::cost<1, 1>([=](const double *const *x, double *r, double **jacobians) {
        hook(x[0][0]);
        r[0] = x[0][0] - target;
        if (jacobians && jacobians[0]) jacobians[0][0] = 1;
    });
}

static auto pull(double target) {
    return pull(target, [](double) {});
}

static void blocks() {
    double x[] = {0, 0};
    Blocks built;
    built.add(pull(1), x);
    const conjugo::ResidualId far = built.add(pull(5), x);
    Blocks problem = std::move(built);
    CHECK(near(problem.solve().cost, 4) && near(x[0], 3));
    CHECK(near(problem.statistics({x}).standard_errors[0], 2));
    problem.set_information(far, {3});
    CHECK((problem.solve(), near(x[0], 4)));
    problem.remove(far);
    problem.set_bounds(x, {2}, {9});
    CHECK((problem.solve(), x[0] == 2));

    // A refused block takes no id, and the caller's own changes to the values are seen.
    CHECK(throws<conjugo::Error>([&] { problem.add(pull(0).evaluate, 1, {}); }));
    CHECK(throws<conjugo::Error>([&] { problem.add(pull(0).evaluate, 1, {{x, 2}}); }));
    const conjugo::ResidualId other = problem.add(pull(7).evaluate, 1, {{x + 1, 1}});
    problem.set_fixed(x), x[0] = 6;
    CHECK((problem.solve(), x[0] == 6 && near(x[1], 7)));
    problem.remove(other), problem.remove(x + 1);
    CHECK(throws<conjugo::Error>([&] { problem.set_fixed(x + 1); }));

    // The point of the unit circle nearest to (3, 4).
    double point[] = {1, 0};
    Blocks circle;
    circle.add(conjugo::cost<2, 2>([](const double *const *p, double *r, double **j) {
        r[0] = p[0][0] - 3, r[1] = p[0][1] - 4;
        if (j && j[0]) j[0][0] = j[0][3] = 1, j[0][1] = j[0][2] = 0;
    }), point);
    CHECK(throws<conjugo::Error>([&] { circle.add(pull(0), point + 1); }));
    const auto tangent = [](const double *p, double *j) { j[0] = -p[1], j[1] = p[0]; };
    circle.set_manifold(point, 1, [](auto...) { throw Own(); }, tangent);
    CHECK(throws<Own>([&] { circle.solve(); }));
    circle.set_manifold(point, 1, [](const double *p, const double *turn, double *out) {
        out[0] = cos(atan2(p[1], p[0]) + *turn), out[1] = sin(atan2(p[1], p[0]) + *turn);
    }, tangent);
    circle.solve();
    CHECK(near(point[0], 0.6) && near(point[1], 0.8) && circle.statistics({point}).standard_errors.size() == 1);
}

static void exceptions_on_other_threads() {
    const auto caller = std::this_thread::get_id();
    std::atomic<bool> is_armed{true}, has_thrown{false};
    std::atomic<int> naps{0};
    const auto hook = [&](double x) {
        if (!is_armed || x == 0) return;
        if (std::this_thread::get_id() != caller) has_thrown = true, throw Own();
        // The caller dawdles, so that another thread gets some of the work.
        if (naps++ < 50) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    Vector x(100000);
    Blocks problem(conjugo::Callbacks::thread_safe);
    for (double &each : x) problem.add(pull(1, hook), &each);
    // On a busy machine no other thread may arrive in time, and then the solve succeeds.
    for (int attempt = 0; attempt < 100 && !has_thrown; attempt++) {
        naps = 0, std::fill(x.begin(), x.end(), 0);
        const bool was_caught = throws<Own>([&] { problem.solve(Options().set("threads", 3)); });
        CHECK(was_caught == has_thrown);
    }
    CHECK(has_thrown && std::isfinite(x.back()));
    is_armed = false;
    CHECK(problem.solve().cost < 1e-12 && near(x.back(), 1));
}

int main() { functions(), lines(), blocks(), exceptions_on_other_threads(); }
