! The enums of conjugo.h.
module conjugo_constants
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private :: c_int

  integer(c_int), parameter :: CONJUGO_OK = 0, CONJUGO_ITERATION_LIMIT = 1, CONJUGO_ACCURACY_LIMIT = 2, &
    CONJUGO_INCONSISTENT = 3, CONJUGO_MATRIX_NOT_POSITIVE_DEFINITE = 4, &
    CONJUGO_PRECONDITIONER_NOT_POSITIVE_DEFINITE = 5, CONJUGO_NOT_FINITE = 6, CONJUGO_STOPPED = 7, &
    CONJUGO_EVALUATION_LIMIT = 8, CONJUGO_TIME_LIMIT = 9, CONJUGO_NOT_FINITE_AT_START = 10, &
    CONJUGO_WRONG_DERIVATIVE = 11, CONJUGO_UNBOUNDED = 12, CONJUGO_DIVERGED = 13, CONJUGO_STATIONARY = 14
  integer(c_int), parameter :: CONJUGO_ERROR_INVALID = -1, CONJUGO_ERROR_OUT_OF_MEMORY = -2, &
    CONJUGO_ERROR_CALLBACK = -3, CONJUGO_ERROR_BUSY = -4, CONJUGO_ERROR_INTERNAL = -5
  integer(c_int), parameter :: CONJUGO_CSR = 0, CONJUGO_CSC = 1, CONJUGO_TRIPLETS = 2
  integer(c_int), parameter :: CONJUGO_FULL = 0, CONJUGO_LOWER = 1, CONJUGO_UPPER = 2
  integer(c_int), parameter :: CONJUGO_LOSS_SQUARED = 0, CONJUGO_LOSS_HUBER = 1, CONJUGO_LOSS_SOFT_L1 = 2, &
    CONJUGO_LOSS_CAUCHY = 3
end module

