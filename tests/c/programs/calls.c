/* Every form of input, every kind of refusal, and callbacks. */
#include "check.h"

static const int32_t start[] = {0, 2, 5, 7}, column[] = {0, 1, 0, 1, 2, 1, 2};
static const double value[] = {2, -1, -1, 2, -1, -1, 2}, b[] = {1, 0, 1};
static const conjugo_problem tridiagonal = {
    .matrix = {.rows = 3, .columns = 3, .entries = 7, .outer = start, .inner = column, .value = value}};

static int near(const double *x, double a0, double a1, double a2) {
    return fabs(x[0] - a0) + fabs(x[1] - a1) + fabs(x[2] - a2) < 1e-7;
}

static void shortest_call(void) {
    double x[] = {NAN, NAN, NAN}, both[] = {1, 0, 1};
    conjugo_report report = {.size = sizeof report};
    CHECK(conjugo_solve_csr_i32(3, start, column, value, b, x, NULL, &report) == CONJUGO_OK && near(x, 1, 1, 1));
    CHECK(report.residual <= 1e-8 && report.history_length == report.iterations + 1 && report.history[0] == 1);
    CHECK(strstr(report.message, conjugo_status_name(report.status)));
    CHECK(conjugo_solve_csr_i32(3, start, column, value, both, both, NULL, NULL) == CONJUGO_OK && near(both, 1, 1, 1));
    CHECK(conjugo_solve_csr_i32(0, start, NULL, NULL, NULL, NULL, NULL, NULL) == CONJUGO_OK);
}

static void matrix_forms(void) {
    const int64_t wide_start[] = {1, 3, 5, 6}, wide_row[] = {1, 2, 2, 3, 3}, wide_column[] = {1, 1, 2, 2, 3};
    const int32_t row[] = {1, 2, 2, 3, 3};
    const double lower[] = {2, -1, 2, -1, 2};
    const conjugo_matrix forms[] = {
        {3, 3, 5, wide_start, row, lower, CONJUGO_CSC, CONJUGO_INT64, CONJUGO_INT32, 1, CONJUGO_LOWER},
        {3, 3, 5, wide_start, wide_row, lower, CONJUGO_CSR, CONJUGO_INT64, CONJUGO_INT64, 1, CONJUGO_UPPER},
        {3, 3, 5, wide_row, wide_column, lower, CONJUGO_TRIPLETS, CONJUGO_INT64, CONJUGO_INT64, 1, CONJUGO_LOWER},
    };
    for (int k = 0; k < 3; k++) {
        conjugo_problem problem = {.matrix = forms[k]};
        double x[3];
        CHECK(conjugo_solve(&problem, 1, b, x, NULL, NULL, NULL) == CONJUGO_OK && near(x, 1, 1, 1));
        problem.matrix.stored = CONJUGO_FULL;
        REFUSED(conjugo_solve(&problem, 1, b, x, NULL, NULL, NULL), "symmetric");
    }
}

static void bad_input_changes_nothing(void) {
    const int32_t far[] = {0, 1, 0, 1, 9, 1, 2}, negative[] = {0, 2, 5, -7};
    const double not_finite[] = {1, NAN, 1};
    const int64_t fixed = 3;
    double x[] = {7, 8, 9};
    conjugo_report unsized = {0};
    conjugo_problem problem = tridiagonal;
    conjugo_options *options = conjugo_options_new();
    REFUSED(conjugo_solve_csr_i32(-1, start, column, value, b, x, NULL, NULL), "n cannot be -1");
    REFUSED(conjugo_solve_csr_i32(3, NULL, column, value, b, x, NULL, NULL), "row_start is null");
    REFUSED(conjugo_solve_csr_i32(3, negative, column, value, b, x, NULL, NULL), "start");
    REFUSED(conjugo_solve_csr_i32(3, start, far, value, b, x, NULL, NULL), "column 9");
    REFUSED(conjugo_solve_csr_i32(3, start, column, value, not_finite, x, NULL, NULL), "b[1]");
    REFUSED(conjugo_solve_csr_i32(3, start, column, value, b, NULL, NULL, NULL), "x is null");
    REFUSED(conjugo_solve_csr_i32(3, start, column, value, b, x, NULL, &unsized), "size");
    REFUSED(conjugo_solve(NULL, 1, b, x, NULL, NULL, NULL), "problem is null");
    REFUSED(conjugo_solve(&problem, (size_t)-1, b, x, NULL, NULL, NULL), "entries");
    REFUSED(conjugo_solver_solve(NULL, 1, b, x, NULL, NULL, NULL), "solver is null");
    REFUSED(conjugo_options_set(options, "rtoll", "1"), "rtoll");
    REFUSED(conjugo_options_set_number(options, "max_iterations", 1.5), "whole number");
    problem.fixed_count = 1, problem.fixed_unknowns = &fixed, problem.fixed_values = b;
    REFUSED(conjugo_solve(&problem, 1, b, x, NULL, NULL, NULL), "unknown 3");
    problem = tridiagonal, problem.matrix.format = 7;
    REFUSED(conjugo_solve(&problem, 1, b, x, NULL, NULL, NULL), "format");
    CHECK(near(x, 7, 8, 9));
    conjugo_options_free(options);
}

