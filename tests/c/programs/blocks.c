/* Every call on conjugo_blocks, with good input and bad. */
#include "check.h"

#define NEAR(a, b) (fabs((a) - (b)) < 1e-5)

/* A 2-vector less the one that `user` points to. It rejects points far to the right. */
static bool measure(void *user, const double *const *x, double *r, double **jacobians) {
    const double *z = user, identity[] = {1, 0, 0, 1};
    r[0] = x[0][0] - z[0], r[1] = x[0][1] - z[1];
    if (jacobians && jacobians[0]) memcpy(jacobians[0], identity, sizeof identity);
    return x[0][0] < 1000;
}

/* The sum of five numbers, less 15. */
static bool total(void *user, const double *const *x, double *r, double **jacobians) {
    (void)user;
    r[0] = -15;
    for (int k = 0; k < 5; k++) {
        r[0] += x[k][0];
        if (jacobians && jacobians[k]) jacobians[k][0] = 1;
    }
    return true;
}

/* Turns a 2-vector about the origin, and returns the code that `user` points to. */
static int32_t turn(void *user, const double *x, const double *delta, double *out) {
    double c = delta ? cos(*delta) : 0, s = delta ? sin(*delta) : 1;
    out[0] = c * x[0] - s * x[1], out[1] = s * x[0] + c * x[1];
    return *(int32_t *)user;
}

static const size_t PAIR = 2;
static const conjugo_cost MEASURE = {measure, 2, 1, &PAIR};

/* Block 0, starting at (1, 0), with `count` measurements of it. */
static conjugo_blocks *measured(double (*z)[2], size_t count) {
    conjugo_blocks *blocks = conjugo_blocks_new(true);
    size_t id = 9, on[3] = {0};
    CHECK(!conjugo_blocks_add_parameters(blocks, (double[]){1, 0}, 2, &id) && id == 0);
    CHECK(!conjugo_blocks_add_residuals(blocks, &MEASURE, count, on, z, sizeof *z, NULL));
    return blocks;
}

static bool ends_at(conjugo_blocks *blocks, double first, double second) {
    double x[2];
    CHECK(!conjugo_blocks_solve(blocks, NULL, NULL, NULL) && !conjugo_blocks_values(blocks, 0, x));
    return NEAR(x[0], first) && NEAR(x[1], second);
}

static void edits_between_solves(void) {
    double z[][2] = {{0, 0}, {0, 0}, {9, 0}};
    conjugo_blocks *blocks = measured(z, 3);
    CHECK(!conjugo_blocks_set_fixed(blocks, 0, true) && ends_at(blocks, 1, 0));
    CHECK(!conjugo_blocks_set_fixed(blocks, 0, false) && ends_at(blocks, 3, 0));
    CHECK(!conjugo_blocks_set_loss(blocks, 2, CONJUGO_LOSS_HUBER, 1) && ends_at(blocks, 0.5, 0));
    CHECK(!conjugo_blocks_set_loss(blocks, 2, CONJUGO_LOSS_SQUARED, 0));
    CHECK(!conjugo_blocks_remove_residuals(blocks, 0) && ends_at(blocks, 4.5, 0));
    CHECK(!conjugo_blocks_set_information(blocks, 2, (double[]){2, 1, 1, 2}, 4));
    CHECK(ends_at(blocks, 5.625, 1.125));
    CHECK(!conjugo_blocks_set_values(blocks, 0, (double[]){0, 0}));
    CHECK(!conjugo_blocks_set_bounds(blocks, 0, (double[]){-1, -1}, (double[]){2, 1}) && ends_at(blocks, 2, 1));
    REFUSED(conjugo_blocks_remove_parameters(blocks, 0), "still used");
    CHECK(!conjugo_blocks_remove_residuals(blocks, 1) && !conjugo_blocks_remove_residuals(blocks, 2));
    CHECK(!conjugo_blocks_remove_parameters(blocks, 0) && !conjugo_blocks_solve(blocks, NULL, NULL, NULL));
    REFUSED(conjugo_blocks_values(blocks, 0, z[0]), "no parameter block 0");
    conjugo_blocks_free(blocks);
}

static void reports_and_statistics(void) {
    double z[][2] = {{0, 0}, {2, 4}}, unit[4], errors[2];
    conjugo_blocks *blocks = measured(z, 2);
    conjugo_fit_report report = {.size = sizeof report};
    conjugo_statistics statistics = {.unit_covariance = unit, .standard_errors = errors};
    CHECK(!conjugo_blocks_solve(blocks, NULL, NULL, &report) && NEAR(report.cost, 5) && report.initial_cost == 9);
    CHECK(!conjugo_blocks_statistics(blocks, (size_t[]){0}, 1, NULL, &statistics));
    CHECK(NEAR(unit[0], 0.5) && NEAR(unit[1], 0) && NEAR(errors[1], sqrt(2.5)));
    CHECK(statistics.degrees_of_freedom == 2 && statistics.rank == -1);
    CHECK(!conjugo_blocks_set_values(blocks, 0, (double[]){2000, 0}));
    CHECK(conjugo_blocks_solve(blocks, NULL, NULL, &report) == CONJUGO_NOT_FINITE_AT_START);
    conjugo_blocks_free(blocks);
}

