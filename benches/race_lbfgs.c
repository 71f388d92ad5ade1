/* One run for race_lbfgs.py: `race_lbfgs SOLVER OBJECTIVE SIDE` prints the seconds to the goal, or inf. */
#include <conjugo.h>
#include <lbfgs.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int side, n;
static double *start, goal, reached_at = INFINITY;
static double (*function)(const double *x, double *g);

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

/* Rosenbrock's valley for each pair of unknowns, each pair with its own start. */
static double valleys(const double *x, double *g) {
    double f = 0;
    for (int i = 0; i < n; i += 2) {
        double along = 1 - x[i], across = x[i + 1] - x[i] * x[i];
        f += along * along + 100 * across * across;
        g[i] = -2 * along - 400 * x[i] * across, g[i + 1] = 200 * across;
    }
    return f;
}

/* Adds sqrt(bend^2 + d^2) - bend for the difference d along each edge of the grid. */
static double edges(const double *x, double *g, double bend) {
    double f = 0;
    for (int row = 0; row < side; row++) {
        for (int way = 0; way < (row + 1 < side ? 2 : 1); way++) {
            int step = way ? side : 1, last = (row + 1) * side - !way;
            for (int i = row * side; i < last; i++) {
                double d = x[i + step] - x[i], length = sqrt(bend * bend + d * d);
                f += d * d / (length + bend), g[i] -= d / length, g[i + step] += d / length;
            }
        }
    }
    return f;
}

/* Total-variation smoothing of the starting image. */
static double smoothing(const double *x, double *g) {
    double f = 0;
    for (int i = 0; i < n; i++) g[i] = 4 * (x[i] - start[i]), f += 2 * (x[i] - start[i]) * (x[i] - start[i]);
    return f + edges(x, g, 0.02);
}

/* A softening membrane, which is held by springs along two edges and pressed from below. */
static double membrane(const double *x, double *g) {
    double f = 0, load = 1.0 / side;
    for (int i = 0; i < n; i++) {
        double spring = i < side || i >= n - side ? x[i] : 0;
        g[i] = spring - load, f += spring * spring / 2 - load * x[i];
    }
    return f + edges(x, g, 1);
}

static double largest(const double *g) {
    double most = 0;
    for (int i = 0; i < n; i++) most = fabs(g[i]) <= most ? most : isnan(g[i]) ? INFINITY : fabs(g[i]);
    return most;
}

static int is_over(void) { return reached_at < INFINITY; }

static double watched(const double *x, double *g) {
    double f = function(x, g);
    if (largest(g) <= goal && !is_over()) reached_at = now();
    return f;
}

static int32_t for_conjugo(void *user, size_t count, const double *x, double *f, double *g) {
    *f = watched(x, g);
    return is_over();
}

static double for_liblbfgs(void *user, const double *x, double *g, int count, double step) { return watched(x, g); }

static int liblbfgs_progress(void *user, const double *x, const double *g, double f, double x_norm, double g_norm,
                             double step, int count, int iteration, int trials) {
    return is_over();
}

int main(int count, char **words) {
    if (count != 4) return 2;
    function = !strcmp(words[2], "valleys") ? valleys : !strcmp(words[2], "smoothing") ? smoothing : membrane;
    side = atoi(words[3]), n = side * side;
    double *x = lbfgs_malloc(n), *g = lbfgs_malloc(n);
    start = lbfgs_malloc(n);
    for (int i = 0; i < n; i++) {
        double noise = drand48() - 0.5, square = (i / side / 40 + i % side / 40) % 2;
        x[i] = start[i] = function == valleys ? (i % 2 ? 1 : -1.2) + 0.2 * noise : function == smoothing ? square + noise : 0;
    }
    function(x, g);
    goal = 1e-5 * largest(g);

    double began = now();
    if (!strcmp(words[1], "conjugo")) {
        conjugo_objective objective = {.unknowns = n, .evaluate = for_conjugo};
        conjugo_options *options = conjugo_options_new();
        conjugo_options_set(options, "memory", "10");
        conjugo_options_set(options, "gtol", "0");
        conjugo_minimize(&objective, x, options, NULL, NULL);
    } else {
        lbfgs_parameter_t settings;
        lbfgs_parameter_init(&settings);
        settings.m = 10, settings.epsilon = 0, settings.max_iterations = 100000;
        lbfgs(n, x, NULL, for_liblbfgs, liblbfgs_progress, NULL, &settings);
    }
    printf("%g\n", reached_at - began);
}
