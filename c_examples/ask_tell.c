/* A program that keeps its own loop finds the point nearest, in total, to four towns. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>

int main(void) {
    const double towns[4][2] = {{0, 0}, {4, 0}, {3, 3}, {0, 4}};
    double x[2] = {1, 0.5};
    conjugo_minimizer *minimizer;
    if (conjugo_minimizer_new(2, x, NULL, NULL, NULL, &minimizer)) return puts(conjugo_last_error()), 1;

    for (const double *at; (at = conjugo_minimizer_ask(minimizer));) {
        double f = 0, g[2] = {0, 0};
        for (int k = 0; k < 4; k++) {
            double east = at[0] - towns[k][0], north = at[1] - towns[k][1], distance = hypot(east, north);
            f += distance;
            g[0] += east / distance;
            g[1] += north / distance;
        }
        conjugo_minimizer_tell(minimizer, f, g);
    }
    conjugo_status status = conjugo_minimizer_result(minimizer, x, NULL);
    conjugo_minimizer_free(minimizer);

    /* The answer is where the diagonals cross. */
    printf("%s at (%g, %g)\n", conjugo_status_name(status), x[0], x[1]);
    return status != CONJUGO_OK || hypot(x[0] - 2, x[1] - 2) > 1e-6;
}
