// Eigen's dual numbers, for a whole problem and for blocks, and Eigen's arrays.
#include <Eigen/Geometry>
#include <conjugo_eigen.hpp>

#include "check.hpp"

struct Mixed {
    template <class T> bool operator()(const T *a, const T *b, T *r) const {
        r[0] = a[0] * exp(a[1]) + b[0], r[1] = atan2(b[0], a[0]);
        return a[0] > 0.0;
    }
};

static void a_cost_has_exact_derivatives() {
    auto cost = conjugo::autodiff<2, 2, 1>(Mixed());
    double a[] = {3, 1}, b[] = {4}, r[2], by_a[4], by_b[2], *jacobians[] = {by_a, nullptr};
    const double *x[] = {a, b}, e = exp(1);
    CHECK(cost.evaluate(x, r, jacobians) && near(r[0], 3 * e + 4, 1e-14));
    CHECK(near(by_a[0], e, 1e-15) && near(by_a[1], 3 * e, 1e-14) && near(by_a[2], -0.16, 1e-15) && by_a[3] == 0);
    jacobians[0] = nullptr, jacobians[1] = by_b;
    CHECK(cost.evaluate(x, r, jacobians) && by_b[0] == 1 && near(by_b[1], 0.12, 1e-15));
    a[0] = -1;
    CHECK(!cost.evaluate(x, r, jacobians) && !cost.evaluate(x, r, nullptr));
}

static void a_problem_may_be_wider_than_a_dual() {
    const int n = 19;
    auto chain = conjugo::autodiff(n + 1, n, [](const auto *x, auto *r) {
        for (int i = 0; i < n; i++) r[i] = x[i] * x[i] - double((i + 1) * (i + 1));
        r[n] = 0.0;
    });
    Eigen::VectorXd x = Eigen::VectorXd::Constant(n, 5);
    const conjugo::Fit fit = chain.statistics().solve(x);
    for (int i = 0; i < n; i++) {
        CHECK(near(x[i], i + 1, 1e-11) && near(fit.statistics->unit_covariance[i * (n + 1)], 0.25 / (x[i] * x[i]), 1e-13));
    }
    CHECK(throws<conjugo::NotConverged>([&] { conjugo::autodiff(1, n, [](auto *, auto *) { return false; }).solve(x); }));
}

struct Turned {
    Eigen::Vector3d from, to;
    template <class T> void operator()(const T *q, T *r) const {
        using Point = Eigen::Matrix<T, 3, 1>;
        Eigen::Map<Point> miss(r);
        miss = Eigen::Quaternion<T>(q) * Point(from.cast<T>()) - to.cast<T>();
    }
};

static void a_rotation_is_found_on_its_manifold() {
    const Eigen::Quaterniond truth(Eigen::AngleAxisd(1, Eigen::Vector3d(1, 2, 2) / 3));
    Eigen::Quaterniond q = Eigen::Quaterniond::Identity();
    conjugo::Blocks problem;
    for (int axis = 0; axis < 3; axis++) {
        const Eigen::Vector3d from = Eigen::Vector3d::Unit(axis);
        problem.add(conjugo::autodiff<3, 4>(Turned{from, truth * from}), q.coeffs().data());
    }
    problem.set_manifold(q.coeffs().data(), CONJUGO_MANIFOLD_QUATERNION);
    problem.solve();
    CHECK(q.angularDistance(truth) < 1e-9 && problem.statistics({q.coeffs().data()}).standard_errors.size() == 3);
}

static void entries_out_of_order_are_refused() {
    Eigen::MatrixXd table = Eigen::MatrixXd::Ones(2, 2);
    auto row = table.row(0);
    auto column = table.col(0);
    const auto bowl = [](const double *x) { return x[0] * x[0] + x[1] * x[1]; };
    CHECK(throws<conjugo::Error>([&] { conjugo::minimize(bowl, row); }) && table.isOnes());
    CHECK(throws<conjugo::Error>([&] { conjugo::Logistic({2, 2}, table, column); }));
    CHECK(conjugo::minimize(bowl, column).value < 1e-12 && table.col(1).isOnes());
}

int main() {
    a_cost_has_exact_derivatives();
    a_problem_may_be_wider_than_a_dual();
    a_rotation_is_found_on_its_manifold();
    entries_out_of_order_are_refused();
}
