! Fits a exp(-b t) to noisy readings by least squares, and again by minimising in a loop of our own.
module readings
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none
  integer, private :: i
  real(real64), parameter :: t(50) = [(0.08_real64 * i, i=1, 50)], y(50) = 2 * exp(-t) + 0.01_real64 * sin(40 * t)
contains
  subroutine misfit(p, r)
    real(real64), intent(in) :: p(:)
    real(real64), intent(out) :: r(:)
    r = p(1) * exp(-p(2) * t) - y
  end subroutine
end module

program decay_fit
  use conjugo
  use readings
  implicit none
  real(real64) :: p(2) = 1, errors(2), q(2) = 1, r(size(t))
  type(conjugo_minimizer) :: minimizer
  integer :: status

  call conjugo_least_squares(misfit, size(t), p, status, standard_errors=errors)
  if (status /= CONJUGO_OK) error stop 'the fit fell short'
  print '(a, f6.4, a, f6.4)', 'rate ', p(2), ' +- ', errors(2)

  call minimizer%start(q, status, options='method=bfgs')
  do while (minimizer%ask(q))
    call misfit(q, r)
    call minimizer%tell(sum(r**2) / 2, [sum(r * exp(-q(2) * t)), -sum(r * t * (r + y))], status)
  end do
  call minimizer%result(q, status)
  call minimizer%free()
  if (status /= CONJUGO_OK .or. any(abs(q - p) > 1e-5)) error stop 'the two answers differ'
end program