static void an_older_report_is_not_overrun(void) {
    const double two[] = {1, 0, 1, 0, 0, 0};
    double x[6];
    struct { size_t size; conjugo_status status; size_t iterations; } old[3] = {{.size = sizeof old[0]}};
    CHECK(conjugo_solve(&tridiagonal, 2, two, x, NULL, NULL, (conjugo_report *)old) == CONJUGO_OK);
    CHECK(old[0].iterations > 0 && old[1].iterations == 0 && old[1].size == sizeof old[0] && old[2].size == 0);
    CHECK(near(x, 1, 1, 1) && near(x + 3, 0, 0, 0));
}

static void a_handle_is_reused(void) {
    const double doubled[] = {4, -2, -2, 4, -2, -2, 4}, zero[3] = {0}, three = 3, six = 6;
    const int64_t first = 0;
    double x[3];
    conjugo_problem problem = tridiagonal;
    conjugo_description found = {.size = sizeof found};
    conjugo_solver *solver;
    CHECK(conjugo_solver_new(&problem, NULL, &solver) == CONJUGO_OK);
    CHECK(conjugo_solver_describe(solver, &found) == CONJUGO_OK && found.unknowns == 3 && found.entries == 7);
    CHECK(conjugo_solver_multiply(solver, b, x) == CONJUGO_OK && near(x, 2, -2, 2));
    CHECK(conjugo_solver_precondition(solver, b, x) == CONJUGO_OK && x[0] + x[2] > 0);
    problem.matrix.value = doubled;
    CHECK(conjugo_solver_update(solver, &problem.matrix) == CONJUGO_OK);
    CHECK(conjugo_solver_solve(solver, 1, b, x, NULL, NULL, NULL) == CONJUGO_OK && near(x, .5, .5, .5));
    CHECK(conjugo_solver_free(solver) == CONJUGO_OK && conjugo_solver_free(NULL) == CONJUGO_OK);

    problem.fixed_count = 1, problem.fixed_unknowns = &first, problem.fixed_values = &three;
    CHECK(conjugo_solver_new(&problem, NULL, &solver) == CONJUGO_OK);
    CHECK(conjugo_solver_set_fixed_values(solver, &six) == CONJUGO_OK);
    CHECK(conjugo_solver_solve(solver, 1, zero, x, NULL, NULL, NULL) == CONJUGO_OK && near(x, 6, 4, 2));
    conjugo_solver_free(solver);
}

static int32_t fail(void *calls, size_t n, const double *x, double *y) {
    memcpy(y, x, n * sizeof *x);
    ++*(int *)calls;
    return 42;
}

static int32_t reenter_and_stop(void *solver, const conjugo_progress *progress) {
    double x[3];
    CHECK(progress->iteration == 1 && conjugo_progress_x(progress, x) == CONJUGO_OK && near(x, .5, 0, .5));
    CHECK(conjugo_solver_multiply(solver, b, x) == CONJUGO_ERROR_BUSY);
    CHECK(conjugo_solver_free(solver) == CONJUGO_ERROR_BUSY);
    return 1;
}

static void callbacks_stop_a_solve(void) {
    int calls = 0;
    double x[] = {7, 8, 9};
    const conjugo_problem failing = {.matrix_free = {fail, &calls}, .unknowns = 3};
    CHECK(conjugo_solve(&failing, 1, b, x, NULL, NULL, NULL) == CONJUGO_ERROR_CALLBACK);
    CHECK(calls == 1 && strstr(conjugo_last_error(), "42") && near(x, 7, 8, 9));

    conjugo_options *options = conjugo_options_new();
    conjugo_solver *solver;
    CHECK(conjugo_options_set(options, "preconditioner", "none") == CONJUGO_OK);
    CHECK(conjugo_solver_new(&tridiagonal, options, &solver) == CONJUGO_OK);
    const conjugo_monitor monitor = {.observe = reenter_and_stop, .user = solver};
    CHECK(conjugo_solver_solve(solver, 1, b, x, NULL, &monitor, NULL) == CONJUGO_STOPPED && near(x, .5, 0, .5));
    CHECK(conjugo_options_set_number(options, "max_iterations", 1) == CONJUGO_OK);
    CHECK(conjugo_solver_solve(solver, 1, b, x, options, NULL, NULL) == CONJUGO_ITERATION_LIMIT);
    CHECK(conjugo_solver_solve(solver, 1, b, x, NULL, NULL, NULL) == CONJUGO_OK && near(x, 1, 1, 1));
    conjugo_solver_free(solver);
    conjugo_options_free(options);
}

int main(void) {
    shortest_call();
    matrix_forms();
    bad_input_changes_nothing();
    an_older_report_is_not_overrun();
    a_handle_is_reused();
    callbacks_stop_a_solve();
    return 0;
}
