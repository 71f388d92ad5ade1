#include "draw.h"

/* Residual i is b[i] + the sum over j of a[i][j] (x[j] + bend x[j]^2). */
typedef struct {
    size_t m, n;
    const double *a, *b;
    double bend;
} model;

static int32_t residuals(void *user, size_t n, const double *x, size_t m, double *r) {
    const model *f = user;
    CHECK(m == f->m && n == f->n);
    EACH(i, m) {
        r[i] = f->b[i];
        EACH(j, n) r[i] += f->a[i * n + j] * x[j] * (1 + f->bend * x[j]);
    }
    return 0;
}

/* Wrong for a pattern that is not full. */
static int32_t jacobian(void *user, size_t n, const double *x, size_t count, double *out) {
    const model *f = user;
    CHECK(count <= f->m * n);
    EACH(k, count) out[k] = f->a[k] * (1 + 2 * f->bend * x[k % n]);
    return 0;
}

static int32_t product(void *user, const double *x, int32_t transposed, const double *v, double *out) {
    const model *f = user;
    EACH(k, transposed ? f->n : f->m) out[k] = 0;
    EACH(i, f->m) EACH(j, f->n) {
        out[transposed ? j : i] += f->a[i * f->n + j] * (1 + 2 * f->bend * x[j]) * v[transposed ? i : j];
    }
    return 0;
}

void fit(void) {
    size_t m = below(MOST), n = below(6);
    settings s = options();
    model f = {m, n, .a = numbers(m * n), .b = numbers(m), .bend = number()};
    conjugo_fit_problem p = {.residual_count = m, .parameter_count = n, .residuals = rarely() ? NULL : residuals, .user = &f};
    conjugo_matrix pattern;
    if (below(2)) p.jacobian = jacobian;
    if (below(4) == 3) pattern = matrix(m, rarely() ? below(MOST) : n, false, 1), p.pattern = &pattern;
    if (below(4) == 3) p.product = product;
    if (below(4) == 3) p.weights = numbers(m);
    if (below(4) == 3) p.loss = below(5), p.loss_scale = number();
    bounds(n, &p.lower, &p.upper);
    double *x = numbers(n), r[MOST];
    conjugo_statistics statistics = {.unit_covariance = array(n * n * sizeof *x), .standard_errors = array(n * sizeof *x)};
    conjugo_fit_report report = {.size = sizeof report};
    if (checked(conjugo_least_squares(&p, x, s.handle, monitor(), below(2) ? &statistics : NULL, &report)) == CONJUGO_OK) {
        long double cost = 0;
        residuals(&f, n, x, m, r);
        EACH(i, m) cost += powl(r[i] * (long double)(p.weights ? p.weights[i] : 1), 2) / 2;
        CHECK(isfinite(report.cost) && (p.loss || fabsl(cost - report.cost) <= 1e-12 * cost + DBL_MIN));
        EACH(j, n) CHECK(isfinite(x[j]) && (!p.lower || (p.lower[j] <= x[j] && x[j] <= p.upper[j])));
    }
    conjugo_options_free(s.handle);
}

void fit_linear(void) {
    size_t m = below(MOST), n = below(MOST);
    settings s = options();
    conjugo_matrix a = matrix(m, n, false, 0);
    double *b = numbers(m), *x = numbers(n), damping = below(2) ? number() : 0;
    if (checked(conjugo_linear_least_squares(&a, b, damping, x, s.handle, NULL)) == CONJUGO_OK) {
        densely(&a);
        EACH(j, n) CHECK(isfinite(x[j]));
    }
    conjugo_options_free(s.handle);
}

typedef struct {
    conjugo_cost cost;
    size_t sizes[6];
    double slope, target;
} term;

