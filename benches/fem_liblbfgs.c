/* liblbfgs on the energy of examples/nonlinear_fem.rs, to the same gradient norm.
 *
 *     cc -O3 -march=native benches/fem_liblbfgs.c -llbfgs -lm -o fem_liblbfgs
 *     ./fem_liblbfgs [SIDE] [DROP]
 */
#include <lbfgs.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LOAD 10.0

static int side, iterations;
static double target, gradient_norm;

static inline int is_free(int i, int j) { return i >= 0 && j >= 0 && i < side && j < side; }

/* The energy of the triangle whose right angle is at (i, j). Adds its forces to g. */
static inline double triangle(const double *u, double *g, int i, int j, int way, double cells) {
    int k = i * side + j, here = is_free(i, j), across = is_free(i, j + way), down = is_free(i + way, j);
    double z = here ? u[k] : 0, a = (across ? u[k + way] : 0) - z, b = (down ? u[k + way * side] : 0) - z;
    double stretch = a * a + b * b, stiffness = 0.5 + 0.5 * cells * stretch;
    if (here) g[k] -= stiffness * (a + b);
    if (across) g[k + way] += stiffness * a;
    if (down) g[k + way * side] += stiffness * b;
    return stretch * (0.25 + 0.125 * cells * stretch);
}

static double energy(void *user, const double *u, double *g, int n, double step) {
    double cells = (side + 1.0) * (side + 1.0), f = 0;
    for (int k = 0; k < n; k++) g[k] = -LOAD / cells, f += g[k] * u[k];
    for (int i = -1; i < side; i++) {
        double strip = 0;
        for (int j = -1; j < side; j++)
            strip += triangle(u, g, i, j, 1, cells) + triangle(u, g, i + 1, j + 1, -1, cells);
        f += strip;
    }
    return f;
}

static int has_arrived(void *user, const double *u, const double *g, double f, double u_norm, double g_norm,
                       double step, int n, int iteration, int trials) {
    gradient_norm = 0, iterations = iteration;
    for (int k = 0; k < n; k++) gradient_norm = fabs(g[k]) > gradient_norm ? fabs(g[k]) : gradient_norm;
    return gradient_norm <= target;
}

int main(int argc, char **argv) {
    side = argc > 1 ? atoi(argv[1]) : 1000;
    target = (argc > 2 ? atof(argv[2]) : 1e-3) * LOAD / ((side + 1.0) * (side + 1.0));
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    lbfgs_parameter_t parameters;
    lbfgs_parameter_init(&parameters);
    parameters.epsilon = 0;
    double f, *u = lbfgs_malloc(side * side);
    memset(u, 0, sizeof *u * side * side);
    lbfgs(side * side, u, &f, energy, has_arrived, NULL, &parameters);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%d unknowns: %s after %d iterations, f = %.6e, gradient %.2e, %.3f s\n", side * side,
           gradient_norm <= target ? "converged" : "stopped short", iterations, f, gradient_norm,
           end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec));
    lbfgs_free(u);
    return gradient_norm > target;
}
