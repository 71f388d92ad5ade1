// table.py's rows for C++.
#include <conjugo_eigen.hpp>

#include "eigen.hpp"

extern "C" void solve(const task *t) {
    using Indices = Eigen::Map<Eigen::VectorXi>;
    const int entries = t->row_start[t->n];
    const Indices row_start(t->row_start, t->n + 1), column(t->column, entries);
    View value(t->value, entries), b(t->data, t->n), x(t->x, t->n);
    conjugo::solve(conjugo::csr(t->n, row_start, column, value), b, x);
}

extern "C" void as_eigen(const task *t) { solve_by<conjugo::ConjugateGradient<Sparse, Eigen::Lower | Eigen::Upper>>(t); }

extern "C" void minimize(const task *t) {
    View x(t->x, t->n);
    const auto f = [t](const double *at, double *g) { return springs(t, at, g); };
    conjugo::minimize(f, x, conjugo::Options().set("gtol", t->tolerance));
}

extern "C" void fit(const task *t) {
    conjugo::Blocks problem(conjugo::Callbacks::thread_safe);
    for (int k = 0; k + 1 < t->n / 2; k++) {
        const auto evaluate = [measured = t->data + 5 * k](auto... arguments) { return leg(measured, arguments...); };
        problem.add(conjugo::cost<5, 2, 2>(evaluate), t->x + 2 * k, t->x + 2 * k + 2);
    }
    problem.solve(conjugo::Options().set("ftol", t->tolerance));
}
