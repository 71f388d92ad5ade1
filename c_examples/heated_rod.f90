! A uniformly heated rod, from the upper triangle of its matrix. The exact answer is i (n + 1 - i) / 2.
program heated_rod
  use, intrinsic :: iso_fortran_env, only: real64
  use conjugo
  implicit none
  integer, parameter :: n = 200
  integer :: i, status, row_start(n + 1), column(2 * n - 1)
  real(real64) :: values(2 * n - 1), heat(n), u(n), exact(n)
  type(conjugo_solver) :: solver
  type(conjugo_report) :: report

  row_start = [(2 * i - 1, i=1, n), 2 * n]
  column = [(i, i + 1, i=1, n - 1), n]
  values = [(2, -1, i=1, n - 1), 2]
  heat = 1
  exact = [(i * (n + 1 - i) / 2.0_real64, i=1, n)]

  call conjugo_solve(row_start, column, values, heat, u, status, stored=CONJUGO_UPPER, report=report)
  call check(status)
  print '(i0, a, es8.1)', report%iterations, ' iterations, residual ', report%residual
  if (maxval(abs(u / exact - 1)) > 1e-6) error stop 'wrong answer'

  ! Now hold the middle at zero, and double the conductivity.
  call solver%set('rtol', '1e-10', status)
  call check(status)
  call solver%setup(n, row_start, column, values, status, stored=CONJUGO_UPPER, fixed=[100], fixed_values=[0.0_real64])
  call check(status)
  call solver%update(row_start, column, 2 * values, status)
  call check(status)
  call solver%solve(heat, u, status)
  call check(status)
  call solver%free()
  if (abs(u(50) - 625) > 1e-4) error stop 'wrong answer'

contains

  subroutine check(code)
    integer, intent(in) :: code
    if (code == CONJUGO_OK) return
    print '(a)', conjugo_last_error()
    error stop 1
  end subroutine

end program
