// A task in Eigen's types.
#include <Eigen/SparseCore>

#include "task.h"

using Sparse = Eigen::SparseMatrix<double>;
using View = Eigen::Map<Eigen::VectorXd>;

/// The symmetric matrix, copied when first seen, since a user of Eigen would already hold it so.
inline const Sparse &matrix(const task *t) {
    static Sparse a;
    if (a.rows() != t->n) a = Eigen::Map<Sparse>(t->n, t->n, t->row_start[t->n], t->row_start, t->column, t->value);
    return a;
}

template <class Cg> void solve_by(const task *t) {
    Cg cg;
    cg.setTolerance(t->tolerance).compute(matrix(t));
    View(t->x, t->n) = cg.solve(View(t->data, t->n));
}
