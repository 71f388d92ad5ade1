/* conjugo: sparse symmetric solves, minimisation and least squares.
 * Generated from src/capi by `CONJUGO_WRITE_HEADER=1 cargo check`; do not edit.
 *
 * Status     Zero is success. A positive status means that a run stopped short, and x holds the
 *            best answer so far. A negative one is an error. Bad input leaves x as it was; after
 *            a later error a fit holds its best point, and finished right-hand sides their answers.
 *            conjugo_last_error() explains either. Nothing here prints or aborts.
 * Structs    Start every struct from zero; a field left at zero takes its default. A report
 *            begins with its own size, which the caller sets.
 * Null       Options, monitors and reports may be NULL, and so may an array with no entries.
 * Ownership  Arrays stay the caller's, are read only during the call, and are never changed
 *            unless they are outputs. Each `_new` has a `_free`, which accepts NULL. A callback
 *            and its user pointer must stay valid while the handle that holds them lives.
 * Threads    Different handles may be used at once, and a handle may move between threads. A call
 *            on a solver that is in use, from another thread or from one of its own callbacks,
 *            returns CONJUGO_ERROR_BUSY. Options may be shared while nobody sets them.
 * Callbacks  run on the calling thread, unless declared thread safe. They return zero to go on
 *            and anything else to stop, and must not throw or longjmp.
 */

#ifndef CONJUGO_H
#define CONJUGO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * How a call ended: zero for success, positive if a run stopped short, negative for an error.
 */
typedef enum conjugo_status {
  /**
   * The call succeeded. For a run, the stopping test holds on recomputed values.
   */
  CONJUGO_OK = 0,
  /**
   * The option max_iterations was reached.
   */
  CONJUGO_ITERATION_LIMIT = 1,
  /**
   * Rounding error keeps the result from reaching the tolerance.
   */
  CONJUGO_ACCURACY_LIMIT = 2,
  /**
   * The matrix is singular and the right-hand side is outside its range.
   */
  CONJUGO_INCONSISTENT = 3,
  /**
   * The matrix has a negative eigenvalue.
   */
  CONJUGO_MATRIX_NOT_POSITIVE_DEFINITE = 4,
  /**
   * The preconditioner is not positive definite.
   */
  CONJUGO_PRECONDITIONER_NOT_POSITIVE_DEFINITE = 5,
  /**
   * A callback gave NaN or infinity, or the answer overflows.
   */
  CONJUGO_NOT_FINITE = 6,
  /**
   * The caller asked to stop.
   */
  CONJUGO_STOPPED = 7,
  /**
   * The option max_evaluations was reached.
   */
  CONJUGO_EVALUATION_LIMIT = 8,
  /**
   * The option max_seconds was reached.
   */
  CONJUGO_TIME_LIMIT = 9,
  /**
   * The function or its derivative is NaN or infinite at the starting point.
   */
  CONJUGO_NOT_FINITE_AT_START = 10,
  /**
   * The function does not fall where its derivative says that it should.
   */
  CONJUGO_WRONG_DERIVATIVE = 11,
  /**
   * The function seems to fall without limit.
   */
  CONJUGO_UNBOUNDED = 12,
  /**
   * A fixed step made the iterates grow without limit.
   */
  CONJUGO_DIVERGED = 13,
  /**
   * The derivative vanishes, but the point is not known to be a minimum.
   */
  CONJUGO_STATIONARY = 14,
  /**
   * The input cannot be used.
   */
  CONJUGO_ERROR_INVALID = -1,
  /**
   * An allocation was refused, or a factorisation would not fit in memory.
   */
  CONJUGO_ERROR_OUT_OF_MEMORY = -2,
  /**
   * An operator or a preconditioner returned other than zero.
   */
  CONJUGO_ERROR_CALLBACK = -3,
  /**
   * The handle is in use by another call.
   */
  CONJUGO_ERROR_BUSY = -4,
  /**
   * A fault in the library. The handle, if any, can only be freed.
   */
  CONJUGO_ERROR_INTERNAL = -5,
} conjugo_status;

/**
 * How a matrix's entries are laid out.
 */
