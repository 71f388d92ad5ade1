/* Rosenbrock's function: by L-BFGS, within bounds, by Newton's method, and stopped by its callback. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>

typedef struct {
    int calls_left;
    double hessian[4];
} state;

static int32_t rosenbrock(void *user, size_t n, const double *x, double *f, double *g) {
    double a = 1 - x[0], b = x[1] - x[0] * x[0];
    (void)n;
    *f = a * a + 100 * b * b;
    g[0] = -2 * a - 400 * x[0] * b;
    g[1] = 200 * b;
    return --((state *)user)->calls_left == 0;
}

static int32_t hessian(void *user, size_t n, const double *x, conjugo_hessian *out) {
    double *h = ((state *)user)->hessian;
    (void)n;
    h[0] = 2 - 400 * x[1] + 1200 * x[0] * x[0];
    h[1] = h[2] = -400 * x[0];
    h[3] = 200;
    out->dense = h;
    return 0;
}

/* Minimises from (-1.2, 1), and returns the first unknown. */
static double run(const conjugo_objective *objective, const conjugo_options *options, conjugo_status expected) {
    double x[2] = {-1.2, 1};
    conjugo_minimum report = {.size = sizeof report};
    conjugo_status status = conjugo_minimize(objective, x, options, NULL, &report);
    printf("%s at (%g, %g) after %zu calls\n", conjugo_status_name(status), x[0], x[1], report.evaluations);
    return status == expected && report.value < 24.2 ? x[0] : NAN;
}

int main(void) {
    state data = {.calls_left = 5};
    conjugo_objective objective = {.unknowns = 2, .evaluate = rosenbrock, .user = &data};
    int ok = !isnan(run(&objective, NULL, CONJUGO_STOPPED)) && data.calls_left == 0;

    ok &= conjugo_check_gradient(&objective, (double[]){0.5, 2}, NULL) == CONJUGO_OK;
    ok &= fabs(run(&objective, NULL, CONJUGO_OK) - 1) < 1e-7;

    conjugo_options *newton = conjugo_options_new();
    conjugo_options_set(newton, "method", "newton");
    objective.hessian = hessian;
    ok &= fabs(run(&objective, newton, CONJUGO_OK) - 1) < 1e-7;
    conjugo_options_free(newton);

    const double upper[2] = {0.6, INFINITY};
    objective.upper = upper;
    ok &= run(&objective, NULL, CONJUGO_OK) == 0.6;
    return !ok;
}
