/* Linear finite elements for -u'' = f on the unit square, from element matrices to a checked answer.
 *
 * Element entries go in as triplets, which conjugo sums. The boundary goes in as fixed unknowns, so
 * the matrix needs no editing. The exact solution is u = x^2 + y^2, which this mesh reproduces. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>

enum { CELLS = 64, SIDE = CELLS + 1, NODES = SIDE * SIDE, ENTRIES = 2 * 9 * CELLS * CELLS };

static int32_t row[ENTRIES], column[ENTRIES];
static int64_t boundary[4 * CELLS];
static double value[ENTRIES], load[NODES], u[NODES], boundary_value[4 * CELLS];
static size_t entries;

static double x_of(int node) { return (double)(node % SIDE) / CELLS; }
static double y_of(int node) { return (double)(node / SIDE) / CELLS; }
static double exact(int node) { return x_of(node) * x_of(node) + y_of(node) * y_of(node); }

static void add_triangle(int a, int b, int c) {
    const int node[3] = {a, b, c};
    const double dx[3] = {x_of(c) - x_of(b), x_of(a) - x_of(c), x_of(b) - x_of(a)};
    const double dy[3] = {y_of(c) - y_of(b), y_of(a) - y_of(c), y_of(b) - y_of(a)};
    const double area = fabs(dx[0] * dy[1] - dy[0] * dx[1]) / 2;
    for (int i = 0; i < 3; i++) {
        load[node[i]] += -4.0 * area / 3;
        for (int j = 0; j < 3; j++, entries++) {
            row[entries] = node[i];
            column[entries] = node[j];
            value[entries] = (dx[i] * dx[j] + dy[i] * dy[j]) / (4 * area);
        }
    }
}

int main(void) {
    size_t fixed = 0;
    for (int node = 0; node < NODES; node++) {
        const int i = node % SIDE, j = node / SIDE;
        if (i < CELLS && j < CELLS) {
            add_triangle(node, node + 1, node + SIDE + 1);
            add_triangle(node, node + SIDE + 1, node + SIDE);
        }
        if (i % CELLS == 0 || j % CELLS == 0) {
            boundary[fixed] = node;
            boundary_value[fixed++] = exact(node);
        }
    }

    const conjugo_problem problem = {
        .matrix = {.format = CONJUGO_TRIPLETS, .rows = NODES, .columns = NODES, .entries = entries,
                   .outer = row, .inner = column, .value = value},
        .fixed_count = fixed, .fixed_unknowns = boundary, .fixed_values = boundary_value,
    };
    conjugo_report report = {.size = sizeof report};
    if (conjugo_solve(&problem, 1, load, u, NULL, NULL, &report) != CONJUGO_OK) {
        fprintf(stderr, "%s\n", conjugo_last_error());
        return 1;
    }

    double error = 0;
    for (int node = 0; node < NODES; node++) error = fmax(error, fabs(u[node] - exact(node)));
    printf("%s, with %s\nlargest error %.1e\n", report.message, report.preconditioner, error);
    return error < 1e-5 ? 0 : 1;
}
