/* The clock, and the functions that every compiled side calls. */
#include "task.h"

#include <math.h>
#include <string.h>
#include <time.h>

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

/* Runs a side for 10 ms, or else once, and writes its least and total times. */
void repeat(void (*side)(const task *), const task *t, const double *start, double times[2]) {
    for (times[0] = INFINITY, times[1] = 0; times[1] < 0.01;) {
        memcpy(t->x, start, t->n * sizeof *start);
        const double began = now();
        side(t);
        const double seconds = now() - began;
        times[0] = fmin(times[0], seconds), times[1] += seconds;
    }
}

double springs(const task *t, const double *x, double *g) {
    double f = 0, pull = 0;
    for (int i = 0; i < t->n; i++) {
        const double d = i + 1 < t->n ? x[i + 1] - x[i] : 0, e = x[i] - t->data[i], tension = d * (2 + d * d);
        f += e * e / 2 + d * d * (1 + d * d / 4);
        g[i] = e + pull - tension;
        pull = tension;
    }
    return f;
}

bool leg(void *measured, const double *const *ends, double *r, double **jacobians) {
    const double *m = measured, dx = ends[1][0] - ends[0][0], dy = ends[1][1] - ends[0][1];
    const double length = sqrt(dx * dx + dy * dy);
    for (int k = 0; k < 4; k++) r[k] = ends[k / 2][k % 2] - m[k];
    r[4] = 3 * length - m[4];
    for (int end = 0; jacobians && end < 2; end++) {
        double *j = jacobians[end], slope = (end ? 3 : -3) / length;
        if (!j) continue;
        memset(j, 0, 8 * sizeof *j);
        j[4 * end] = j[4 * end + 3] = 1, j[8] = slope * dx, j[9] = slope * dy;
    }
    return true;
}
