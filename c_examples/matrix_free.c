/* One implicit step of heat flow in a cube, with a seven-point stencil and no matrix. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>

enum { SIDE = 32, N = SIDE * SIDE * SIDE };

static double before[N], after[N];

/* y = x + rate * (the Laplacian of x). The walls are insulated. */
static int32_t stencil(void *user, size_t n, const double *x, double *y) {
    const double rate = *(const double *)user;
    for (size_t i = 0; i < n; i++) {
        double outflow = 0;
        for (size_t stride = 1; stride < n; stride *= SIDE) {
            const size_t place = i / stride % SIDE;
            if (place > 0) outflow += x[i] - x[i - stride];
            if (place < SIDE - 1) outflow += x[i] - x[i + stride];
        }
        y[i] = x[i] + rate * outflow;
    }
    return 0;
}

static int32_t show(void *user, const conjugo_progress *progress) {
    (void)user;
    if (progress->iteration % 20 == 0) printf("%4zu  %.1e\n", progress->iteration, progress->residual);
    return 0;
}

int main(void) {
    double rate = 5;
    const conjugo_problem problem = {.matrix_free = {stencil, &rate}, .unknowns = N};
    const conjugo_monitor monitor = {.observe = show};
    before[N / 2 + SIDE * SIDE / 2 + SIDE / 2] = 1;

    conjugo_options *options = conjugo_options_new();
    conjugo_status status = conjugo_options_set_number(options, "rtol", 1e-10);
    if (status == CONJUGO_OK) status = conjugo_solve(&problem, 1, before, after, options, &monitor, NULL);
    conjugo_options_free(options);
    if (status != CONJUGO_OK) {
        fprintf(stderr, "%s\n", conjugo_last_error());
        return 1;
    }

    double heat = 0;
    for (int i = 0; i < N; i++) heat += after[i];
    printf("total heat %.9f\n", heat);
    return fabs(heat - 1) < 1e-7 ? 0 : 1;
}
