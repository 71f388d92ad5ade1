#include "draw.h"

/* The sum of a x^2 / 2 - b x + quartic x^4 / 4. */
typedef struct {
    const double *a, *b, *lower, *upper;
    double quartic;
} polynomial;

static int32_t evaluate(void *user, size_t n, const double *x, double *value, double *gradient) {
    const polynomial *f = user;
    *value = 0;
    EACH(i, n) {
        CHECK(!(f->lower && x[i] < f->lower[i]) && !(f->upper && x[i] > f->upper[i]));
        *value += x[i] * (x[i] * (f->a[i] / 2 + f->quartic * x[i] * x[i] / 4) - f->b[i]);
        if (gradient) gradient[i] = x[i] * (f->a[i] + f->quartic * x[i] * x[i]) - f->b[i];
    }
    return 0;
}

static int32_t batch(void *user, size_t n, const double *x, size_t count, const size_t *terms, double *value, double *gradient) {
    EACH(k, count) CHECK(terms[k] < MOST);
    return evaluate(user, n, x, value, gradient);
}

static int32_t product(void *user, size_t n, const double *x, const double *v, double *image) {
    const polynomial *f = user;
    EACH(i, n) image[i] = (f->a[i] + 3 * f->quartic * x[i] * x[i]) * v[i];
    return 0;
}

/* Any matrix at all. */
static int32_t hessian(void *user, size_t n, const double *x, conjugo_hessian *h) {
    (void)user, (void)x;
    if (below(2)) h->dense = numbers(n * n);
    else h->sparse = matrix(n, rarely() ? below(MOST) : n, true, number());
    return rarely();
}

static conjugo_status ask_and_tell(const conjugo_objective *o, double *x, const settings *s, conjugo_minimum *report) {
    conjugo_minimizer *minimizer;
    conjugo_status status = checked(conjugo_minimizer_new(o->unknowns, x, o->lower, o->upper, s->handle, &minimizer));
    if (status != CONJUGO_OK) return status;
    double value, *gradient = numbers(o->unknowns);
    for (const double *point; (point = conjugo_minimizer_ask(minimizer)) && !rarely();) {
        evaluate(o->user, o->unknowns, point, &value, gradient);
        if (checked(conjugo_minimizer_tell(minimizer, value, gradient)) < 0) break;
    }
    if (rarely()) checked(conjugo_minimizer_tell(minimizer, 0, NULL));
    checked(conjugo_minimizer_gradient(minimizer, gradient));
    status = checked(conjugo_minimizer_result(minimizer, x, report));
    conjugo_minimizer_free(minimizer);
    return status;
}

void minimize(void) {
    size_t n = (3 + below(MOST)) % MOST;
    settings s = options();
    polynomial f = {.a = numbers(n), .b = numbers(n), .quartic = number()};
    bounds(n, &f.lower, &f.upper);
    conjugo_objective o = {.unknowns = n, .evaluate = rarely() ? NULL : evaluate, .user = &f, .lower = f.lower, .upper = f.upper};
    o.value_only = below(8) == 7;
    if (below(2)) o.hessian = hessian;
    if (below(2)) o.hessian_product = product;
    if (below(8) == 7) o.precondition = product;
    if (below(8) == 7) o.evaluate_batch = batch, o.terms = below(MOST);
    double *start = numbers(n), *x = copy_of(start, n), *gradient = numbers(n), value;
    if (rarely()) checked(conjugo_check_gradient(&o, x, array(n)));
    conjugo_minimum report = {.size = sizeof report};
    conjugo_status status = below(4) == 3 ? ask_and_tell(&o, x, &s, &report)
                                          : checked(conjugo_minimize_with_gradient(&o, x, gradient, s.handle, monitor(), &report));
    if (status == CONJUGO_OK && s.l1 == 0 && !o.value_only && !s.is_stochastic) {
        evaluate(&f, n, x, &value, gradient);
        CHECK(isfinite(value) && (fabs(value - report.value) <= DBL_MIN || o.evaluate_batch));
        EACH(i, n) {
            double step = fabs(gradient[i]);
            if (gradient[i] > 0 && f.lower) step = fmin(step, x[i] - f.lower[i]);
            if (gradient[i] < 0 && f.upper) step = fmin(step, f.upper[i] - x[i]);
            CHECK(step <= s.gtol * (1 + 1e-12));
        }
    }
    conjugo_options_free(s.handle);
}

void classify(void) {
    size_t rows = below(MOST), columns = below(MOST);
    settings s = options();
    double *labels = array(rows * sizeof *labels);
    EACH(i, rows) labels[i] = rarely() ? number() : i % 2;
    conjugo_logistic p = {.features = matrix(rows, columns, false, 0), .labels = labels, .l2 = number(), .intercept = below(2)};
    if (below(2)) p.dense = numbers(rows * columns);
    double *w = numbers(columns + p.intercept);
    if (checked(conjugo_logistic_regression(&p, w, s.handle, monitor(), NULL)) == CONJUGO_OK) {
        EACH(j, columns + p.intercept) CHECK(isfinite(w[j]));
    }
    conjugo_options_free(s.handle);
}
