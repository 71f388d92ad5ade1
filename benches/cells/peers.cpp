// The peers of table.py's compiled rows.
#define GLOG_USE_GLOG_EXPORT
#include <ceres/ceres.h>
#include <lbfgs.h>

#include <Eigen/Sparse>

#include "eigen.hpp"

extern "C" void eigen_cg(const task *t) { solve_by<Eigen::ConjugateGradient<Sparse, Eigen::Lower | Eigen::Upper>>(t); }

extern "C" void eigen_ldlt(const task *t) {
    View(t->x, t->n) = Eigen::SimplicialLDLT<Sparse>(matrix(t)).solve(View(t->data, t->n));
}

extern "C" void liblbfgs(const task *t) {
    const auto evaluate = [](void *user, const double *x, double *g, int, double) {
        return springs(static_cast<task *>(user), x, g);
    };
    const auto has_arrived = [](void *user, const double *, const double *g, double, double, double, double, int n, int, int) -> int {
        return std::all_of(g, g + n, [=](double entry) { return std::abs(entry) <= static_cast<task *>(user)->tolerance; });
    };
    lbfgs_parameter_t settings;
    lbfgs_parameter_init(&settings);
    settings.epsilon = 0;
    lbfgs(t->n, t->x, nullptr, evaluate, has_arrived, const_cast<task *>(t), &settings);
}

struct Leg : ceres::SizedCostFunction<5, 2, 2> {
    double *measured;

    explicit Leg(double *measured) : measured(measured) {}
    bool Evaluate(const double *const *ends, double *r, double **jacobians) const override {
        return leg(measured, ends, r, jacobians);
    }
};

static void fit(const task *t, ceres::LinearSolverType solver, int threads) {
    ceres::Problem problem;
    for (int k = 0; k + 1 < t->n / 2; k++) problem.AddResidualBlock(new Leg(t->data + 5 * k), nullptr, t->x + 2 * k, t->x + 2 * k + 2);
    ceres::Solver::Options options;
    options.linear_solver_type = solver, options.num_threads = threads;
    options.function_tolerance = t->tolerance, options.parameter_tolerance = 0, options.logging_type = ceres::SILENT;
    ceres::Solver::Summary summary;
    ceres::Solve(options, &problem, &summary);
}

extern "C" void ceres_dense(const task *t) { fit(t, ceres::DENSE_NORMAL_CHOLESKY, 1); }
extern "C" void ceres_sparse(const task *t) { fit(t, ceres::SPARSE_NORMAL_CHOLESKY, t->threads); }
extern "C" void ceres_cg(const task *t) { fit(t, ceres::CGNR, t->threads); }
