! conjugo's linear solver for Fortran 2008. Compile this file with your program, and link libconjugo.
! Indices count from one, and arrays are passed as they are. Statuses are those of conjugo.h.
module conjugo
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: conjugo_solver, conjugo_report, conjugo_solve, conjugo_last_error

  integer(c_int), parameter, public :: CONJUGO_OK = 0
  integer(c_int32_t), parameter, public :: CONJUGO_CSR = 0, CONJUGO_CSC = 1, CONJUGO_TRIPLETS = 2
  integer(c_int32_t), parameter, public :: CONJUGO_FULL = 0, CONJUGO_LOWER = 1, CONJUGO_UPPER = 2
  integer(c_int), parameter :: INVALID = -1

  type, bind(c) :: conjugo_report
    integer(c_size_t) :: size = 0
    integer(c_int) :: status = INVALID
    integer(c_size_t) :: iterations = 0
    real(c_double) :: residual = 0, condition_estimate = 0, setup_seconds = 0, solve_seconds = 0
  end type

  type, bind(c) :: c_matrix
    integer(c_size_t) :: rows, columns, entries
    type(c_ptr) :: outer, inner, values
    integer(c_int32_t) :: layout, outer_type = 0, inner_type = 0, base = 1, stored = CONJUGO_FULL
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
    integer(c_size_t) :: nodes = 0, dimensions = 0
    type(c_ptr) :: coordinates = c_null_ptr
  end type

  ! A system that has been set up. Do not copy it, and call free when done.
  type :: conjugo_solver
    private
    type(c_ptr) :: handle = c_null_ptr, options = c_null_ptr
    integer :: n = 0
    integer(c_int32_t) :: layout = CONJUGO_CSR, stored = CONJUGO_FULL
  contains
    procedure :: set, setup, update, solve, free
  end type

  interface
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
    integer(c_int) function c_new(problem, options, solver) bind(c, name="conjugo_solver_new")
      import
      type(c_problem), intent(in) :: problem
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: solver
    end function
    integer(c_int) function c_update(solver, matrix) bind(c, name="conjugo_solver_update")
      import
      type(c_ptr), value :: solver
      type(c_matrix), intent(in) :: matrix
    end function
    integer(c_int) function c_solve(solver, count, b, x, options, monitor, report) bind(c, name="conjugo_solver_solve")
      import
      type(c_ptr), value :: solver, b, x, options, monitor
      integer(c_size_t), value :: count
      type(conjugo_report), intent(inout) :: report
    end function
    integer(c_int) function c_free(solver) bind(c, name="conjugo_solver_free")
      import
      type(c_ptr), value :: solver
    end function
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
  end interface