static bool evaluate(void *user, const double *const *x, double *r, double **jacobians) {
    const term *t = user;
    EACH(i, t->cost.residual_count) {
        r[i] = -t->target;
        EACH(k, t->cost.block_count) EACH(j, t->sizes[k]) {
            double slope = (i + k + j) % 3 ? t->slope : 1;
            r[i] += slope * x[k][j];
            if (jacobians && jacobians[k]) jacobians[k][i * t->sizes[k] + j] = slope;
        }
    }
    return true;
}

/* Only the first `sizes[1]` of a block's `sizes[0]` values move. */
static int32_t plus(void *user, const double *x, const double *delta, double *out) {
    const size_t *sizes = user;
    if (delta) EACH(i, sizes[0]) out[i] = x[i] + (i < sizes[1] ? delta[i] : 0);
    else EACH(i, sizes[0]) EACH(j, sizes[1]) out[i * sizes[1] + j] = i == j;
    return 0;
}

static void add_terms(conjugo_blocks *blocks, const size_t *sizes, size_t count) {
    term *t = array(sizeof *t);
    size_t ids[12], copies = (1 + below(3)) % 3;
    t->cost = (conjugo_cost){evaluate, (2 + below(5)) % 5, (1 + below(7)) % 7, t->sizes};
    t->slope = number(), t->target = number();
    EACH(k, copies * t->cost.block_count) ids[k] = below(count + rarely());
    EACH(k, t->cost.block_count) t->sizes[k] = !copies || rarely() ? below(9) : sizes[ids[k]];
    checked(conjugo_blocks_add_residuals(blocks, &t->cost, copies, ids, t, 0, NULL));
}

void fit_blocks(void) {
    enum { STEPS = 40 };
    settings s = options();
    conjugo_blocks *blocks = conjugo_blocks_new(false);
    size_t sizes[STEPS + 1] = {0}, count = 0;
    for (int left = below(STEPS); left > 0; left--) {
        size_t id = below(count + 1), size = below(10), *pair = array(2 * sizeof *pair);
        const double *lower = NULL, *upper = NULL;
        conjugo_statistics statistics = {.unit_covariance = array(18 * 18 * sizeof(double))};
        switch (below(18)) {
            case 0 ... 2:
                if (checked(conjugo_blocks_add_parameters(blocks, numbers(size), size, &id)) == CONJUGO_OK) sizes[count++] = size;
                break;
            case 3 ... 6: add_terms(blocks, sizes, count); break;
            case 7: checked(conjugo_blocks_set_values(blocks, id, numbers(sizes[id]))); break;
            case 8: checked(conjugo_blocks_set_fixed(blocks, id, size % 2)); break;
            case 9: bounds(sizes[id], &lower, &upper), checked(conjugo_blocks_set_bounds(blocks, id, lower, upper)); break;
            case 10: checked(conjugo_blocks_set_manifold(blocks, id, size % 5)); break;
            case 11:
                pair[0] = sizes[id], pair[1] = size;
                checked(conjugo_blocks_set_own_manifold(blocks, id, size, plus, pair));
                break;
            case 12: checked(conjugo_blocks_set_loss(blocks, id, size % 5, number())); break;
            case 13: checked(conjugo_blocks_set_information(blocks, id, numbers(size), size)); break;
            case 14: checked(conjugo_blocks_remove_residuals(blocks, id)); break;
            case 15: checked(conjugo_blocks_remove_parameters(blocks, id)); break;
            case 16:
                pair[0] = id, pair[1] = size;
                checked(conjugo_blocks_statistics(blocks, pair, below(3), s.handle, &statistics));
                break;
            default: checked(conjugo_blocks_solve(blocks, s.handle, monitor(), NULL));
        }
    }
    if (checked(conjugo_blocks_solve(blocks, s.handle, monitor(), NULL)) == CONJUGO_OK) EACH(id, count) {
        double *values = array(sizes[id] * sizeof *values);
        checked(conjugo_blocks_values(blocks, id, values));
        EACH(j, sizes[id]) CHECK(isfinite(values[j]));
    }
    conjugo_blocks_free(blocks);
    conjugo_options_free(s.handle);
}
