#include "draw.h"

static int32_t multiply(void *user, size_t n, const double *x, double *y) {
    const double *diagonal = user;
    EACH(i, n) y[i] = diagonal[i] * x[i];
    return 0;
}

static dense operator_of(const conjugo_problem *p) {
    dense a = {0};
    if (p->matrix_free.apply) {
        EACH(i, p->unknowns) a.size[i][i] = fabsl(a.sum[i][i] = ((const double *)p->matrix_free.user)[i]);
        return a;
    }
    dense w = densely(&p->matrix);
    if (!p->laplacian) return w;
    EACH(i, p->matrix.rows) EACH(j, p->matrix.rows) if (i != j) {
        a.sum[i][i] -= a.sum[i][j] = -fmaxl(w.sum[i][j], w.sum[j][i]);
        a.size[i][i] += a.size[i][j] = fmaxl(w.size[i][j], w.size[j][i]);
    }
    return a;
}

/* Recomputes the stopping test in extended precision, allowing for the rounding of doubles. */
static void check_answer(const conjugo_problem *p, const settings *s, size_t n, const double *b, const double *x) {
    dense a = operator_of(p);
    bool is_fixed[MOST] = {0};
    EACH(k, p->fixed_count) {
        size_t i = p->fixed_unknowns[k] - p->matrix.base;
        CHECK(i < n && x[i] == p->fixed_values[k]);
        is_fixed[i] = true;
    }
    long double residual = 0, load = 0, size = 0;
    EACH(i, n) if (!is_fixed[i]) {
        long double r = b[i], f = b[i];
        CHECK(isfinite(x[i]));
        /* Any operator, even one with NaN in it, is taken to map zero to zero. */
        EACH(j, n) if (x[j] != 0) {
            r -= a.sum[i][j] * x[j], f -= is_fixed[j] * a.sum[i][j] * x[j];
            size += a.size[i][j] * fabs(x[j]);
        }
        residual += r * r, load += f * f, size += fabs(b[i]);
    }
    long double rounding = 64 * (DBL_EPSILON * size + 5e-324L);
    CHECK(s->is_projected || sqrtl(residual) <= fmaxl(s->rtol * sqrtl(load), s->atol) * (1 + 1e-9) + rounding);
}

static conjugo_problem problem(size_t n) {
    conjugo_problem p = {0};
    if (below(8) == 7) {
        p.unknowns = n, p.matrix_free = (conjugo_operator){multiply, numbers(n)};
        if (below(2)) p.diagonal = rarely() ? numbers(n) : p.matrix_free.user;
    } else {
        p.laplacian = below(4) == 3;
        p.matrix = matrix(n, rarely() ? below(MOST) : n, !p.laplacian || below(2), below(2) ? 0 : number());
    }
    if (below(8) == 7) p.preconditioner = (conjugo_operator){multiply, numbers(n)};
    if (below(4) == 3) {
        int64_t *unknowns = array((p.fixed_count = below(MOST)) * sizeof *unknowns);
        EACH(k, p.fixed_count) unknowns[k] = rarely() ? INT64_MIN + below(2) : (int)below(n + 1) + p.matrix.base;
        p.fixed_unknowns = unknowns, p.fixed_values = numbers(p.fixed_count);
    }
    if (below(8) == 7) p.null_count = below(3), p.null_space = numbers(n * p.null_count);
    if (below(8) == 7) p.near_null_count = below(9), p.near_null_space = numbers(n * p.near_null_count);
    if (below(8) == 7) {
        p.dimension = below(5), p.nodes = rarely() || !p.dimension ? below(MOST) : n / p.dimension;
        p.coordinates = numbers(p.nodes * p.dimension);
    }
    return p;
}

static void solve_with(conjugo_solver *solver, const conjugo_problem *p, const settings *s, size_t n) {
    size_t count = below(4) == 3 ? below(11) : 1;
    double *b = numbers(n * count), *start = below(2) ? b : numbers(n * count), *x = copy_of(start, n * count);
    const double *given = start == b ? x : b;
    conjugo_report reports[10] = {{.size = rarely() ? below(sizeof *reports) : sizeof *reports}};
    bool is_readable = reports[0].size == sizeof *reports;
    conjugo_status status = checked(solver ? conjugo_solver_solve(solver, count, given, x, NULL, monitor(), reports)
                                           : conjugo_solve(p, count, given, x, s->handle, monitor(), reports));
    if (status < 0) CHECK(!memcmp(x, start, n * count * sizeof *x));
    else EACH(k, count) if (status == CONJUGO_OK || (is_readable && reports[k].status == CONJUGO_OK)) {
        check_answer(p, s, n, b + k * n, x + k * n);
    }
}

static void use_again(conjugo_solver *solver, conjugo_problem *p, size_t n) {
    conjugo_matrix a = p->matrix;
    double *x = numbers(n), *values = numbers(p->fixed_count);
    conjugo_description description = {.size = sizeof description};
    switch (below(6)) {
        case 0: checked(conjugo_solver_multiply(solver, x, x)); return;
        case 1: checked(conjugo_solver_precondition(solver, x, x)); return;
        case 2: checked(conjugo_solver_describe(solver, &description)); return;
        case 3:
            if (checked(conjugo_solver_set_fixed_values(solver, values)) == CONJUGO_OK) p->fixed_values = values;
            return;
        case 4: a = matrix(rarely() ? below(MOST) : n, n, true, number()); break;
        default: a.value = values = a.entries ? copy_of(a.value, a.entries) : NULL;
            if (a.entries) values[below(a.entries)] *= number();
    }
    /* Fixed unknowns keep counting from the first matrix's base. */
    if (a.base != p->matrix.base && p->fixed_count) return;
    if (checked(conjugo_solver_update(solver, &a)) == CONJUGO_OK) p->matrix = a;
}

void solve(void) {
    size_t n = MOST - 1 - below(MOST);
    settings s = options();
    conjugo_problem p = problem(n);
    conjugo_solver *solver = NULL;
    if (below(2) == 0) solve_with(NULL, &p, &s, n);
    else if (checked(conjugo_solver_new(&p, s.handle, &solver)) == CONJUGO_OK) {
        for (int left = 1 + below(3); left > 0; left--) use_again(solver, &p, n), solve_with(solver, &p, &s, n);
    }
    checked(conjugo_solver_free(solver));
    conjugo_options_free(s.handle);
}
