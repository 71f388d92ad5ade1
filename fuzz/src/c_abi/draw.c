#include "draw.h"

#define PICK(choices) (choices)[below(sizeof(choices) / sizeof *(choices))]

static const uint8_t *next, *end;
static void *arrays[4096];
static size_t array_count;

void make_calls(const uint8_t *bytes, size_t len) {
    static void (*const calls[])(void) = {solve, solve, solve, minimize, minimize, classify, fit, fit_linear, fit_blocks};
    next = bytes, end = bytes + len;
    PICK(calls)();
    while (array_count > 0) free(arrays[--array_count]);
}

unsigned below(unsigned limit) { return next < end && limit > 0 ? *next++ % limit : 0; }

bool rarely(void) { return below(32) == 31; }

double number(void) {
    static const double odd[] = {NAN, INFINITY, -INFINITY, DBL_MAX, -DBL_MAX, DBL_MIN, 5e-324, -0.0};
    int kind = below(256);
    if (kind < 224) return ((kind + 20) % 32 - 16) / 4.0;
    if (kind < 240) return ldexp(1 + below(256) / 256.0, (int)below(128) - 64);
    return kind < 248 ? ldexp(kind % 2 ? -1 : 1, 8 * (int)below(256) - 1024) : odd[kind - 248];
}

void *array(size_t bytes) {
    CHECK(array_count < sizeof arrays / sizeof *arrays);
    return arrays[array_count++] = calloc(bytes, 1);
}

double *numbers(size_t count) {
    double *values = array(count * sizeof *values);
    EACH(k, count) values[k] = number();
    return values;
}

double *copy_of(const double *values, size_t count) {
    return memcpy(array(count * sizeof *values), values, count * sizeof *values);
}

static const void *indices(const int64_t *given, size_t count, int type, int base) {
    static const int64_t odd[] = {-1, 0, 1, 2, 5, MOST, INT32_MAX, INT32_MIN, UINT32_MAX, 1ll << 32, INT64_MAX, INT64_MIN};
    size_t spoilt = rarely() ? below(count) : count;
    void *out = array(count * (type ? 8 : 4));
    EACH(k, count) {
        int64_t index = k == spoilt ? PICK(odd) : given[k] + base;
        if (type) ((int64_t *)out)[k] = index;
        else ((int32_t *)out)[k] = (int32_t)index;
    }
    return out;
}

conjugo_matrix matrix(size_t rows, size_t columns, bool is_symmetric, double diagonal) {
    enum { ROOM = 256 };
    conjugo_matrix a = {.rows = rows, .columns = columns, .format = below(3), .base = below(2)};
    a.outer_type = below(2), a.inner_type = a.format == CONJUGO_TRIPLETS && !rarely() ? a.outer_type : (int)below(2);
    a.stored = is_symmetric || rarely() ? below(3) : CONJUGO_FULL;
    int64_t row[ROOM], column[ROOM], inner[ROOM], starts[MOST + 1] = {0};
    double value[ROOM], sorted[ROOM];
    size_t count = 0;
#define ADD(i, j, v) (row[count] = (i), column[count] = (j), value[count++] = (v))
    for (size_t i = 0; diagonal != 0 && i < rows && i < columns; i++) ADD(i, i, diagonal);
    bool is_springs = is_symmetric && below(2);
    for (int left = rows && columns ? below(32) : 0; left > 0; left--) {
        size_t i = below(rows), j = below(columns), low = i < j ? i : j, high = i + j - low;
        double v = number();
        if (!is_symmetric || rarely()) {
            ADD(i, j, v);
            continue;
        }
        if (is_springs) ADD(i, i, fabs(v)), ADD(j, j, fabs(v)), v = -fabs(v);
        if (a.stored != CONJUGO_UPPER) ADD(high, low, v);
        if (a.stored != CONJUGO_LOWER) ADD(low, high, v);
    }
    a.entries = count;
    if (a.format == CONJUGO_TRIPLETS) {
        a.outer = indices(row, count, a.outer_type, a.base);
        a.inner = indices(column, count, a.inner_type, a.base);
        a.value = copy_of(value, count);
    } else {
        size_t lines = a.format == CONJUGO_CSR ? rows : columns, placed = 0;
        const int64_t *major = a.format == CONJUGO_CSR ? row : column, *minor = major == row ? column : row;
        EACH(line, lines) {
            EACH(k, count) if (major[k] == (int64_t)line) inner[placed] = minor[k], sorted[placed++] = value[k];
            starts[line + 1] = placed;
        }
        a.entries = placed;
        a.outer = indices(starts, lines + 1, a.outer_type, a.base);
        a.inner = indices(inner, placed, a.inner_type, a.base);
        a.value = copy_of(sorted, placed);
    }
    if (rarely()) switch (below(8)) {
        case 0: a.format = 3 + below(2) * -4; break;
        case 1: a.inner_type = 2; break;
        case 2: a.base = (int)below(4) - 1; break;
        case 3: a.stored = (int)below(5) - 1; break;
        case 4: a.entries = below(a.entries); break;
        case 5: a.outer = NULL; break;
        case 6: a.value = NULL; break;
        default: a.inner = (const char *)a.inner + 1;
    }
    return a;
}

