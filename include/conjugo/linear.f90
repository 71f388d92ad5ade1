! Linear systems.
module conjugo_systems
  use conjugo_arguments
  use conjugo_binding
  implicit none
  private
  public :: conjugo_solver, conjugo_solve, conjugo_apply

  abstract interface
    ! Writes the image of x into y.
    subroutine conjugo_apply(x, y)
      import
      real(c_double), intent(in) :: x(:)
      real(c_double), intent(out) :: y(:)
    end subroutine
  end interface

  type :: linear_map
    procedure(conjugo_apply), pointer, nopass :: apply => null()
  end type

  ! A system that has been set up. Do not copy it, and call free when done.
  type :: conjugo_solver
    private
    type(c_ptr) :: handle = c_null_ptr, options = c_null_ptr
    integer :: n = 0
    integer(c_int32_t) :: layout = CONJUGO_CSR, stored = CONJUGO_FULL
    ! The operator and the preconditioner, at an address that lasts as long as the handle.
    type(linear_map), pointer :: maps(:) => null()
  contains
    procedure :: set, update, solve, free
    procedure, private :: setup_matrix, setup_operator
    generic :: setup => setup_matrix, setup_operator
  end type

contains

  ! Solves A x = b once, for a matrix in compressed rows.
  subroutine conjugo_solve(row_start, column, values, b, x, status, stored, report, options)
    class(*), intent(in), target :: row_start(:), column(:)
    real(c_double), intent(in), contiguous, target :: values(:), b(:)
    real(c_double), intent(inout), contiguous :: x(:)
    integer, intent(out) :: status
    integer(c_int32_t), intent(in), optional :: stored
    type(conjugo_report), intent(out), optional :: report
    character(*), intent(in), optional :: options
    type(conjugo_solver) :: solver
    type(c_problem) :: problem
    type(index_array), target :: indices(2)
    type(conjugo_report) :: own
    own%size = c_sizeof(own)
    status = CONJUGO_OK
    solver%n = size(b)
    if (present(stored)) solver%stored = stored
    call read_options(options, solver%options, status)
    call view(solver, row_start, column, values, indices, problem%matrix, status)
    call require(size(x) == size(b), "b and x must have n entries", status)
    if (status == CONJUGO_OK) status = c_solve(problem, 1_c_size_t, b, x, solver%options, c_null_ptr, own)
    call solver%free()
    if (present(report)) report = own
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
  recursive subroutine setup_matrix(self, n, outer, inner, values, status, layout, stored, laplacian, fixed, &
                                    fixed_values, null_space, near_null_space, coordinates, preconditioner)
    class(conjugo_solver), intent(inout) :: self
    integer, intent(in) :: n
    class(*), intent(in), target :: outer(:), inner(:)
    real(c_double), intent(in), contiguous, target :: values(:)
    integer, intent(out) :: status
    integer(c_int32_t), intent(in), optional :: layout, stored
    logical, intent(in), optional :: laplacian
    class(*), intent(in), optional, target :: fixed(:)
    real(c_double), intent(in), optional, contiguous, target :: fixed_values(:), null_space(:, :), &
                                                                near_null_space(:, :), coordinates(:, :)
    procedure(conjugo_apply), optional :: preconditioner
    type(c_problem) :: problem
    type(index_array), target :: indices(2)

    call restart(self, n, status)
    if (status /= CONJUGO_OK) return
    if (present(layout)) self%layout = layout
    if (present(stored)) self%stored = stored
    call view(self, outer, inner, values, indices, problem%matrix, status)
    if (present(laplacian)) problem%laplacian = merge(1, 0, laplacian)
    if (present(near_null_space)) then
      call require(size(near_null_space, 1) == n, "near_null_space must have n rows", status)
      problem%near_null_count = size(near_null_space, 2)
      problem%near_null_space = c_loc(near_null_space)
    end if
    if (present(coordinates)) then
      problem%dimension = size(coordinates, 1)
      problem%nodes = size(coordinates, 2)
      problem%coordinates = c_loc(coordinates)
    end if
    call build(self, problem, status, fixed, fixed_values, null_space, preconditioner)
  end subroutine

  ! Takes A as a procedure, which must stay callable while the solver lives. Its diagonal allows Jacobi.
  recursive subroutine setup_operator(self, n, apply, status, diagonal, fixed, fixed_values, null_space, preconditioner)
    class(conjugo_solver), intent(inout) :: self
    integer, intent(in) :: n
    procedure(conjugo_apply) :: apply
    integer, intent(out) :: status
    real(c_double), intent(in), optional, contiguous, target :: diagonal(:), fixed_values(:), null_space(:, :)
    class(*), intent(in), optional, target :: fixed(:)
    procedure(conjugo_apply), optional :: preconditioner
    type(c_problem) :: problem

    call restart(self, n, status)
    if (status /= CONJUGO_OK) return
    self%maps(1)%apply => apply
    problem%unknowns = n
    problem%matrix_free = c_operator(c_funloc(call_map), c_loc(self%maps(1)))
    call point_at("diagonal", diagonal, n, problem%diagonal, status)
    call build(self, problem, status, fixed, fixed_values, null_space, preconditioner)
  end subroutine

  ! Takes a new matrix of the same size and layout.
  subroutine update(self, outer, inner, values, status)
    class(conjugo_solver), intent(inout) :: self
    class(*), intent(in), target :: outer(:), inner(:)
    real(c_double), intent(in), contiguous, target :: values(:)
    integer, intent(out) :: status
    type(c_matrix) :: matrix
    type(index_array), target :: indices(2)
    status = CONJUGO_OK
    call view(self, outer, inner, values, indices, matrix, status)
    if (status == CONJUGO_OK) status = c_solver_update(self%handle, matrix)
  end subroutine

  ! x is read only if the option warm_start is set.
  recursive subroutine solve(self, b, x, status, report)
    class(conjugo_solver), intent(inout) :: self
    real(c_double), intent(in), contiguous :: b(:)
    real(c_double), intent(inout), contiguous :: x(:)
    integer, intent(out) :: status
    type(conjugo_report), intent(out), optional :: report
    type(conjugo_report) :: own
    own%size = c_sizeof(own)
    status = CONJUGO_OK
    call require(c_associated(self%handle), "call setup before solve", status)
    call require(size(b) == self%n .and. size(x) == self%n, "b and x must have n entries", status)
    if (status == CONJUGO_OK) status = c_solver_solve(self%handle, 1_c_size_t, b, x, self%options, c_null_ptr, own)
    if (present(report)) report = own
  end subroutine

  subroutine free(self)
    class(conjugo_solver), intent(inout) :: self
    if (c_solver_free(self%handle) /= CONJUGO_OK) return
    call c_options_free(self%options)
    if (associated(self%maps)) deallocate (self%maps)
    self%handle = c_null_ptr
    self%options = c_null_ptr
  end subroutine

  ! Drops any earlier set-up, and keeps the options.
  subroutine restart(self, n, status)
    class(conjugo_solver), intent(inout) :: self
    integer, intent(in) :: n
    integer, intent(out) :: status
    status = c_solver_free(self%handle)
    if (status /= CONJUGO_OK) return
    if (.not. associated(self%maps)) allocate (self%maps(2))
    self%handle = c_null_ptr
    self%n = n
    self%layout = CONJUGO_CSR
    self%stored = CONJUGO_FULL
    call require(n >= 0, "n is negative", status)
  end subroutine

  ! Adds what a matrix and an operator both take, and makes the handle.
  recursive subroutine build(self, problem, status, fixed, fixed_values, null_space, preconditioner)
    class(conjugo_solver), intent(inout) :: self
    type(c_problem), intent(inout) :: problem
    integer, intent(inout) :: status
    class(*), intent(in), optional, target :: fixed(:)
    real(c_double), intent(in), optional, contiguous, target :: fixed_values(:), null_space(:, :)
    procedure(conjugo_apply), optional :: preconditioner
    type(index_array), target :: wide_fixed

    call require(present(fixed) .eqv. present(fixed_values), "give fixed and fixed_values together", status)
    if (present(fixed)) then
      call view_indices(fixed, wide_fixed, status, widen=.true.)
      call point_at("fixed_values", fixed_values, size(fixed), problem%fixed_values, status)
      problem%fixed_count = size(fixed)
      problem%fixed_unknowns = wide_fixed%start
    end if
    if (present(null_space)) then
      call require(size(null_space, 1) == self%n, "null_space must have n rows", status)
      problem%null_count = size(null_space, 2)
      problem%null_space = c_loc(null_space)
    end if
    if (present(preconditioner)) then
      self%maps(2)%apply => preconditioner
      problem%preconditioner = c_operator(c_funloc(call_map), c_loc(self%maps(2)))
    end if
    if (status == CONJUGO_OK) status = c_solver_new(problem, self%options, self%handle)
  end subroutine

  subroutine view(self, outer, inner, values, indices, matrix, status)
    class(conjugo_solver), intent(in) :: self
    class(*), intent(in), target :: outer(:), inner(:)
    real(c_double), intent(in), target :: values(:)
    type(index_array), intent(out), target :: indices(2)
    type(c_matrix), intent(out) :: matrix
    integer, intent(inout) :: status
    integer(c_size_t) :: entries
    entries = size(values, kind=c_size_t)
    call require(size(inner, kind=c_size_t) == entries, "the indices and the values differ in size", status)
    call require(size(outer, kind=c_size_t) == merge(entries, self%n + 1_c_size_t, self%layout == CONJUGO_TRIPLETS), &
                 "there must be n + 1 starts, or for triplets a row for each value", status)
    call view_indices(outer, indices(1), status)
    call view_indices(inner, indices(2), status)
    matrix = c_matrix(self%n, self%n, entries, indices(1)%start, indices(2)%start, c_loc(values), self%layout, &
                      indices(1)%width, indices(2)%width, stored=self%stored)
  end subroutine

  recursive integer(c_int32_t) function call_map(user, n, x, y) result(code) bind(c, name="")
    type(c_ptr), value :: user
    integer(c_size_t), value :: n
    real(c_double), intent(in) :: x(n)
    real(c_double), intent(out) :: y(n)
    type(linear_map), pointer :: map
    call c_f_pointer(user, map)
    call map%apply(x, y)
    code = 0
  end function

end module