typedef enum conjugo_format {
  /**
   * Compressed rows: `outer` has rows + 1 starts, and `inner` has columns.
   */
  CONJUGO_CSR = 0,
  /**
   * Compressed columns: `outer` has columns + 1 starts, and `inner` has rows.
   */
  CONJUGO_CSC = 1,
  /**
   * `outer` has each entry's row, and `inner` its column. Both have the same type.
   */
  CONJUGO_TRIPLETS = 2,
} conjugo_format;

/**
 * The type of an array of indices, signed or not.
 */
typedef enum conjugo_index {
  CONJUGO_INT32 = 0,
  CONJUGO_INT64 = 1,
} conjugo_index;

/**
 * Which entries of a symmetric matrix are given. An entry outside a declared triangle is an error.
 */
typedef enum conjugo_stored {
  CONJUGO_FULL = 0,
  CONJUGO_LOWER = 1,
  CONJUGO_UPPER = 2,
} conjugo_stored;

/**
 * What replaces a squared residual. Each leaves the square at residuals of the size of its scale.
 */
typedef enum conjugo_loss {
  CONJUGO_LOSS_SQUARED = 0,
  CONJUGO_LOSS_HUBER = 1,
  CONJUGO_LOSS_SOFT_L1 = 2,
  CONJUGO_LOSS_CAUCHY = 3,
} conjugo_loss;

/**
 * The built-in manifolds. A quaternion is x, y, z, w; a pose is a position and then a rotation.
 */
typedef enum conjugo_manifold {
  CONJUGO_MANIFOLD_ANGLE = 0,
  CONJUGO_MANIFOLD_QUATERNION = 1,
  CONJUGO_MANIFOLD_POSE2 = 2,
  CONJUGO_MANIFOLD_POSE3 = 3,
} conjugo_manifold;

/**
 * Residual blocks over parameter blocks. It holds its own copy of the parameters' values.
 */
typedef struct conjugo_blocks conjugo_blocks;

/**
 * A minimisation whose caller owns the loop, by any method but Newton's two.
 */
typedef struct conjugo_minimizer conjugo_minimizer;

/**
 * Settings for a run. The manual lists their names; NULL stands for the defaults.
 */
typedef struct conjugo_options conjugo_options;

/**
 * A system that has been set up, for any number of solves.
 */
typedef struct conjugo_solver conjugo_solver;

/**
 * The state of a run after one iteration. Valid only during the monitor's call.
 */
typedef struct conjugo_progress {
  /**
   * Iterations finished so far.
   */
  size_t iteration;
  /**
   * The relative residual that CG tracks; for an optimiser, the largest entry of the gradient.
   */
  double residual;
  /**
   * An optimiser's objective or cost; NaN in a linear solve.
   */
  double value;
  /**
   * The length of the iterate.
   */
  size_t unknowns;
  /**
   * For conjugo_progress_x.
   */
  const void *internal;
} conjugo_progress;

/**
 * Starts sending a copy of the bytes to another rank, without waiting for it to receive them.
 */
typedef int32_t (*conjugo_send_fn)(void *user, int32_t to, const void *bytes, size_t count);

/**
 * Waits for another rank's next message, and lends its bytes until the next call of any callback.
 */
typedef int32_t (*conjugo_receive_fn)(void *user, int32_t from, const void **bytes, size_t *count);

/**
 * Waits until every message has left.
 */
typedef int32_t (*conjugo_flush_fn)(void *user);

/**
 * Frees `user`.
 */
typedef void (*conjugo_release_fn)(void *user);

/**
 * Messages among the processes of a distributed run; conjugo_mpi.h fills this in for MPI. Messages from
 * one rank to another must arrive in the order sent, on a channel that nothing else uses.
 */
typedef struct conjugo_communicator {
  /**
   * This process's number, from zero.
   */
  int32_t rank;
  /**
   * How many processes there are.
   */
  int32_t ranks;
  conjugo_send_fn send;
  conjugo_receive_fn receive;
  /**
   * Optional. Called at the end of each call into the library.
   */
  conjugo_flush_fn flush;
  /**
   * Optional. Called once the options, and every handle made with them, have been freed.
   */
  conjugo_release_fn release;
  /**
   * Passed to the callbacks.
   */
  void *user;
} conjugo_communicator;

/**
 * How a linear solve went. It is written unless the call's status is negative.
 */