static size_t index_at(const conjugo_matrix *a, const void *list, int type, size_t k) {
    return (type ? ((const uint64_t *)list)[k] : ((const uint32_t *)list)[k]) - a->base;
}

dense densely(const conjugo_matrix *a) {
    dense d = {0};
    bool is_listed = a->format == CONJUGO_TRIPLETS;
    EACH(line, is_listed ? a->entries : a->format == CONJUGO_CSR ? a->rows : a->columns) {
        size_t first = index_at(a, a->outer, a->outer_type, line), major = is_listed ? first : line;
        size_t last = is_listed ? line + 1 : index_at(a, a->outer, a->outer_type, line + 1);
        CHECK(last <= a->entries && (is_listed || first <= last));
        for (size_t k = is_listed ? line : first; k < last; k++) {
            size_t minor = index_at(a, a->inner, a->inner_type, k);
            size_t i = a->format == CONJUGO_CSC ? minor : major, j = major + minor - i;
            CHECK(i < a->rows && j < a->columns && isfinite(a->value[k]));
            d.sum[i][j] += a->value[k], d.size[i][j] += fabs(a->value[k]);
        }
    }
    if (a->stored != CONJUGO_FULL) EACH(i, a->rows) EACH(j, a->rows) if (a->stored == CONJUGO_LOWER ? i < j : i > j) {
        CHECK(fabsl(d.sum[i][j]) <= 64 * DBL_EPSILON * d.size[i][j]);
        d.sum[i][j] = d.sum[j][i], d.size[i][j] = d.size[j][i];
    }
    return d;
}

settings options(void) {
    static const char *const preconditioners[] = {"auto", "none", "jacobi", "ic", "cholesky", "multigrid"};
    static const char *const methods[] = {"auto", "lbfgs", "bfgs", "cg", "newton", "newton-cg", "steepest", "gradient-descent"};
    static const char *const formulas[] = {"hz", "hs", "fr", "prp", "dy"}, *const fits[] = {"lm", "gauss-newton"};
    static const char *const names[] = {
        "rtol", "atol", "gtol", "l1", "project_rhs", "stochastic", "warm_start", "block_size", "max_evaluations",
        "memory", "cg_restart", "wolfe", "l1_start", "l1_end", "step", "step_decay", "step_power", "batch_size",
        "passes", "seed", "ftol", "xtol"};
    settings s = {conjugo_options_new(), .rtol = 1e-8, .gtol = INFINITY};
    conjugo_options_set(s.handle, "threads", "1");
    conjugo_options_set_number(s.handle, "max_iterations", 60 - below(61));
    conjugo_options_set(s.handle, "preconditioner", PICK(preconditioners));
    conjugo_options_set(s.handle, "method", PICK(methods));
    conjugo_options_set(s.handle, "cg_formula", PICK(formulas));
    conjugo_options_set(s.handle, "fit_method", PICK(fits));
    for (int left = below(5); left > 0; left--) {
        const char *name = PICK(names);
        double value = number();
        if (checked(conjugo_options_set_number(s.handle, name, value)) != CONJUGO_OK) continue;
        if (name == names[0]) s.rtol = value;
        if (name == names[1]) s.atol = value;
        if (name == names[2]) s.gtol = value;
        if (name == names[3]) s.l1 = value;
        if (name == names[4]) s.is_projected = value;
        if (name == names[5]) s.is_stochastic = value;
    }
    return s;
}

void bounds(size_t n, const double **lower, const double **upper) {
    if (!below(2)) return;
    double *low = numbers(n), *high = numbers(n);
    if (!rarely()) EACH(i, n) low[i] = -fabs(low[i]), high[i] = fabs(high[i]);
    *lower = rarely() ? NULL : low, *upper = rarely() ? NULL : high;
}

static int32_t observe(void *user, const conjugo_progress *progress) {
    double x[40 * MOST];
    (void)user;
    CHECK(progress->unknowns <= 40 * MOST && conjugo_progress_x(progress, x) == CONJUGO_OK);
    return rarely();
}

const conjugo_monitor *monitor(void) {
    static const conjugo_monitor watching = {.observe = observe};
    return below(4) == 3 ? &watching : NULL;
}

conjugo_status checked(conjugo_status status) {
    CHECK(status != CONJUGO_ERROR_INTERNAL && (status == CONJUGO_OK || *conjugo_last_error()));
    return status;
}
