! The Fortran module: index kinds, callbacks, ask and tell, least squares and refusals.
module problems
  use, intrinsic :: iso_fortran_env, only: dp => real64
  implicit none
  real(dp), parameter :: t(4) = [0, 1, 2, 3], measured(4) = [1, 3, 2, 5]
  integer :: calls = 0
contains
  subroutine rod(x, y)
    real(dp), intent(in) :: x(:)
    real(dp), intent(out) :: y(:)
    y = 2 * x - eoshift(x, 1) - eoshift(x, -1)
  end subroutine

  subroutine halve(x, y)
    real(dp), intent(in) :: x(:)
    real(dp), intent(out) :: y(:)
    calls = calls + 1
    y = x / 2
  end subroutine

  subroutine rosenbrock(x, f, g)
    real(dp), intent(in) :: x(:)
    real(dp), intent(out) :: f, g(:)
    f = (1 - x(1))**2 + 100 * (x(2) - x(1)**2)**2
    if (size(g) > 0) g = [-2 * (1 - x(1)) - 400 * x(1) * (x(2) - x(1)**2), 200 * (x(2) - x(1)**2)]
  end subroutine

  subroutine curvature(x, v, image)
    real(dp), intent(in) :: x(:), v(:)
    real(dp), intent(out) :: image(:)
    calls = calls + 1
    image = [(2 - 400 * x(2) + 1200 * x(1)**2) * v(1) - 400 * x(1) * v(2), 200 * v(2) - 400 * x(1) * v(1)]
  end subroutine

  subroutine rescale(x, v, image)
    real(dp), intent(in) :: x(:), v(:)
    real(dp), intent(out) :: image(:)
    calls = calls + 1
    image = v / [1 + 4 * x(1)**2, 1.0_dp]
  end subroutine

  ! A line whose slope is the square of p(2).
  subroutine misfit(p, r)
    real(dp), intent(in) :: p(:)
    real(dp), intent(out) :: r(:)
    r = p(1) + p(2)**2 * t - measured
  end subroutine

  subroutine dense(p, jacobian)
    real(dp), intent(in) :: p(:)
    real(dp), intent(out) :: jacobian(:, :)
    calls = calls + 1
    jacobian(:, 1) = 1
    jacobian(:, 2) = 2 * p(2) * t
  end subroutine

  subroutine sparse(p, values)
    real(dp), intent(in) :: p(:)
    real(dp), intent(out) :: values(:)
    calls = calls + 1
    values = 1
    values(3::2) = 2 * p(2) * t(2:)
  end subroutine
end module

