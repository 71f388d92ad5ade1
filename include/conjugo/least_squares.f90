! Nonlinear least squares.
module conjugo_fits
  use conjugo_arguments
  use conjugo_binding
  implicit none
  private
  public :: conjugo_least_squares, conjugo_residuals, conjugo_jacobian

  abstract interface
    ! Writes the residuals at x, or a sparse Jacobian's entries. NaN rejects the point.
    subroutine conjugo_residuals(x, r)
      import
      real(c_double), intent(in) :: x(:)
      real(c_double), intent(out) :: r(:)
    end subroutine
    ! Writes the derivative of residual i by parameter j into jacobian(i, j).
    subroutine conjugo_jacobian(x, jacobian)
      import
      real(c_double), intent(in) :: x(:)
      real(c_double), intent(out) :: jacobian(:, :)
    end subroutine
  end interface

  type :: callbacks
    procedure(conjugo_residuals), pointer, nopass :: residuals => null(), entries => null()
    procedure(conjugo_jacobian), pointer, nopass :: jacobian => null()
    ! The dense Jacobian by columns; C takes it by rows.
    real(c_double), allocatable :: columns(:, :)
    integer(c_size_t) :: entry_count = 0
    logical :: has_repeats = .false.
  end type

contains

  ! Moves x to the minimum of half the sum of the squares of m residuals; whatever the status, to the best
  ! point found. Give `jacobian`; or a pattern, in compressed rows with rising columns, and if you can its
  ! `entries`; or neither, for differences. The statistics are written if the fit converges.
  recursive subroutine conjugo_least_squares(residuals, m, x, status, options, report, jacobian, row_start, column, &
                                             entries, lower, upper, weights, loss, loss_scale, standard_errors, covariance)
    procedure(conjugo_residuals) :: residuals
    integer, intent(in) :: m
    real(c_double), intent(inout), contiguous :: x(:)
    integer, intent(out) :: status
    character(*), intent(in), optional :: options
    type(conjugo_fit_report), intent(out), optional :: report
    procedure(conjugo_jacobian), optional :: jacobian
    class(*), intent(in), optional, target :: row_start(:), column(:)
    procedure(conjugo_residuals), optional :: entries
    real(c_double), intent(in), optional, contiguous, target :: lower(:), upper(:), weights(:)
    integer(c_int32_t), intent(in), optional :: loss
    real(c_double), intent(in), optional :: loss_scale
    real(c_double), intent(inout), optional, contiguous, target :: standard_errors(:), covariance(:, :)
    type(callbacks), target :: given
    type(c_fit_problem) :: problem
    type(c_matrix), target :: pattern
    type(index_array), target :: starts, columns
    real(c_double), allocatable, target :: ones(:)
    type(c_statistics), target :: statistics
    type(conjugo_fit_report) :: own
    type(c_ptr) :: settings, wanted

    status = CONJUGO_OK
    call require(m >= 0, "m is negative", status)
    call require(present(row_start) .eqv. present(column), "give row_start and column together", status)
    call require(present(column) .or. .not. present(entries), "entries needs row_start and column", status)
    call require(.not. (present(column) .and. present(jacobian)), "with a pattern, give entries and not jacobian", status)
    if (status /= CONJUGO_OK) return

    given%residuals => residuals
    problem = c_fit_problem(m, size(x), c_funloc(call_residuals), c_loc(given))
    if (present(jacobian)) then
      given%jacobian => jacobian
      allocate (given%columns(m, size(x)))
      problem%jacobian = c_funloc(call_jacobian)
    else if (present(entries)) then
      given%entries => entries
      problem%jacobian = c_funloc(call_entries)
    end if
    if (present(column)) then
      call require(size(row_start) == m + 1, "row_start must have m + 1 entries", status)
      call view_indices(row_start, starts, status)
      call view_indices(column, columns, status)
      given%entry_count = size(column, kind=c_size_t)
      allocate (ones(given%entry_count), source=1.0_c_double)
      pattern = c_matrix(m, size(x), given%entry_count, starts%start, columns%start, c_loc(ones), CONJUGO_CSR, &
                         starts%width, columns%width)
      problem%pattern = c_loc(pattern)
    end if
    call point_at("lower", lower, size(x), problem%lower, status)
    call point_at("upper", upper, size(x), problem%upper, status)
    call point_at("weights", weights, m, problem%weights, status)
    if (present(loss)) problem%loss = loss
    if (present(loss_scale)) problem%loss_scale = loss_scale

    call point_at("standard_errors", standard_errors, size(x), statistics%standard_errors, status)
    if (present(covariance)) then
      call require(all(shape(covariance) == size(x)), "covariance must have a row and a column for each parameter", status)
      statistics%unit_covariance = c_loc(covariance)
    end if
    wanted = c_null_ptr
    if (present(standard_errors) .or. present(covariance)) wanted = c_loc(statistics)

    settings = c_null_ptr
    own%size = c_sizeof(own)
    call read_options(options, settings, status)
    if (status == CONJUGO_OK) status = c_least_squares(problem, x, settings, c_null_ptr, wanted, own)
    call c_options_free(settings)
    if (given%has_repeats) status = c_refuse("the pattern names an entry twice" // c_null_char)
    if (present(covariance) .and. status == CONJUGO_OK) covariance = statistics%residual_variance * covariance
    if (present(report)) report = own
  end subroutine

  recursive integer(c_int32_t) function call_residuals(user, n, x, m, r) result(code) bind(c, name="")
    type(c_ptr), value :: user
    integer(c_size_t), value :: n, m
    real(c_double), intent(in) :: x(n)
    real(c_double), intent(out) :: r(m)
    type(callbacks), pointer :: given
    call c_f_pointer(user, given)
    call given%residuals(x, r)
    code = 0
  end function

  recursive integer(c_int32_t) function call_jacobian(user, n, x, count, rows) result(code) bind(c, name="")
    type(c_ptr), value :: user
    integer(c_size_t), value :: n, count
    real(c_double), intent(in) :: x(n)
    real(c_double), intent(out) :: rows(n, count / max(n, 1_c_size_t))
    type(callbacks), pointer :: given
    call c_f_pointer(user, given)
    call given%jacobian(x, given%columns)
    rows = transpose(given%columns)
    code = 0
  end function

  ! A pattern that names an entry twice leaves less room than its caller expects, so it ends the fit.
  recursive integer(c_int32_t) function call_entries(user, n, x, count, values) result(code) bind(c, name="")
    type(c_ptr), value :: user
    integer(c_size_t), value :: n, count
    real(c_double), intent(in) :: x(n)
    real(c_double), intent(out) :: values(count)
    type(callbacks), pointer :: given
    call c_f_pointer(user, given)
    given%has_repeats = count < given%entry_count
    if (.not. given%has_repeats) call given%entries(x, values)
    code = merge(1, 0, given%has_repeats)
  end function

end module