typedef struct conjugo_report {
  /**
   * Set this to sizeof(conjugo_report) before the call; in an array, in the first element.
   */
  size_t size;
  enum conjugo_status status;
  size_t iterations;
  /**
   * |b - A x| / |b|, recomputed from the returned x.
   */
  double residual;
  /**
   * A lower estimate of the preconditioned operator's condition number; NaN if no step was taken.
   */
  double condition_estimate;
  double setup_seconds;
  double solve_seconds;
  /**
   * The relative residual that CG tracked: at the start, then after each step. The library owns
   * it, until this thread's next linear solve.
   */
  const double *history;
  size_t history_length;
  /**
   * The preconditioner in use at the end; "user" for the caller's own.
   */
  char preconditioner[16];
  /**
   * Why it was in use.
   */
  char reason[160];
  /**
   * The outcome, in one line.
   */
  char message[320];
} conjugo_report;

/**
 * A view of a sparse matrix. Entries may come in any order, and repeated ones are summed.
 * The defaults are compressed rows, 32-bit indices counted from zero, and both triangles.
 * In a distributed run it is this rank's band of rows, with columns counted over the whole matrix.
 */
typedef struct conjugo_matrix {
  size_t rows;
  size_t columns;
  /**
   * The length of `inner` and of `value`.
   */
  size_t entries;
  const void *outer;
  const void *inner;
  const double *value;
  /**
   * A conjugo_format.
   */
  int32_t format;
  /**
   * A conjugo_index.
   */
  int32_t outer_type;
  /**
   * A conjugo_index.
   */
  int32_t inner_type;
  /**
   * What indices and starts count from: 0 or 1.
   */
  int32_t base;
  /**
   * A conjugo_stored.
   */
  int32_t stored;
} conjugo_matrix;

/**
 * Writes the image of `x` into `y`. Both have `n` entries, and they do not overlap.
 */
typedef int32_t (*conjugo_apply_fn)(void *user, size_t n, const double *x, double *y);

/**
 * A linear map with no matrix. It is absent if `apply` is NULL.
 */
typedef struct conjugo_operator {
  conjugo_apply_fn apply;
  /**
   * Passed to `apply`.
   */
  void *user;
} conjugo_operator;

/**
 * The left-hand side of A x = b. Give either `matrix` or `matrix_free`; the rest is optional.
 * Several vectors go one after another in one array.
 */
typedef struct conjugo_problem {
  /**
   * A symmetric positive (semi)definite matrix, or a graph's weights.
   */
  struct conjugo_matrix matrix;
  /**
   * If not zero, A is the Laplacian of the weights in `matrix`. Self-loops have no effect, an edge
   * given one way counts both ways, and the larger weight counts where the two ways differ.
   */
  int32_t laplacian;
  /**
   * A as an operator on `unknowns` unknowns.
   */
  struct conjugo_operator matrix_free;
  size_t unknowns;
  /**
   * The operator's diagonal, which allows Jacobi and the row-scaled convergence test.
   */
  const double *diagonal;
  /**
   * The caller's own preconditioner, which applies an approximate inverse of A.
   */
  struct conjugo_operator preconditioner;
  /**
   * How many unknowns are held at given values. Their equations are left out.
   */
  size_t fixed_count;
  /**
   * Counted from `matrix.base`.
   */
  const int64_t *fixed_unknowns;
  const double *fixed_values;
  /**
   * How many vectors `null_space` has. A Laplacian's are found without help.
   */
  size_t null_count;
  const double *null_space;
  /**
   * How many vectors of low energy, such as rigid-body modes, `near_null_space` has.
   */
  size_t near_null_count;
  const double *near_null_space;
  /**
   * How many nodes of an elastic body `coordinates` places, node by node, in `dimension` (2 or 3).
   */
  size_t nodes;
  size_t dimension;
  const double *coordinates;
} conjugo_problem;

/**
 * Sees a run's progress. Anything but zero ends the run with CONJUGO_STOPPED.
 */
typedef int32_t (*conjugo_observe_fn)(void *user, const struct conjugo_progress *progress);

/**
 * Watches a run, and may stop it.
 */
typedef struct conjugo_monitor {
  conjugo_observe_fn observe;
  /**
   * Passed to `observe`.
   */
  void *user;
  /**
   * The least time before and between calls. Zero shows every iteration.
   */
  double interval_seconds;
} conjugo_monitor;

