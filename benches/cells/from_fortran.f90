! table.py's rows for Fortran. It checks the answers, so statuses are not read.
include 'conjugo.f90'

module sides
  use, intrinsic :: iso_c_binding
  use conjugo
  implicit none

  type, bind(c) :: task
    integer(c_int) :: n, threads
    real(c_double) :: tolerance
    type(c_ptr) :: row_start, column, value, data, x
  end type

  interface
    real(c_double) function springs(t, x, g) bind(c)
      import
      type(task) :: t
      real(c_double) :: x(*), g(*)
    end function
    logical(c_bool) function leg(measured, ends, r, jacobians) bind(c)
      import
      real(c_double) :: measured(5), r(5)
      type(c_ptr) :: ends(2)
      type(c_ptr), value :: jacobians
    end function
  end interface

  type(task) :: current
  integer(c_int), pointer, contiguous :: row_start(:), column(:)
  real(c_double), pointer, contiguous :: values(:), b(:), legs(:, :), x(:)
  integer :: status

contains

  subroutine view(t, rows)
    type(task), intent(in) :: t
    integer, intent(in) :: rows
    current = t
    call c_f_pointer(t%x, x, [t%n])
    if (rows == 0) return
    call c_f_pointer(t%row_start, row_start, [rows + 1])
    call c_f_pointer(t%column, column, [row_start(rows + 1) - 1])
  end subroutine

  ! Options are text, which a user would write out, so it is made once for each tolerance.
  function tolerance() result(text)
    character(10) :: text
    character(10), save :: kept
    real(c_double), save :: written = -1
    if (written /= current%tolerance) write (kept, '(es10.4)') current%tolerance
    written = current%tolerance
    text = kept
  end function

  subroutine solve(t) bind(c)
    type(task), intent(in) :: t
    call view(t, t%n)
    call c_f_pointer(t%value, values, shape(column))
    call c_f_pointer(t%data, b, [t%n])
    call conjugo_solve(row_start, column, values, b, x, status)
  end subroutine

  subroutine energy(at, f, gradient)
    real(c_double), intent(in) :: at(:)
    real(c_double), intent(out) :: f, gradient(:)
    f = springs(current, at, gradient)
  end subroutine

  subroutine minimize(t) bind(c)
    type(task), intent(in) :: t
    call view(t, 0)
    call conjugo_minimize(energy, x, status, options='gtol=' // tolerance())
  end subroutine

  subroutine evaluate(k, at, r, jacobians)
    integer, intent(in) :: k
    real(c_double), intent(in) :: at(:)
    real(c_double), intent(out) :: r(5)
    type(c_ptr), intent(in) :: jacobians
    real(c_double), target :: ends(4)
    ends = at(2 * k - 1:2 * k + 2)
    if (.not. leg(legs(:, k), [c_loc(ends(1)), c_loc(ends(3))], r, jacobians)) error stop
  end subroutine

  subroutine gaps(at, r)
    real(c_double), intent(in) :: at(:)
    real(c_double), intent(out) :: r(:)
    integer :: k
    do k = 1, size(legs, 2)
      call evaluate(k, at, r(5 * k - 4:5 * k), c_null_ptr)
    end do
  end subroutine

  subroutine slopes(at, entries)
    real(c_double), intent(in) :: at(:)
    real(c_double), intent(out) :: entries(:)
    real(c_double), target :: blocks(2, 5, 2)
    type(c_ptr), target :: jacobians(2)
    real(c_double) :: r(5)
    integer :: k, i
    jacobians = [c_loc(blocks(1, 1, 1)), c_loc(blocks(1, 1, 2))]
    do k = 1, size(legs, 2)
      call evaluate(k, at, r, c_loc(jacobians))
      do i = 1, 5
        entries(20 * k + 4 * i - 23:20 * k + 4 * i - 20) = [blocks(:, i, 1), blocks(:, i, 2)]
      end do
    end do
  end subroutine

  subroutine fit(t) bind(c)
    type(task), intent(in) :: t
    call c_f_pointer(t%data, legs, [5, t%n / 2 - 1])
    call view(t, size(legs))
    call conjugo_least_squares(gaps, size(legs), x, status, options='ftol=' // tolerance(), &
                               row_start=row_start, column=column, entries=slopes)
  end subroutine

end module
