/* Fits a exp(-b t) to measurements, with standard errors. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>

static int32_t residuals(void *user, size_t n, const double *p, size_t count, double *r) {
    const double *y = (const double *)user;
    (void)n;
    for (size_t t = 0; t < count; t++) r[t] = p[0] * exp(-p[1] * (double)t) - y[t];
    return 0;
}

int main(void) {
    double y[] = {5.02, 3.01, 1.86, 1.10, 0.69, 0.40}, p[] = {1, 1}, errors[2];
    conjugo_fit_problem problem = {.residual_count = 6, .parameter_count = 2, .residuals = residuals, .user = y};
    conjugo_statistics statistics = {.standard_errors = errors};
    if (conjugo_least_squares(&problem, p, NULL, NULL, &statistics, NULL) != CONJUGO_OK) {
        fprintf(stderr, "%s\n", conjugo_last_error());
        return 1;
    }
    printf("a = %.4f +- %.4f, b = %.4f +- %.4f\n", p[0], errors[0], p[1], errors[1]);
    return fabs(p[1] - 0.5) > 0.01;
}
