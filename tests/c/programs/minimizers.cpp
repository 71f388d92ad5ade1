// The minimisers in C++: each callback, and an exception from each.
#include <conjugo.hpp>

#include "check.hpp"

using conjugo::Objective, conjugo::Options;
using Vector = std::vector<double>;

static double rosenbrock(const double *x, double *g) {
    const double a = 1 - x[0], b = x[1] - x[0] * x[0];
    g[0] = -2 * a - 400 * x[0] * b, g[1] = 200 * b;
    return a * a + 100 * b * b;
}

static void curvature(const double *x, double *h) {
    h[0] = 2 - 400 * x[1] + 1200 * x[0] * x[0], h[1] = h[2] = -400 * x[0], h[3] = 200;
}

/// The objective must lead to (1, 1) by way of `calls`, and a throw from there must come out.
static void check_callback(const Objective &objective, const char *method, int &calls) {
    Vector x{-1.2, 1};
    calls = 0;
    conjugo::minimize(objective, x, Options().set("method", method));
    CHECK(calls > 0 && near(x[0], 1, 1e-5) && near(x[1], 1, 1e-5));
    x = {-1.2, 1}, calls = -3;
    CHECK(throws<Own>([&] { conjugo::minimize(objective, x, Options().set("method", method)); }) && calls == -1);
}

static void callbacks() {
    int calls = 0;
    const auto count = [&] {
        if (++calls == -1) throw Own();
    };
    Vector h(4);
    const std::vector<int> row{0, 0, 1, 1}, column{0, 1, 0, 1};
    const auto dense = [&](const double *x, double *out) { count(), curvature(x, out); };
    const auto sparse = [&](const double *x) { return dense(x, h.data()), conjugo::triplets(2, row, column, h); };
    const auto product = [&](const double *x, const double *v, double *out) {
        dense(x, h.data());
        out[0] = h[0] * v[0] + h[1] * v[1], out[1] = h[2] * v[0] + h[3] * v[1];
    };
    const auto scale = [&](const double *, const double *v, double *out) { count(), out[0] = v[0] / 4, out[1] = v[1]; };
    check_callback([&](const double *x, double *g) { return count(), rosenbrock(x, g); }, "lbfgs", calls);
    check_callback([&](const double *x) { return count(), rosenbrock(x, h.data()); }, "bfgs", calls);
    check_callback(Objective(rosenbrock).hessian(dense), "newton", calls);
    check_callback(Objective(rosenbrock).sparse_hessian(sparse), "newton", calls);
    check_callback(Objective(rosenbrock).hessian_product(product), "newton-cg", calls);
    check_callback(Objective(rosenbrock).preconditioner(scale), "cg", calls);
}

static void endings() {
    Vector x{-1.2, 1};
    try {
        conjugo::minimize(rosenbrock, x, Options().set("max_iterations", 3));
        CHECK(false);
    } catch (const conjugo::Shortfall<conjugo::Minimum> &stop) {
        double g[2];
        CHECK(stop.status == CONJUGO_ITERATION_LIMIT && stop.report.value == rosenbrock(x.data(), g));
    }
    CHECK(throws<Own>([&] { conjugo::minimize(rosenbrock, x, {}, [](auto &) -> bool { throw Own(); }); }));
    CHECK(throws<conjugo::NotConverged>([&] { conjugo::minimize(rosenbrock, x, {}, [](auto &) { return false; }); }));
    CHECK(throws<conjugo::Error>([&] { conjugo::minimize(Objective(rosenbrock).bounds({0}, {}), x); }));
    CHECK(near(conjugo::minimize(Objective(rosenbrock).bounds({}, {0.5, 2}), x).value, 0.25) && x[0] == 0.5);

    const auto flawed = [](const double *at, double *g) { return g[0] = 2 * at[0], g[1] = at[1], at[0] * at[0] + at[1] * at[1]; };
    CHECK(conjugo::check_gradient(rosenbrock, Vector{2, 3}).empty());
    CHECK(conjugo::check_gradient(flawed, Vector{2, 3}) == std::vector<std::size_t>{1});
}

static void ask_and_tell() {
    double x[] = {-1.2, 1}, g[2];
    conjugo::Minimizer minimizer(x, Options().set("method", "cg"));
    CHECK(throws<conjugo::Error>([&] { minimizer.tell(0, Vector(3)); }));
    while (const double *at = minimizer.ask()) minimizer.tell(rosenbrock(at, g), g);
    CHECK(minimizer.result(x).value < 1e-12 && near(x[1], 1, 1e-5));
}

static void terms() {
    const Objective spread(5, [](const double *x, std::size_t count, const std::size_t *term, double *g) {
        double value = g[0] = 0;
        for (std::size_t k = 0; k < count; k++) value += pow(x[0] - term[k], 2) / count, g[0] += 2 * (x[0] - term[k]) / count;
        return value;
    });
    double mean[] = {0};
    CHECK(near(conjugo::minimize(spread, mean).value, 2) && near(mean[0], 2, 1e-5));
}

static void logistic() {
    // The odds are 1:2 where the feature is 0, and 2:1 where it is 1.
    const Vector feature{0, 0, 0, 1, 1, 1}, ones{1, 1, 1};
    const std::vector<int> label{0, 0, 1, 0, 1, 1}, row{3, 4, 5}, column{0, 0, 0};
    Vector w(2), slope(1);
    conjugo::Logistic({6, 1}, feature, label).l2(0).fit(w, Options().set("gtol", 1e-9));
    CHECK(near(w[0], log(4)) && near(w[1], -log(2)));
    conjugo::Logistic sparse(conjugo::triplets({6, 1}, row, column, ones), label);
    CHECK(throws<conjugo::Error>([&] { sparse.fit(slope); }));
    sparse.l2(0).intercept(false).fit(slope, Options().set("gtol", 1e-9));
    CHECK(near(slope[0], log(2)));
}

int main() { callbacks(), endings(), ask_and_tell(), terms(), logistic(); }
