// Linear systems in C++: containers, lambdas and exceptions.
#include <conjugo.hpp>

#include "check.hpp"

int main() {
    const std::vector<std::size_t> start{0, 2, 5, 7};
    const std::vector<int> column{0, 1, 0, 1, 2, 1, 2};
    const std::vector<double> value{2, -1, -1, 2, -1, -1, 2}, b{1, 0, 1};
    std::vector<double> x(3), too_short(2);
    const conjugo_matrix a = conjugo::csr(3, start, column, value);

    CHECK(conjugo::solve(a, b, x).residual <= 1e-8 && fabs(x[1] - 1) < 1e-7);
    conjugo::solve(conjugo::Problem(a).fixed({1}, {3}), b, x);
    CHECK(fabs(x[0] - 2) < 1e-7 && x[1] == 3);
    CHECK(throws<conjugo::Error>([&] { conjugo::solve(a, b, too_short); }));
    CHECK(throws<conjugo::Error>([&] { conjugo::Options().set("rtol", -1); }));
    CHECK(throws<conjugo::NotConverged>([&] { conjugo::solve(a, b, x, conjugo::Options().set("max_iterations", 0)); }));

    bool fails = true;
    conjugo::Solver solver(conjugo::Problem(3, [&](const double *in, double *out) {
        if (fails) throw Own();
        for (int i = 0; i < 3; i++) out[i] = (i + 1) * in[i];
    }));
    CHECK(throws<Own>([&] { solver.solve(b, x); }));
    fails = false;
    CHECK(throws<Own>([&] { solver.solve(b, x, [](const conjugo_progress &) -> bool { throw Own(); }); }));
    conjugo::Solver moved = std::move(solver);
    CHECK(moved.solve(b, x).history.size() == 3 && fabs(x[2] - 1.0 / 3) < 1e-7);
}
