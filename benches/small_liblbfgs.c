/* Small minimisations from C, beside liblbfgs. Both keep their defaults, but stop at one gradient norm.
 *
 *     cargo build --release
 *     cc -O3 -Iinclude benches/small_liblbfgs.c target/release/libconjugo.a -llbfgs -lm -o small_liblbfgs
 */
#include <conjugo.h>
#include <lbfgs.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#define GTOL 1e-6

typedef double function(size_t n, const double *x, double *g);

/* Rosenbrock's valley, chained through all the unknowns. */
static double valley(size_t n, const double *x, double *g) {
    double f = g[0] = 0;
    for (size_t i = 0; i + 1 < n; i++) {
        double a = 1 - x[i], b = x[i + 1] - x[i] * x[i];
        f += a * a + 100 * b * b;
        g[i] += -2 * a - 400 * x[i] * b;
        g[i + 1] = 200 * b;
    }
    return f;
}

/* A chain of springs that stiffen, each pulled towards its own place. */
static double springs(size_t n, const double *x, double *g) {
    double f = 0, pull = 0;
    for (size_t i = 0; i < n; i++) {
        double d = i + 1 < n ? x[i + 1] - x[i] - 1 : 0, e = x[i] - i, tension = 20 * d + 4 * d * d * d;
        f += 0.5 * e * e + 10 * d * d + d * d * d * d;
        g[i] = e + pull - tension;
        pull = tension;
    }
    return f;
}

static function *current;
static int evaluations;

static int32_t for_conjugo(void *user, size_t n, const double *x, double *f, double *g) {
    evaluations++;
    *f = current(n, x, g);
    return 0;
}

static double for_liblbfgs(void *user, const double *x, double *g, int n, double step) {
    evaluations++;
    return current(n, x, g);
}

static int has_arrived(void *user, const double *x, const double *g, double f, double x_norm, double g_norm,
                       double step, int n, int iteration, int trials) {
    for (int i = 0; i < n; i++)
        if (fabs(g[i]) > GTOL) return 0;
    return 1;
}

/* The least time of a solve in microseconds, by liblbfgs if there are no options; NaN if it fails. */
static double microseconds(int n, const conjugo_options *options) {
    double least = INFINITY, f, *x = lbfgs_malloc(n);
    conjugo_objective objective = {.unknowns = n, .evaluate = for_conjugo};
    lbfgs_parameter_t parameters;
    lbfgs_parameter_init(&parameters);
    parameters.epsilon = 0;
    for (int run = 0; run < 200 && !isnan(least); run++) {
        for (int i = 0; i < n; i++) x[i] = i % 2 ? 1 : -1.2;
        struct timespec start, end;
        evaluations = 0;
        clock_gettime(CLOCK_MONOTONIC, &start);
        int arrived = options ? conjugo_minimize(&objective, x, options, NULL, NULL) == CONJUGO_OK
                              : lbfgs(n, x, &f, for_liblbfgs, has_arrived, NULL, &parameters) >= 0;
        clock_gettime(CLOCK_MONOTONIC, &end);
        least = arrived ? fmin(least, 1e6 * (end.tv_sec - start.tv_sec) + 1e-3 * (end.tv_nsec - start.tv_nsec)) : NAN;
    }
    lbfgs_free(x);
    return least;
}

int main(void) {
    conjugo_options *options = conjugo_options_new();
    conjugo_options_set_number(options, "gtol", GTOL);
    const int sizes[] = {2, 3, 5, 10, 20, 30, 31, 40, 50, 100}, count = sizeof sizes / sizeof *sizes;
    puts("function unknowns  conjugo: us, calls  liblbfgs: us, calls  speed-up");
    for (int k = 0; k < 2 * count; k++) {
        current = k < count ? valley : springs;
        int n = sizes[k % count];
        double ours = microseconds(n, options);
        printf("%-8s %8d %12.2f %6d", k < count ? "valley" : "springs", n, ours, evaluations);
        double theirs = microseconds(n, NULL);
        printf(" %13.2f %6d %9.2f\n", theirs, evaluations, theirs / ours);
    }
    conjugo_options_free(options);
}
