/* The chance of passing an exam, from hours of study. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>

int main(void) {
    const double hours[8] = {1, 2, 3, 4, 5, 6, 7, 8}, passed[8] = {0, 0, 1, 0, 1, 0, 1, 1};
    conjugo_logistic problem = {
        .features = {.rows = 8, .columns = 1}, .dense = hours, .labels = passed, .l2 = 0, .intercept = 1};
    double w[2];
    if (conjugo_logistic_regression(&problem, w, NULL, NULL, NULL)) return puts(conjugo_last_error()), 1;
    printf("log odds = %g hours %+g\n", w[0], w[1]);
    return fabs(w[0] - 0.5940844) > 1e-6 || fabs(w[1] + 2.6733796) > 1e-6;
}