/**
 * What set-up found out about a system.
 */
typedef struct conjugo_description {
  /**
   * Set this to sizeof(conjugo_description) before the call.
   */
  size_t size;
  /**
   * Unknowns, fixed ones included.
   */
  size_t unknowns;
  /**
   * Entries in both triangles, repeats summed; zero for an operator.
   */
  size_t entries;
  /**
   * Bytes of the matrix that one product reads; zero for an operator.
   */
  size_t product_bytes;
  /**
   * The dimension of the known null space.
   */
  size_t null_dimension;
  /**
   * For a Laplacian, the edges that were given both ways with different weights.
   */
  size_t unequal_edges;
  /**
   * The preconditioner now in use; "user" for the caller's own.
   */
  char preconditioner[16];
  /**
   * Why it is in use.
   */
  char reason[160];
} conjugo_description;

/**
 * Writes `count` numbers for the `n` parameters `x`: the residuals, or their Jacobian's entries.
 * NaN rejects the point. Returning anything but zero ends the fit.
 */
typedef int32_t (*conjugo_residuals_fn)(void *user,
                                        size_t n,
                                        const double *x,
                                        size_t count,
                                        double *out);

/**
 * Writes J(x) v, or its transpose times v if `transposed` is not zero.
 */
typedef int32_t (*conjugo_jacobian_product_fn)(void *user,
                                               const double *x,
                                               int32_t transposed,
                                               const double *v,
                                               double *out);

/**
 * A least-squares problem. Set the first three fields, and leave zero whatever is not needed.
 */
typedef struct conjugo_fit_problem {
  size_t residual_count;
  size_t parameter_count;
  conjugo_residuals_fn residuals;
  /**
   * Passed to every callback.
   */
  void *user;
  /**
   * Writes the Jacobian row by row: all of it, or the pattern's entries, each row's in order of
   * column. With neither this nor `product`, it is found by differences.
   */
  conjugo_residuals_fn jacobian;
  /**
   * Where the Jacobian may be nonzero.
   */
  const struct conjugo_matrix *pattern;
  conjugo_jacobian_product_fn product;
  /**
   * Both or neither. They may be infinite.
   */
  const double *lower;
  const double *upper;
  /**
   * What each residual is multiplied by: 1 / sigma.
   */
  const double *weights;
  /**
   * A conjugo_loss.
   */
  int32_t loss;
  double loss_scale;
} conjugo_fit_problem;

/**
 * The uncertainty of k parameters. The caller gives the arrays; any may be NULL.
 */
typedef struct conjugo_statistics {
  /**
   * k by k: the inverse of J'J. Times `residual_variance`, it is the estimated covariance.
   */
  double *unit_covariance;
  /**
   * k of them; infinite for a parameter that the data do not determine.
   */
  double *standard_errors;
  double residual_variance;
  size_t degrees_of_freedom;
  /**
   * The Jacobian's rank if it is dense, or else -1.
   */
  ptrdiff_t rank;
} conjugo_statistics;

/**
 * How a fit went. It is written unless the status is negative or a function's callback stopped it.
 */
typedef struct conjugo_fit_report {
  /**
   * Set this to sizeof(conjugo_fit_report) before the call.
   */
  size_t size;
  enum conjugo_status status;
  /**
   * Half the sum of the squares, or of the losses.
   */
  double cost;
  double initial_cost;
  /**
   * The largest entry of the gradient, leaving out active bounds.
   */
  double gradient;
  size_t iterations;
  size_t evaluations;
  size_t jacobians;
  size_t inner_iterations;
  double seconds;
  /**
   * The outcome, in one line.
   */
  char message[320];
} conjugo_fit_report;

/**
 * The shape of Ceres' CostFunction::Evaluate, and its return value: true for success, and false to
 * reject the point. `jacobians`, or any entry of it, may be NULL; each is by rows.
 */
typedef bool (*conjugo_cost_fn)(void *user,
                                const double *const *parameters,
                                double *residuals,
                                double **jacobians);

/**
 * A kind of residual block. It is copied.
 */
typedef struct conjugo_cost {
  conjugo_cost_fn evaluate;
  size_t residual_count;
  size_t block_count;
  /**
   * The size of each parameter block.
   */
  const size_t *block_sizes;
} conjugo_cost;

