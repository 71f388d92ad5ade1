! conjugo for Fortran 2008. Compile this file with your program, link libconjugo, and `use conjugo`.
! Indices count from one and have 32 or 64 bits. Arrays are passed as they are. Statuses are those of
! conjugo.h. An argument `options` is text such as 'method=cg gtol=1e-8'.
include 'conjugo/binding.f90'
include 'conjugo/arguments.f90'
include 'conjugo/linear.f90'
include 'conjugo/minimize.f90'
include 'conjugo/least_squares.f90'

module conjugo
  use conjugo_constants
  use conjugo_binding, only: conjugo_report, conjugo_minimum, conjugo_fit_report
  use conjugo_arguments, only: conjugo_last_error
  use conjugo_systems
  use conjugo_minima
  use conjugo_fits
  implicit none
end module