static void manifolds(void) {
    double z[][2] = {{3, 4}};
    int32_t code = 0;
    conjugo_blocks *blocks = measured(z, 1);
    REFUSED(conjugo_blocks_set_own_manifold(blocks, 0, 3, turn, &code), "dimensions");
    REFUSED(conjugo_blocks_set_own_manifold(blocks, 0, 1, NULL, NULL), "null");
    CHECK(!conjugo_blocks_set_own_manifold(blocks, 0, 1, turn, &code) && ends_at(blocks, 0.6, 0.8));
    code = 7;
    CHECK(conjugo_blocks_solve(blocks, NULL, NULL, NULL) && strstr(conjugo_last_error(), "returned 7"));
    const size_t sizes[] = {1, 4, 3, 7};
    for (int32_t kind = CONJUGO_MANIFOLD_ANGLE; kind <= CONJUGO_MANIFOLD_POSE3; kind++) {
        size_t id;
        CHECK(!conjugo_blocks_add_parameters(blocks, (double[]){0, 0, 0, 1, 0, 0, 0}, sizes[kind], &id));
        CHECK(!conjugo_blocks_set_manifold(blocks, id, kind));
        REFUSED(conjugo_blocks_set_manifold(blocks, 0, kind), "has size 2");
    }
    REFUSED(conjugo_blocks_set_manifold(blocks, 0, 4), "cannot be 4");
    conjugo_blocks_free(blocks);
}

static void a_cost_of_many_blocks(void) {
    conjugo_blocks *blocks = conjugo_blocks_new(false);
    size_t ids[5];
    double last;
    for (size_t k = 0; k < 5; k++) {
        CHECK(!conjugo_blocks_add_parameters(blocks, (double[]){1}, 1, &ids[k]));
        CHECK(!conjugo_blocks_set_fixed(blocks, ids[k], k < 4));
    }
    conjugo_cost cost = {total, 1, 5, (size_t[]){1, 1, 1, 1, 1}};
    CHECK(!conjugo_blocks_add_residuals(blocks, &cost, 1, ids, NULL, 0, NULL));
    CHECK(!conjugo_blocks_solve(blocks, NULL, NULL, NULL));
    CHECK(!conjugo_blocks_values(blocks, ids[4], &last) && NEAR(last, 11));
    conjugo_blocks_free(blocks);
}

static int32_t meddle(void *blocks, const conjugo_progress *progress) {
    double x[2];
    CHECK(progress->unknowns == 2 && !conjugo_progress_x(progress, x) && x[1] > 3);
    CHECK(conjugo_blocks_set_fixed(blocks, 0, true) == CONJUGO_ERROR_BUSY);
    return 1;
}

static void refusals_change_nothing(void) {
    double z[][2] = {{3, 4}, {50, 50}, {50, 50}};
    conjugo_blocks *blocks = measured(z, 1);
    conjugo_cost absent = {NULL, 2, 1, &PAIR};
    REFUSED(conjugo_blocks_solve(NULL, NULL, NULL, NULL), "blocks is null");
    REFUSED(conjugo_blocks_add_parameters(blocks, NULL, 2, NULL), "null");
    REFUSED(conjugo_blocks_add_parameters(blocks, z[0], (size_t)-1, NULL), "cannot have");
    REFUSED(conjugo_blocks_add_residuals(blocks, &absent, 1, (size_t[]){0}, z, 0, NULL), "evaluate");
    REFUSED(conjugo_blocks_add_residuals(blocks, &MEASURE, 2, (size_t[]){0, 5}, z[1], 0, NULL), "block 5");
    REFUSED(conjugo_blocks_set_values(blocks, 0, (double[]){NAN, 0}), "NaN");
    REFUSED(conjugo_blocks_set_bounds(blocks, 0, z[0], z[1]), "outside");
    REFUSED(conjugo_blocks_set_loss(blocks, 0, 9, 1), "cannot be 9");
    REFUSED(conjugo_blocks_set_loss(blocks, 0, CONJUGO_LOSS_CAUCHY, -1), "positive");
    REFUSED(conjugo_blocks_set_information(blocks, 0, (double[]){1, 2, 2, 1}, 4), "semidefinite");
    REFUSED(conjugo_blocks_set_information(blocks, 0, z[0], 2), "4 are needed");
    REFUSED(conjugo_blocks_remove_residuals(blocks, 1), "no residual block 1");
    REFUSED(conjugo_blocks_statistics(blocks, (size_t[]){0}, 1, NULL, NULL), "null");
    CHECK(conjugo_blocks_solve(blocks, NULL, &(conjugo_monitor){meddle, blocks, 0}, NULL) == CONJUGO_STOPPED);
    CHECK(ends_at(blocks, 3, 4));
    conjugo_blocks_free(blocks);
    conjugo_blocks_free(NULL);
}

int main(void) {
    edits_between_solves();
    reports_and_statistics();
    manifolds();
    a_cost_of_many_blocks();
    refusals_change_nothing();
    return 0;
}
