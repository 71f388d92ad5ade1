/* Effective resistances in a ring of unit resistors: one set-up, many solves.
 *
 * The edges go in as they are. conjugo builds the Laplacian and finds its null space, so no vertex
 * is grounded. Between vertices k apart the exact resistance is k (N - k) / N. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>

enum { N = 10000 };

static int32_t from[N], to[N];
static double conductance[N], current[N], voltage[N];

int main(void) {
    for (int i = 0; i < N; i++) {
        from[i] = i;
        to[i] = (i + 1) % N;
        conductance[i] = 1;
    }
    const conjugo_problem problem = {
        .matrix = {.format = CONJUGO_TRIPLETS, .rows = N, .columns = N, .entries = N,
                   .outer = from, .inner = to, .value = conductance},
        .laplacian = 1,
    };
    conjugo_solver *solver;
    conjugo_status status = conjugo_solver_new(&problem, NULL, &solver);

    double error = 0;
    for (int k = 1; k < N && status == CONJUGO_OK; k *= 10) {
        current[0] = 1;
        current[k] = -1;
        status = conjugo_solver_solve(solver, 1, current, voltage, NULL, NULL, NULL);
        current[k] = 0;
        const double resistance = voltage[0] - voltage[k];
        printf("vertices 0 and %4d: %.4f ohm\n", k, resistance);
        error = fmax(error, fabs(resistance / (k * (N - k) / (double)N) - 1));
    }
    if (status != CONJUGO_OK) fprintf(stderr, "%s\n", conjugo_last_error());
    conjugo_solver_free(solver);
    return status == CONJUGO_OK && error < 1e-6 ? 0 : 1;
}
