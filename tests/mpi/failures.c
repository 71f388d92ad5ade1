/* A fault on the last rank alone must end every rank's call alike, and leave the next call working. */

#include <math.h>
#include <stdio.h>

#include <conjugo_mpi.h>

#include "../c/programs/check.h"

enum { ROWS = 20000 };
static int32_t start[ROWS + 1], column[3 * ROWS];
static double value[3 * ROWS], b[ROWS], x[ROWS];
static int rank, ranks;

static int32_t copy_until_zero(void *calls_left, size_t n, const double *r, double *z) {
    memcpy(z, r, n * sizeof *r);
    return rank == ranks - 1 && --*(int *)calls_left == 0 ? 42 : 0;
}

static int failed_with(conjugo_status status, conjugo_status expected, const char *cause) {
    return status == expected && strstr(conjugo_last_error(), cause);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int is_last = rank == ranks - 1, n = ROWS * ranks, entries = 0;
    for (int i = 0; i < ROWS; i++) {
        /* Each row is tied to the same row of the next and last ranks, so messages are long. */
        for (int j = rank * ROWS + i - ROWS, k = 0; k < 3; j += ROWS, k++) {
            if (j >= 0 && j < n) column[entries] = j, value[entries++] = k == 1 ? 2.5 + i % 50 : -1;
        }
        start[i + 1] = entries;
        b[i] = sin(i + rank);
    }
    conjugo_options *options = conjugo_options_new();
    REFUSED(conjugo_options_set_mpi(options, MPI_COMM_NULL), "intracommunicator");
    CHECK(conjugo_options_set_mpi(options, MPI_COMM_WORLD) == CONJUGO_OK);

    conjugo_status status = conjugo_solve_csr_i32(ROWS, start, is_last ? NULL : column, value, b, x, options, NULL);
    CHECK(failed_with(status, CONJUGO_ERROR_INVALID, "column"));

    double first = value[0];
    if (is_last) value[0] = NAN;
    status = conjugo_solve_csr_i32(ROWS, start, column, value, b, x, options, NULL);
    CHECK(failed_with(status, CONJUGO_ERROR_INVALID, "is NaN"));
    value[0] = first;

    int calls_left = 3;
    conjugo_problem problem = {
        .matrix = {.rows = ROWS, .columns = (size_t)n, .entries = (size_t)entries, .outer = start, .inner = column, .value = value},
        .preconditioner = {copy_until_zero, &calls_left}};
    CHECK(failed_with(conjugo_solve(&problem, 1, b, x, options, NULL, NULL), CONJUGO_ERROR_CALLBACK, "42"));
    CHECK(x[0] == 0 && x[ROWS - 1] == 0);

    CHECK(conjugo_solve_csr_i32(ROWS, start, column, value, b, x, options, NULL) == CONJUGO_OK);
    conjugo_options_free(options);
    return MPI_Finalize();
}
