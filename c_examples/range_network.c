/* Locates 100,000 tags from their distances to 16 beacons, each with an unknown range offset. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BEACONS = 16, TAGS = 100000, SEEN = 5, RANGES = TAGS * SEEN };

typedef struct { double x, y, measured; } range;

static bool evaluate(void *user, const double *const *p, double *r, double **jacobians) {
    const range *own = (const range *)user;
    double dx = p[1][0] - own->x, dy = p[1][1] - own->y, distance = sqrt(dx * dx + dy * dy);
    r[0] = distance + p[0][0] - own->measured;
    if (jacobians && jacobians[0]) jacobians[0][0] = 1;
    if (jacobians && jacobians[1]) jacobians[1][0] = dx / distance, jacobians[1][1] = dy / distance;
    return true;
}

static void check(conjugo_status status) {
    if (status != CONJUGO_OK) fprintf(stderr, "%s\n", conjugo_last_error()), exit(1);
}

int main(void) {
    static range ranges[RANGES];
    static size_t ids[RANGES][2];
    const double origin[2] = {0, 0};
    const size_t sizes[] = {1, 2};
    conjugo_cost cost = {evaluate, 1, 2, sizes};
    conjugo_fit_report report = {.size = sizeof report};
    conjugo_blocks *blocks = conjugo_blocks_new(true);
    for (size_t k = 0; k < BEACONS + TAGS; k++)
        check(conjugo_blocks_add_parameters(blocks, origin, k < BEACONS ? 1 : 2, NULL));
    for (size_t k = 0; k < RANGES; k++) {
        size_t tag = k / SEEN, beacon = (tag + 3 * (k % SEEN)) % BEACONS;
        double x = 10 * cos(0.39 * beacon), y = 10 * sin(0.39 * beacon);
        double distance = hypot(5 * sin(1.7 * tag) - x, 5 * cos(2.3 * tag) - y);
        ranges[k] = (range){x, y, distance + 0.1 * beacon + 0.01 * sin(12.9 * k)};
        ids[k][0] = beacon, ids[k][1] = BEACONS + tag;
    }
    check(conjugo_blocks_add_residuals(blocks, &cost, RANGES, ids[0], ranges, sizeof(range), NULL));
    check(conjugo_blocks_solve(blocks, NULL, NULL, &report));
    double offset;
    check(conjugo_blocks_values(blocks, 10, &offset));
    printf("%s, in %.3f s; beacon 10 is off by %.4f\n", report.message, report.seconds, offset);
    conjugo_blocks_free(blocks);
    return fabs(offset - 1) > 1e-3;
}