/**
 * Writes x moved by `delta`; or, if `delta` is NULL, the derivative of that at zero, by rows.
 */
typedef int32_t (*conjugo_plus_fn)(void *user, const double *x, const double *delta, double *out);

/**
 * Writes f(x) into `value` and its gradient into `gradient`. NaN means that x is out of range.
 * Across ranks, `value` is this rank's share of f, and the vectors are its parts.
 */
typedef int32_t (*conjugo_evaluate_fn)(void *user,
                                       size_t n,
                                       const double *x,
                                       double *value,
                                       double *gradient);

/**
 * A Hessian in the caller's own arrays, which must last until the caller's next callback.
 */
typedef struct conjugo_hessian {
  /**
   * All n * n entries, or NULL.
   */
  const double *dense;
  /**
   * Used if `dense` is NULL. If its `rows` is zero too, `hessian_product` is called instead.
   */
  struct conjugo_matrix sparse;
} conjugo_hessian;

/**
 * Points `hessian`, which arrives zeroed, at the Hessian at x.
 */
typedef int32_t (*conjugo_hessian_fn)(void *user,
                                      size_t n,
                                      const double *x,
                                      struct conjugo_hessian *hessian);

/**
 * Writes into `image` what a linear map that depends on x makes of `v`.
 */
typedef int32_t (*conjugo_apply_at_fn)(void *user,
                                       size_t n,
                                       const double *x,
                                       const double *v,
                                       double *image);

/**
 * Writes the mean of the `count` terms in `batch` into `value`, and its gradient into `gradient`.
 */
typedef int32_t (*conjugo_batch_fn)(void *user,
                                    size_t n,
                                    const double *x,
                                    size_t count,
                                    const size_t *batch,
                                    double *value,
                                    double *gradient);

/**
 * A function to minimise. Only `unknowns` and `evaluate` are needed. A callback that returns other
 * than zero ends the run with CONJUGO_STOPPED and the best point so far.
 */
typedef struct conjugo_objective {
  size_t unknowns;
  conjugo_evaluate_fn evaluate;
  /**
   * Passed to every callback.
   */
  void *user;
  /**
   * If not zero, `evaluate` gets NULL for the gradient, which is found by differences.
   */
  int32_t value_only;
  /**
   * Bounds on each unknown, which may be infinite. No evaluation lies outside them.
   */
  const double *lower;
  const double *upper;
  /**
   * For the methods newton and newton-cg.
   */
  conjugo_hessian_fn hessian;
  /**
   * For newton-cg: the Hessian times v.
   */
  conjugo_apply_at_fn hessian_product;
  /**
   * A positive definite approximation to the inverse Hessian, times v.
   */
  conjugo_apply_at_fn precondition;
  /**
   * In place of `evaluate`, for gradient descent on the mean of `terms` terms, numbered from zero.
   */
  conjugo_batch_fn evaluate_batch;
  size_t terms;
} conjugo_objective;

/**
 * How a minimisation went. It is written unless the call's status is negative.
 */
typedef struct conjugo_minimum {
  /**
   * Set this to sizeof(conjugo_minimum) before the call.
   */
  size_t size;
  enum conjugo_status status;
  /**
   * f at the returned x, with any L1 penalty.
   */
  double value;
  /**
   * The largest entry of the projected gradient there.
   */
  double gradient_norm;
  size_t iterations;
  size_t evaluations;
} conjugo_minimum;

/**
 * The problem of minimising the summed logistic loss plus l2 |w|^2 / 2.
 */
typedef struct conjugo_logistic {
  /**
   * A row for each sample. If `dense` is given, only `rows` and `columns` are read.
   */
  struct conjugo_matrix features;
  /**
   * The rows one after another, or NULL.
   */
  const double *dense;
  /**
   * One for each sample. They take two values, and the larger is positive.
   */
  const double *labels;
  double l2;
  /**
   * If not zero, there is an intercept, with no penalty.
   */
  int32_t intercept;
} conjugo_logistic;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Copies the current iterate into `x`, which has `progress->unknowns` entries.
 */
enum conjugo_status conjugo_progress_x(const struct conjugo_progress *progress, double *x);

/**
 * Explains this thread's latest status other than zero, in UTF-8. Valid until the next such status.
 */
const char *conjugo_last_error(void);