program test_module
  use, intrinsic :: iso_fortran_env, only: int32, int64
  use conjugo
  use problems
  implicit none
  integer :: status

  call matrices()
  call operators()
  call minima()
  call ask_and_tell()
  call fits()

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print '(3a)', what, ': ', conjugo_last_error()
    error stop 1
  end subroutine

  subroutine solved(x, expected, what)
    real(dp), intent(in) :: x(:), expected(:)
    character(*), intent(in) :: what
    call check(status == CONJUGO_OK .and. all(abs(x - expected) < 1e-5), what)
  end subroutine

  subroutine refused(words)
    character(*), intent(in) :: words
    call check(status == CONJUGO_ERROR_INVALID, words)
    call check(index(conjugo_last_error(), words) > 0, words)
  end subroutine

  subroutine called(what)
    character(*), intent(in) :: what
    call check(calls > 0, what)
    calls = 0
  end subroutine

  subroutine matrices()
    integer(int32), parameter :: row_start(4) = [1, 3, 6, 8], column(7) = [1, 2, 1, 2, 3, 2, 3]
    real(dp), parameter :: values(7) = [2, -1, -1, 2, -1, -1, 2], b(3) = [0, 0, 4], answer(3) = [1, 2, 3]
    integer(int32) :: pairs(2, 7)
    integer(int64) :: wide(0:1, 7)
    real(dp) :: x(3), table(2, 3)
    type(conjugo_solver) :: solver

    call conjugo_solve(int(row_start, int64), int(column, int64), values, b, x, status, options=' rtol=1e-12  threads=1')
    call solved(x, answer, '64-bit indices')
    x = 0
    call conjugo_solve(int(row_start, int64), column, values, b, x, status)
    call solved(x, answer, 'mixed indices')

    pairs(1, :) = [1, 1, 2, 2, 2, 3, 3]
    pairs(2, :) = column
    wide = pairs
    table = 0
    call solver%setup(3, pairs(1, :), pairs(2, :), values, status, layout=CONJUGO_TRIPLETS)
    call solver%update(wide(0, :), wide(1, :), 2 * values, status)
    call solver%solve(b, table(2, :), status)
    call solved(table(2, :), answer / 2, 'sections with strides')
    table(1, :) = [5, 6, 7]
    call solver%setup(3, row_start, column, values, status, fixed=[1_int64, 3_int64], fixed_values=table(1, 1:3:2))
    call solver%solve(b, x, status)
    call solved(x, table(1, :), 'fixed unknowns')
    call solver%free()

    call solver%solve(b, x, status)
    call refused('setup before')
    call conjugo_solve(row_start, values, values, b, x, status)
    call refused('integers')
    call conjugo_solve(row_start, column - 1, values, b, x, status)
    call check(status == CONJUGO_ERROR_INVALID, 'indices from zero')
    call conjugo_solve(row_start, column, values, b, x, status, options='rtol = 1')
    call refused('name=value')
  end subroutine

  subroutine operators()
    real(dp), parameter :: b(3) = [0, 0, 4]
    real(dp) :: x(3)
    type(conjugo_solver) :: solver
    call solver%setup(3, rod, status, preconditioner=halve)
    call solver%solve(b, x, status)
    call solved(x, [1.0_dp, 2.0_dp, 3.0_dp], 'an operator')
    call called('the preconditioner')
    call solver%setup(3, rod, status, diagonal=[2.0_dp, 2.0_dp, 2.0_dp], fixed=[1], fixed_values=[4.0_dp])
    call solver%solve(b, x, status)
    call solved(x, [4.0_dp, 4.0_dp, 4.0_dp], 'an operator with a fixed unknown')
    call solver%setup(3, rod, status, diagonal=[2.0_dp])
    call refused('diagonal')
    call solver%free()
  end subroutine

  subroutine minima()
    real(dp), parameter :: start(2) = [-1.2_dp, 1.0_dp], ones(2) = 1
    real(dp) :: x(2), limits(2, 2)
    type(conjugo_minimum) :: report
    x = start
    call conjugo_minimize(rosenbrock, x, status, options='max_iterations=3', report=report)
    call check(status == CONJUGO_ITERATION_LIMIT .and. report%iterations == 3, 'a limit')
    call conjugo_minimize(rosenbrock, x, status, value_only=.true.)
    call solved(x, ones, 'differences')
    x = start
    call conjugo_minimize(rosenbrock, x, status, 'method=newton-cg', hessian_product=curvature)
    call solved(x, ones, 'Newton')
    call called('the Hessian')
    x = start
    call conjugo_minimize(rosenbrock, x, status, preconditioner=rescale)
    call solved(x, ones, 'a preconditioned minimisation')
    call called('the preconditioner')
    limits = reshape([-2.0_dp, 0.5_dp, -2.0_dp, 2.0_dp], [2, 2])
    call conjugo_minimize(rosenbrock, x, status, report=report, lower=limits(1, :), upper=limits(2, :))
    call solved([x, report%value], [0.5_dp, 0.25_dp, 0.25_dp], 'bounds')
    call conjugo_minimize(rosenbrock, x, status, lower=[0.0_dp])
    call refused('lower')
  end subroutine

  subroutine ask_and_tell()
    real(dp) :: x(2), f, g(2)
    type(conjugo_minimizer) :: minimizer
    call minimizer%start([-1.2_dp, 1.0_dp], status, 'method=cg', upper=[0.5_dp, 2.0_dp])
    call minimizer%tell(0.0_dp, [1.0_dp], status)
    call refused('gradient')
    do while (minimizer%ask(x))
      call rosenbrock(x, f, g)
      call minimizer%tell(f, g, status)
    end do
    call minimizer%result(x, status)
    call solved(x, [0.5_dp, 0.25_dp], 'ask and tell')
    call minimizer%free()
    call check(.not. minimizer%ask(x), 'asking after free')
  end subroutine

  subroutine fits()
    real(dp), parameter :: line(2) = [1.1_dp, sqrt(1.1_dp)]
    integer, parameter :: row_start(5) = [1, 2, 4, 6, 8]
    real(dp) :: p(2), errors(2), covariance(2, 2)
    type(conjugo_fit_report) :: report
    p = 1
    call conjugo_least_squares(misfit, 4, p, status, report=report, standard_errors=errors, covariance=covariance)
    call solved([p, report%cost, errors(1)**2, covariance(1, 1)], [line, 1.35_dp, 0.945_dp, 0.945_dp], 'statistics')
    p = 1
    call conjugo_least_squares(misfit, 4, p, status, jacobian=dense)
    call solved(p, line, 'a dense Jacobian')
    call called('the Jacobian')
    p = 1
    call conjugo_least_squares(misfit, 4, p, status, row_start=row_start, column=[1, 1, 2, 1, 2, 1, 2], entries=sparse)
    call solved(p, line, 'a sparse Jacobian')
    call called('the entries')
    call conjugo_least_squares(misfit, 4, p, status, row_start=row_start, column=[1, 1, 1, 1, 2, 1, 2], entries=sparse)
    call refused('twice')
    call conjugo_least_squares(misfit, 4, p, status, weights=[1.0_dp, 1.0_dp, 0.0_dp, 0.0_dp], loss=CONJUGO_LOSS_HUBER)
    call solved(p, [1.0_dp, sqrt(2.0_dp)], 'weights')
  end subroutine

end program