contains

  ! Solves A x = b once, for a matrix in compressed rows.
  subroutine conjugo_solve(row_start, column, values, b, x, status, stored, report)
    integer(c_int32_t), intent(in), contiguous :: row_start(:), column(:)
    real(c_double), intent(in), contiguous :: values(:), b(:)
    real(c_double), intent(inout), contiguous :: x(:)
    integer, intent(out) :: status
    integer(c_int32_t), intent(in), optional :: stored
    type(conjugo_report), intent(out), optional :: report
    type(conjugo_solver) :: solver
    call solver%setup(size(b), row_start, column, values, status, stored=stored)
    if (status == CONJUGO_OK) call solver%solve(b, x, status, report)
    call solver%free()
  end subroutine

  ! Sets an option from text, such as "rtol" to "1e-10".
  subroutine set(self, name, text, status)
    class(conjugo_solver), intent(inout) :: self
    character(*), intent(in) :: name, text
    integer, intent(out) :: status
    if (.not. c_associated(self%options)) self%options = c_options_new()
    status = c_options_set(self%options, trim(name) // c_null_char, text // c_null_char)
  end subroutine

  ! Checks an n by n matrix and builds its preconditioner. Vectors are the columns of null_space and
  ! near_null_space; nodes are the columns of coordinates.
  subroutine setup(self, n, outer, inner, values, status, layout, stored, laplacian, fixed, fixed_values, &
                   null_space, near_null_space, coordinates)
    class(conjugo_solver), intent(inout) :: self
    integer, intent(in) :: n
    integer(c_int32_t), intent(in), contiguous, target :: outer(:), inner(:)
    real(c_double), intent(in), contiguous, target :: values(:)
    integer, intent(out) :: status
    integer(c_int32_t), intent(in), optional :: layout, stored, fixed(:)
    logical, intent(in), optional :: laplacian
    real(c_double), intent(in), optional, contiguous, target :: fixed_values(:), null_space(:, :), &
                                                                near_null_space(:, :), coordinates(:, :)
    type(c_problem) :: problem
    integer(c_int64_t), allocatable, target :: wide_fixed(:)

    status = c_free(self%handle)
    self%handle = c_null_ptr
    self%n = n
    self%layout = CONJUGO_CSR
    self%stored = CONJUGO_FULL
    if (present(layout)) self%layout = layout
    if (present(stored)) self%stored = stored
    call view(self, outer, inner, values, problem%matrix, status)
    if (present(laplacian)) problem%laplacian = merge(1, 0, laplacian)
    call require(present(fixed) .eqv. present(fixed_values), "give fixed and fixed_values together", status)
    if (present(fixed) .and. present(fixed_values)) then
      call require(size(fixed) == size(fixed_values), "fixed and fixed_values differ in size", status)
      allocate (wide_fixed, source=int(fixed, c_int64_t))
      problem%fixed_count = size(fixed)
      problem%fixed_unknowns = c_loc(wide_fixed)
      problem%fixed_values = c_loc(fixed_values)
    end if
    if (present(null_space)) then
      call require(size(null_space, 1) == n, "null_space must have n rows", status)
      problem%null_count = size(null_space, 2)
      problem%null_space = c_loc(null_space)
    end if
    if (present(near_null_space)) then
      call require(size(near_null_space, 1) == n, "near_null_space must have n rows", status)
      problem%near_null_count = size(near_null_space, 2)
      problem%near_null_space = c_loc(near_null_space)
    end if
    if (present(coordinates)) then
      problem%dimensions = size(coordinates, 1)
      problem%nodes = size(coordinates, 2)
      problem%coordinates = c_loc(coordinates)
    end if
    if (status == CONJUGO_OK) status = c_new(problem, self%options, self%handle)
  end subroutine

  ! Takes a new matrix of the same size and layout.
  subroutine update(self, outer, inner, values, status)
    class(conjugo_solver), intent(inout) :: self
    integer(c_int32_t), intent(in), contiguous, target :: outer(:), inner(:)
    real(c_double), intent(in), contiguous, target :: values(:)
    integer, intent(out) :: status
    type(c_matrix) :: matrix
    call view(self, outer, inner, values, matrix, status)
    if (status == CONJUGO_OK) status = c_update(self%handle, matrix)
  end subroutine

  ! x is read only if the option warm_start is set.
  subroutine solve(self, b, x, status, report)
    class(conjugo_solver), intent(inout) :: self
    real(c_double), intent(in), contiguous, target :: b(:)
    real(c_double), intent(inout), contiguous, target :: x(:)
    integer, intent(out) :: status
    type(conjugo_report), intent(out), optional :: report
    type(conjugo_report) :: own
    own%size = c_sizeof(own)
    status = CONJUGO_OK
    call require(size(b) == self%n .and. size(x) == self%n, "b and x must have n entries", status)
    if (status == CONJUGO_OK) status = c_solve(self%handle, 1_c_size_t, c_loc(b), c_loc(x), self%options, c_null_ptr, own)
    if (present(report)) report = own
  end subroutine

  subroutine free(self)
    class(conjugo_solver), intent(inout) :: self
    if (c_free(self%handle) /= CONJUGO_OK) return
    call c_options_free(self%options)
    self%handle = c_null_ptr
    self%options = c_null_ptr
  end subroutine

  ! Explains this thread's latest status other than zero.
  function conjugo_last_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    type(c_ptr) :: text
    text = c_last_error()
    call c_f_pointer(text, letters, [c_strlen(text)])
    allocate (character(size(letters)) :: message)
    message = transfer(letters, message)
  end function

  subroutine view(self, outer, inner, values, matrix, status)
    class(conjugo_solver), intent(in) :: self
    integer(c_int32_t), intent(in), target :: outer(:), inner(:)
    real(c_double), intent(in), target :: values(:)
    type(c_matrix), intent(out) :: matrix
    integer, intent(out) :: status
    status = CONJUGO_OK
    call require(size(inner) == size(values), "the indices and the values differ in size", status)
    call require(size(outer) == merge(size(values), self%n + 1, self%layout == CONJUGO_TRIPLETS), &
                 "there must be n + 1 starts, or for triplets a row for each value", status)
    matrix = c_matrix(self%n, self%n, size(values, kind=c_size_t), c_loc(outer), c_loc(inner), c_loc(values), &
                      self%layout, stored=self%stored)
  end subroutine

  subroutine require(holds, cause, status)
    logical, intent(in) :: holds
    character(*), intent(in) :: cause
    integer, intent(inout) :: status
    if (status == CONJUGO_OK .and. .not. holds) status = c_refuse(cause // c_null_char)
  end subroutine

end module