/**
 * For wrappers in other languages that check input themselves: makes `cause` this thread's last
 * error, and returns CONJUGO_ERROR_INVALID.
 */
enum conjugo_status conjugo_refuse(const char *cause);

/**
 * The library's version, such as "0.1.0".
 */
const char *conjugo_version(void);

/**
 * New options, each at its default.
 */
struct conjugo_options *conjugo_options_new(void);

/**
 * Frees options. A solver that was set up with them keeps its own copy.
 */
void conjugo_options_free(struct conjugo_options *options);

/**
 * Sets an option from text, such as "preconditioner" to "jacobi" or "rtol" to "1e-10".
 */
enum conjugo_status conjugo_options_set(struct conjugo_options *options,
                                        const char *name,
                                        const char *value);

/**
 * Sets an option that is a number, a count or a flag (0 or 1).
 */
enum conjugo_status conjugo_options_set_number(struct conjugo_options *options,
                                               const char *name,
                                               double value);

/**
 * A short, stable name for a status, such as "iteration limit". It is never freed.
 */
const char *conjugo_status_name(int32_t status);

/**
 * Makes every run with these options a distributed one, or with NULL, a local one again. The table
 * is copied, and its `release` is called even if this fails.
 */
enum conjugo_status conjugo_options_set_communicator(struct conjugo_options *options,
                                                     const struct conjugo_communicator *communicator);

/**
 * For wrappers in other languages, in a distributed run: stands in for a call that this rank cannot
 * make, so that the other ranks' calls fail too. Otherwise it is conjugo_refuse.
 */
enum conjugo_status conjugo_refuse_together(const struct conjugo_options *options,
                                            const char *cause);

/**
 * Solves A x = b for an n by n matrix in compressed rows, with both triangles, counted from zero.
 * `x` is read only if the option warm_start is set. In a distributed run, `n` counts this rank's rows.
 */
enum conjugo_status conjugo_solve_csr_i32(int32_t n,
                                          const int32_t *row_start,
                                          const int32_t *column,
                                          const double *value,
                                          const double *b,
                                          double *x,
                                          const struct conjugo_options *options,
                                          struct conjugo_report *report);

/**
 * Solves A x = b once, for `count` right-hand sides stored one after another, with a report for each.
 * The status is that of the first to fall short. `x` may be `b`, and is read only if the option
 * warm_start is set. With several, the monitor sees the one that has taken the most steps in its group.
 */
enum conjugo_status conjugo_solve(const struct conjugo_problem *problem,
                                  size_t count,
                                  const double *b,
                                  double *x,
                                  const struct conjugo_options *options,
                                  const struct conjugo_monitor *monitor,
                                  struct conjugo_report *reports);

/**
 * Checks a problem and builds its preconditioner. The solver keeps its own copy of the arrays and
 * the options. After an error `*solver` is NULL.
 */
enum conjugo_status conjugo_solver_new(const struct conjugo_problem *problem,
                                       const struct conjugo_options *options,
                                       struct conjugo_solver **solver);

/**
 * Frees a solver, unless it is busy.
 */
enum conjugo_status conjugo_solver_free(struct conjugo_solver *solver);

/**
 * Solves as conjugo_solve does, reusing the set-up. NULL options stand for those of the set-up;
 * others replace them for this call, except for preconditioner, block_size and the communicator.
 */
enum conjugo_status conjugo_solver_solve(struct conjugo_solver *solver,
                                         size_t count,
                                         const double *b,
                                         double *x,
                                         const struct conjugo_options *options,
                                         const struct conjugo_monitor *monitor,
                                         struct conjugo_report *reports);

/**
 * Takes a new matrix of the same size; new weights, for a Laplacian. With the same pattern the
 * analysis is reused. After an error the solver still holds the old matrix.
 */
enum conjugo_status conjugo_solver_update(struct conjugo_solver *solver,
                                          const struct conjugo_matrix *matrix);

/**
 * Gives the fixed unknowns new values, in their original order. The set-up is kept.
 */
enum conjugo_status conjugo_solver_set_fixed_values(struct conjugo_solver *solver,
                                                    const double *values);

/**
 * Writes A x into `y`.
 */
enum conjugo_status conjugo_solver_multiply(struct conjugo_solver *solver,
                                            const double *x,
                                            double *y);