! The structs and functions of conjugo.h. A report begins with its size, so it may leave out the last fields.
module conjugo_binding
  use, intrinsic :: iso_c_binding
  use conjugo_constants
  implicit none

  integer(c_int32_t), parameter :: CONJUGO_INT32 = 0, CONJUGO_INT64 = 1

  type, bind(c) :: conjugo_report
    integer(c_size_t) :: size = 0
    integer(c_int) :: status = CONJUGO_ERROR_INVALID
    integer(c_size_t) :: iterations = 0
    real(c_double) :: residual = 0, condition_estimate = 0, setup_seconds = 0, solve_seconds = 0
  end type

  type, bind(c) :: conjugo_minimum
    integer(c_size_t) :: size = 0
    integer(c_int) :: status = CONJUGO_ERROR_INVALID
    real(c_double) :: value = 0, gradient_norm = 0
    integer(c_size_t) :: iterations = 0, evaluations = 0
  end type

  type, bind(c) :: conjugo_fit_report
    integer(c_size_t) :: size = 0
    integer(c_int) :: status = CONJUGO_ERROR_INVALID
    real(c_double) :: cost = 0, initial_cost = 0, gradient = 0
    integer(c_size_t) :: iterations = 0, evaluations = 0, jacobians = 0, inner_iterations = 0
    real(c_double) :: seconds = 0
  end type

  type, bind(c) :: c_matrix
    integer(c_size_t) :: rows = 0, columns = 0, entries = 0
    type(c_ptr) :: outer = c_null_ptr, inner = c_null_ptr, value = c_null_ptr
    integer(c_int32_t) :: format = CONJUGO_CSR, outer_type = 0, inner_type = 0, base = 1, stored = CONJUGO_FULL
  end type

  type, bind(c) :: c_operator
    type(c_funptr) :: apply = c_null_funptr
    type(c_ptr) :: user = c_null_ptr
  end type

  type, bind(c) :: c_problem
    type(c_matrix) :: matrix
    integer(c_int32_t) :: laplacian = 0
    type(c_operator) :: matrix_free
    integer(c_size_t) :: unknowns = 0
    type(c_ptr) :: diagonal = c_null_ptr
    type(c_operator) :: preconditioner
    integer(c_size_t) :: fixed_count = 0
    type(c_ptr) :: fixed_unknowns = c_null_ptr, fixed_values = c_null_ptr
    integer(c_size_t) :: null_count = 0
    type(c_ptr) :: null_space = c_null_ptr
    integer(c_size_t) :: near_null_count = 0
    type(c_ptr) :: near_null_space = c_null_ptr
    integer(c_size_t) :: nodes = 0, dimension = 0
    type(c_ptr) :: coordinates = c_null_ptr
  end type

  type, bind(c) :: c_objective
    integer(c_size_t) :: unknowns = 0
    type(c_funptr) :: evaluate = c_null_funptr
    type(c_ptr) :: user = c_null_ptr
    integer(c_int32_t) :: value_only = 0
    type(c_ptr) :: lower = c_null_ptr, upper = c_null_ptr
    type(c_funptr) :: hessian = c_null_funptr, hessian_product = c_null_funptr, precondition = c_null_funptr
    type(c_funptr) :: evaluate_batch = c_null_funptr
    integer(c_size_t) :: terms = 0
  end type

  type, bind(c) :: c_fit_problem
    integer(c_size_t) :: residual_count = 0, parameter_count = 0
    type(c_funptr) :: residuals = c_null_funptr
    type(c_ptr) :: user = c_null_ptr
    type(c_funptr) :: jacobian = c_null_funptr
    type(c_ptr) :: pattern = c_null_ptr
    type(c_funptr) :: product = c_null_funptr
    type(c_ptr) :: lower = c_null_ptr, upper = c_null_ptr, weights = c_null_ptr
    integer(c_int32_t) :: loss = CONJUGO_LOSS_SQUARED
    real(c_double) :: loss_scale = 1
  end type

  type, bind(c) :: c_statistics
    type(c_ptr) :: unit_covariance = c_null_ptr, standard_errors = c_null_ptr
    real(c_double) :: residual_variance = 0
    integer(c_size_t) :: degrees_of_freedom = 0
    integer(c_intptr_t) :: rank = 0
  end type

  interface
    type(c_ptr) function c_last_error() bind(c, name="conjugo_last_error")
      import
    end function
    integer(c_int) function c_refuse(cause) bind(c, name="conjugo_refuse")
      import
      character(kind=c_char), intent(in) :: cause(*)
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function

    type(c_ptr) function c_options_new() bind(c, name="conjugo_options_new")
      import
    end function
    subroutine c_options_free(options) bind(c, name="conjugo_options_free")
      import
      type(c_ptr), value :: options
    end subroutine
    integer(c_int) function c_options_set(options, name, text) bind(c, name="conjugo_options_set")
      import
      type(c_ptr), value :: options
      character(kind=c_char), intent(in) :: name(*), text(*)
    end function

    integer(c_int) function c_solve(problem, count, b, x, options, monitor, report) bind(c, name="conjugo_solve")
      import
      type(c_problem), intent(in) :: problem
      integer(c_size_t), value :: count
      real(c_double), intent(in) :: b(*)
      real(c_double), intent(inout) :: x(*)
      type(c_ptr), value :: options, monitor
      type(conjugo_report), intent(inout) :: report
    end function
    integer(c_int) function c_solver_new(problem, options, solver) bind(c, name="conjugo_solver_new")
      import
      type(c_problem), intent(in) :: problem
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: solver
    end function
    integer(c_int) function c_solver_update(solver, matrix) bind(c, name="conjugo_solver_update")
      import
      type(c_ptr), value :: solver
      type(c_matrix), intent(in) :: matrix
    end function
    integer(c_int) function c_solver_solve(solver, count, b, x, options, monitor, report) &
        bind(c, name="conjugo_solver_solve")
      import
      type(c_ptr), value :: solver, options, monitor
      integer(c_size_t), value :: count
      real(c_double), intent(in) :: b(*)
      real(c_double), intent(inout) :: x(*)
      type(conjugo_report), intent(inout) :: report
    end function
    integer(c_int) function c_solver_free(solver) bind(c, name="conjugo_solver_free")
      import
      type(c_ptr), value :: solver
    end function

    integer(c_int) function c_minimize(objective, x, options, monitor, report) bind(c, name="conjugo_minimize")
      import
      type(c_objective), intent(in) :: objective
      real(c_double), intent(inout) :: x(*)
      type(c_ptr), value :: options, monitor
      type(conjugo_minimum), intent(inout) :: report
    end function
    integer(c_int) function c_minimizer_new(n, x, lower, upper, options, minimizer) bind(c, name="conjugo_minimizer_new")
      import
      integer(c_size_t), value :: n
      real(c_double), intent(in) :: x(*)
      type(c_ptr), value :: lower, upper, options
      type(c_ptr), intent(out) :: minimizer
    end function
    type(c_ptr) function c_minimizer_ask(minimizer) bind(c, name="conjugo_minimizer_ask")
      import
      type(c_ptr), value :: minimizer
    end function
    integer(c_int) function c_minimizer_tell(minimizer, f, gradient) bind(c, name="conjugo_minimizer_tell")
      import
      type(c_ptr), value :: minimizer
      real(c_double), value :: f
      real(c_double), intent(in) :: gradient(*)
    end function
    integer(c_int) function c_minimizer_result(minimizer, x, report) bind(c, name="conjugo_minimizer_result")
      import
      type(c_ptr), value :: minimizer
      real(c_double), intent(inout) :: x(*)
      type(conjugo_minimum), intent(inout) :: report
    end function
    subroutine c_minimizer_free(minimizer) bind(c, name="conjugo_minimizer_free")
      import
      type(c_ptr), value :: minimizer
    end subroutine

    integer(c_int) function c_least_squares(problem, x, options, monitor, statistics, report) &
        bind(c, name="conjugo_least_squares")
      import
      type(c_fit_problem), intent(in) :: problem
      real(c_double), intent(inout) :: x(*)
      type(c_ptr), value :: options, monitor, statistics
      type(conjugo_fit_report), intent(inout) :: report
    end function
  end interface
end module
