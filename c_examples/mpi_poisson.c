/* The 3-D Poisson problem on a grid of SIDE^3 points, with its rows spread over the ranks.
 *
 *     mpicc -O2 mpi_poisson.c $(pkg-config --cflags --libs conjugo) -o mpi_poisson
 *     mpiexec -n 4 ./mpi_poisson 100 */

#include <stdio.h>
#include <stdlib.h>

#include <conjugo_mpi.h>

/* A number in [-1, 1) that depends only on the row, so that any split of rows gives the same system. */
static double random_load(int64_t row) {
    uint64_t z = ((uint64_t)row + 1) * 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return (double)((z ^ z >> 31) >> 11) / 4503599627370496.0 - 1;
}

static void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    if (!memory) {
        fprintf(stderr, "the grid does not fit in memory\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    return memory;
}

int main(int argc, char **argv) {
    int rank, ranks, threading;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int64_t side = argc == 2 ? atoll(argv[1]) : 0;
    if (side < 1 || side > 20000) {
        if (rank == 0) fprintf(stderr, "usage: mpi_poisson SIDE, from 1 to 20000\n");
        MPI_Finalize();
        return 2;
    }

    /* This rank's rows. Columns count over the whole matrix. */
    int64_t n = side * side * side, first = n * rank / ranks, rows = n * (rank + 1) / ranks - first;
    int64_t *start = allocate(rows + 1, sizeof *start), *column = allocate(7 * rows, sizeof *column);
    double *value = allocate(7 * rows, sizeof *value), *b = allocate(rows, sizeof *b), *x = allocate(rows, sizeof *x);
    const int64_t step[7] = {-side * side, -side, -1, 0, 1, side, side * side};
    int64_t entries = 0;
    for (int64_t i = 0; i < rows; i++) {
        int64_t row = first + i, u = row % side, v = row / side % side, w = row / (side * side);
        const int is_inside[7] = {w > 0, v > 0, u > 0, 1, u < side - 1, v < side - 1, w < side - 1};
        for (int k = 0; k < 7; k++) {
            if (!is_inside[k]) continue;
            column[entries] = row + step[k];
            value[entries++] = k == 3 ? 6 : -1;
        }
        start[i + 1] = entries;
        b[i] = random_load(row);
    }
    conjugo_problem problem = {.matrix = {.rows = (size_t)rows, .columns = (size_t)n, .entries = (size_t)entries,
                                          .outer = start, .inner = column, .value = value,
                                          .outer_type = CONJUGO_INT64, .inner_type = CONJUGO_INT64}};

    conjugo_options *options = conjugo_options_new();
    conjugo_report report = {.size = sizeof report};
    conjugo_status status = conjugo_options_set_mpi(options, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime(), slowest;
    if (status == CONJUGO_OK) status = conjugo_solve(&problem, 1, b, x, options, NULL, &report);
    seconds += MPI_Wtime();
    MPI_Reduce(&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);

    /* Every rank has the same status, iterations and residual. */
    if (rank == 0 && status != CONJUGO_OK) fprintf(stderr, "%s\n", conjugo_last_error());
    if (rank == 0 && status >= 0) {
        printf("{\"iterations\": %zu, \"residual\": %.3e, \"seconds\": %.6f}\n", report.iterations, report.residual, slowest);
    }
    conjugo_options_free(options);
    free(start), free(column), free(value), free(b), free(x);
    MPI_Finalize();
    return status != CONJUGO_OK;
}