/**
 * Applies the preconditioner alone to `r`, for use in another Krylov method. From the first call
 * until the next update, a built-in one is a fixed symmetric operator.
 */
enum conjugo_status conjugo_solver_precondition(struct conjugo_solver *solver,
                                                const double *r,
                                                double *z);

/**
 * Tells what set-up found out.
 */
enum conjugo_status conjugo_solver_describe(struct conjugo_solver *solver,
                                            struct conjugo_description *description);

/**
 * Moves `x` to the minimum of half the sum of squares; whatever the status, to the best point found.
 * `statistics` of all the parameters are written if the fit converges. The last four may be NULL.
 */
enum conjugo_status conjugo_least_squares(const struct conjugo_fit_problem *problem,
                                          double *x,
                                          const struct conjugo_options *options,
                                          const struct conjugo_monitor *monitor,
                                          struct conjugo_statistics *statistics,
                                          struct conjugo_fit_report *report);

/**
 * Minimises |A x - b|^2 + |damping x|^2 for a sparse A of any shape, starting from `x`.
 */
enum conjugo_status conjugo_linear_least_squares(const struct conjugo_matrix *a,
                                                 const double *b,
                                                 double damping,
                                                 double *x,
                                                 const struct conjugo_options *options,
                                                 struct conjugo_fit_report *report);

/**
 * An empty problem. If `thread_safe`, several threads may call its costs and manifolds at once.
 */
struct conjugo_blocks *conjugo_blocks_new(bool thread_safe);

/**
 * Frees the problem. NULL is allowed.
 */
void conjugo_blocks_free(struct conjugo_blocks *blocks);

/**
 * Adds a parameter block. Ids count from zero and are never reused; `id` may be NULL.
 */
enum conjugo_status conjugo_blocks_add_parameters(struct conjugo_blocks *blocks,
                                                  const double *values,
                                                  size_t size,
                                                  size_t *id);

/**
 * Adds `count` residual blocks of one kind. Block k is called with `user + k * user_stride` bytes,
 * and its parameter blocks are the next `cost->block_count` of `parameters`. Ids count from zero and
 * are never reused; `first_id` may be NULL. After an error none has been added.
 */
enum conjugo_status conjugo_blocks_add_residuals(struct conjugo_blocks *blocks,
                                                 const struct conjugo_cost *cost,
                                                 size_t count,
                                                 const size_t *parameters,
                                                 void *user,
                                                 size_t user_stride,
                                                 size_t *first_id);

/**
 * Copies out a parameter block's values.
 */
enum conjugo_status conjugo_blocks_values(struct conjugo_blocks *blocks, size_t id, double *values);

/**
 * Gives a parameter block new values.
 */
enum conjugo_status conjugo_blocks_set_values(struct conjugo_blocks *blocks,
                                              size_t id,
                                              const double *values);

/**
 * Holds a parameter block at its values, or lets it go.
 */
enum conjugo_status conjugo_blocks_set_fixed(struct conjugo_blocks *blocks, size_t id, bool fixed);

/**
 * Bounds a parameter block that has no manifold.
 */
enum conjugo_status conjugo_blocks_set_bounds(struct conjugo_blocks *blocks,
                                              size_t id,
                                              const double *lower,
                                              const double *upper);

/**
 * Makes a parameter block move on a conjugo_manifold.
 */
enum conjugo_status conjugo_blocks_set_manifold(struct conjugo_blocks *blocks,
                                                size_t id,
                                                int32_t manifold);

/**
 * Makes a parameter block move on the caller's own manifold, whose steps have `dimension` entries.
 */
enum conjugo_status conjugo_blocks_set_own_manifold(struct conjugo_blocks *blocks,
                                                    size_t id,
                                                    size_t dimension,
                                                    conjugo_plus_fn plus,
                                                    void *user);

/**
 * Applies a conjugo_loss to a residual block's squared norm.
 */
enum conjugo_status conjugo_blocks_set_loss(struct conjugo_blocks *blocks,
                                            size_t id,
                                            int32_t loss,
                                            double scale);

/**
 * Weighs a residual block by a symmetric positive semidefinite matrix of `entries` numbers.
 */
enum conjugo_status conjugo_blocks_set_information(struct conjugo_blocks *blocks,
                                                   size_t id,
                                                   const double *information,
                                                   size_t entries);

