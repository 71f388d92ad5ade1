/* Thousands of set-ups and solves leave resident memory where it was. */
#include "check.h"

enum { SIDE = 20, N = SIDE * SIDE };

static int32_t row[7 * N], column[7 * N];
static double value[7 * N], ones[N], x[N];
static size_t entries;

static void add(int i, int j, double v) { row[entries] = i, column[entries] = j, value[entries++] = v; }

static long resident_kb(void) {
    char line[256];
    long kb = 0;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status) && sscanf(line, "VmRSS: %ld", &kb) != 1) continue;
    fclose(status);
    CHECK(kb > 0);
    return kb;
}

int main(void) {
    for (int i = 0; i < N; i++) {
        const int neighbours[] = {i % SIDE > 0 ? i - 1 : -1, i - SIDE};
        add(i, i, ones[i] = 1);
        for (int k = 0; k < 2; k++) {
            const int j = neighbours[k];
            if (j >= 0) add(i, i, 1), add(j, j, 1), add(i, j, -1);
        }
    }
    const conjugo_problem problem = {.matrix = {.rows = N, .columns = N, .entries = entries, .outer = row, .inner = column,
                                                .value = value, .format = CONJUGO_TRIPLETS, .stored = CONJUGO_LOWER}};
    conjugo_solver *kept, *fresh;
    conjugo_report report = {.size = sizeof report};
    long settled = 0;
    CHECK(conjugo_solver_new(&problem, NULL, &kept) == CONJUGO_OK);
    for (int round = 1; round <= 2000; round++) {
        CHECK(conjugo_solver_update(kept, &problem.matrix) == CONJUGO_OK);
        CHECK(conjugo_solver_new(&problem, NULL, &fresh) == CONJUGO_OK);
        CHECK(conjugo_solver_solve(round % 2 ? kept : fresh, 1, ones, x, NULL, NULL, &report) == CONJUGO_OK);
        for (int i = 0; i < N; i++) CHECK(fabs(x[i] - 1) < 1e-6);
        conjugo_solver_free(fresh);
        if (round == 100) settled = resident_kb();
    }
    CHECK(resident_kb() - settled < 1000);
    return conjugo_solver_free(kept);
}
