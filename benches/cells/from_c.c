/* table.py's rows for C. It checks the answers, so statuses are not read. */
#include <conjugo.h>

#include "task.h"

static conjugo_options *with(const char *name, double value) {
    conjugo_options *options = conjugo_options_new();
    conjugo_options_set_number(options, name, value);
    return options;
}

void solve(const task *t) { conjugo_solve_csr_i32(t->n, t->row_start, t->column, t->value, t->data, t->x, NULL, NULL); }

static int32_t evaluate(void *t, size_t n, const double *x, double *f, double *g) {
    *f = springs(t, x, g);
    return 0;
}

void minimize(const task *t) {
    conjugo_options *options = with("gtol", t->tolerance);
    conjugo_minimize(&(conjugo_objective){.unknowns = t->n, .evaluate = evaluate, .user = (void *)t}, t->x, options, NULL, NULL);
    conjugo_options_free(options);
}

void fit(const task *t) {
    const size_t points = t->n / 2, sizes[] = {2, 2};
    const conjugo_cost cost = {leg, 5, 2, sizes};
    conjugo_options *options = with("ftol", t->tolerance);
    conjugo_blocks *blocks = conjugo_blocks_new(true);
    for (size_t k = 0; k < points; k++) conjugo_blocks_add_parameters(blocks, t->x + 2 * k, 2, NULL);
    for (size_t k = 0; k + 1 < points; k++)
        conjugo_blocks_add_residuals(blocks, &cost, 1, (size_t[]){k, k + 1}, t->data + 5 * k, 0, NULL);
    conjugo_blocks_solve(blocks, options, NULL, NULL);
    for (size_t k = 0; k < points; k++) conjugo_blocks_values(blocks, k, t->x + 2 * k);
    conjugo_blocks_free(blocks);
    conjugo_options_free(options);
}