/**
 * Removes a residual block.
 */
enum conjugo_status conjugo_blocks_remove_residuals(struct conjugo_blocks *blocks, size_t id);

/**
 * Removes a parameter block that no residual block uses.
 */
enum conjugo_status conjugo_blocks_remove_parameters(struct conjugo_blocks *blocks, size_t id);

/**
 * Moves the parameters to the minimum; whatever the status, to the best point found. The last three
 * may be NULL. A monitor's iterate is the values of every block ever added, in order.
 */
enum conjugo_status conjugo_blocks_solve(struct conjugo_blocks *blocks,
                                         const struct conjugo_options *options,
                                         const struct conjugo_monitor *monitor,
                                         struct conjugo_fit_report *report);

/**
 * The joint statistics of `count` parameter blocks, in the coordinates of their steps.
 */
enum conjugo_status conjugo_blocks_statistics(struct conjugo_blocks *blocks,
                                              const size_t *ids,
                                              size_t count,
                                              const struct conjugo_options *options,
                                              struct conjugo_statistics *statistics);

/**
 * Minimises from `x`, and leaves the best point seen in it. The option "method" chooses how.
 */
enum conjugo_status conjugo_minimize(const struct conjugo_objective *objective,
                                     double *x,
                                     const struct conjugo_options *options,
                                     const struct conjugo_monitor *monitor,
                                     struct conjugo_minimum *report);

/**
 * As conjugo_minimize. `gradient`, if not NULL, gets the gradient at the returned x, without the L1
 * penalty; NaN if it is not known. It must not overlap the other arrays.
 */
enum conjugo_status conjugo_minimize_with_gradient(const struct conjugo_objective *objective,
                                                   double *x,
                                                   double *gradient,
                                                   const struct conjugo_options *options,
                                                   const struct conjugo_monitor *monitor,
                                                   struct conjugo_minimum *report);

/**
 * Copies `n` numbers; inside a callback, on the run's threads. For wrappers whose users need
 * arrays of their own.
 */
enum conjugo_status conjugo_copy(size_t n, const double *from, double *to);

/**
 * Compares the gradient at `x` with differences. If they disagree the status is
 * CONJUGO_WRONG_DERIVATIVE, and conjugo_last_error() names the first wrong component. `wrong`, if
 * not NULL, gets 1 for each wrong component and 0 for each other.
 */
enum conjugo_status conjugo_check_gradient(const struct conjugo_objective *objective,
                                           const double *x,
                                           uint8_t *wrong);

/**
 * Starts from `x`. Either bound may be NULL. After an error `*minimizer` is NULL.
 */
enum conjugo_status conjugo_minimizer_new(size_t n,
                                          const double *x,
                                          const double *lower,
                                          const double *upper,
                                          const struct conjugo_options *options,
                                          struct conjugo_minimizer **minimizer);

/**
 * The point to evaluate next, valid until the next tell; NULL once the run has ended.
 */
const double *conjugo_minimizer_ask(struct conjugo_minimizer *minimizer);

/**
 * Gives f and its gradient at the point asked for. NaN means that it is out of range.
 */
enum conjugo_status conjugo_minimizer_tell(struct conjugo_minimizer *minimizer,
                                           double value,
                                           const double *gradient);

/**
 * Writes the best point so far into `x`, and returns the run's status. Before the run has ended
 * that is CONJUGO_STOPPED, and the run can go on.
 */
enum conjugo_status conjugo_minimizer_result(struct conjugo_minimizer *minimizer,
                                             double *x,
                                             struct conjugo_minimum *report);

/**
 * Writes the gradient at the point that conjugo_minimizer_result gives; NaN if it is not known.
 */
enum conjugo_status conjugo_minimizer_gradient(struct conjugo_minimizer *minimizer,
                                               double *gradient);

/**
 * Frees a minimizer.
 */
void conjugo_minimizer_free(struct conjugo_minimizer *minimizer);

/**
 * Writes a weight for each feature, then any intercept, into `w`. It is read only for a warm start.
 */
enum conjugo_status conjugo_logistic_regression(const struct conjugo_logistic *problem,
                                                double *w,
                                                const struct conjugo_options *options,
                                                const struct conjugo_monitor *monitor,
                                                struct conjugo_minimum *report);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CONJUGO_H */
