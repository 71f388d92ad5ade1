/* What every compiled side of table.py is given. A side starts from x, and leaves its answer there. */
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int n, threads;
    double tolerance;
    /* A matrix in compressed rows, or a Jacobian's pattern. */
    int *row_start, *column;
    /* The matrix's entries; the right-hand side, the springs' places or the legs' measurements. */
    double *value, *data, *x;
} task;

/* The class Springs of contest.py. */
double springs(const task *t, const double *x, double *g);

/* The 5 residuals of a leg between two points of the plane, as Ceres' CostFunction::Evaluate writes them. */
bool leg(void *measured, const double *const *ends, double *r, double **jacobians);

#ifdef __cplusplus
}
#endif
