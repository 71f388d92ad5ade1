! Minimisation.
module conjugo_minima
  use conjugo_arguments
  use conjugo_binding
  implicit none
  private
  public :: conjugo_minimize, conjugo_minimizer, conjugo_evaluate, conjugo_apply_at

  abstract interface
    ! Writes f(x) and its gradient. NaN means that x is out of range.
    subroutine conjugo_evaluate(x, f, gradient)
      import
      real(c_double), intent(in) :: x(:)
      real(c_double), intent(out) :: f, gradient(:)
    end subroutine
    ! Writes into `image` what a linear map that depends on x makes of v.
    subroutine conjugo_apply_at(x, v, image)
      import
      real(c_double), intent(in) :: x(:), v(:)
      real(c_double), intent(out) :: image(:)
    end subroutine
  end interface

  type :: callbacks
    procedure(conjugo_evaluate), pointer, nopass :: evaluate => null()
    procedure(conjugo_apply_at), pointer, nopass :: hessian_product => null(), preconditioner => null()
  end type

  ! A minimisation whose caller owns the loop. Do not copy it, and call free when done.
  type :: conjugo_minimizer
    private
    type(c_ptr) :: handle = c_null_ptr
    integer :: n = 0
  contains
    procedure :: start, ask, tell, result => best, free
  end type

contains

  ! Minimises from x, and leaves the best point seen in it. With value_only, the gradient that `evaluate`
  ! gets has no entries, and differences find it.
  recursive subroutine conjugo_minimize(evaluate, x, status, options, report, lower, upper, value_only, &
                                        hessian_product, preconditioner)
    procedure(conjugo_evaluate) :: evaluate
    real(c_double), intent(inout), contiguous :: x(:)
    integer, intent(out) :: status
    character(*), intent(in), optional :: options
    type(conjugo_minimum), intent(out), optional :: report
    real(c_double), intent(in), optional, contiguous, target :: lower(:), upper(:)
    logical, intent(in), optional :: value_only
    procedure(conjugo_apply_at), optional :: hessian_product, preconditioner
    type(callbacks), target :: given
    type(c_objective) :: objective
    type(conjugo_minimum) :: own
    type(c_ptr) :: settings

    given%evaluate => evaluate
    objective = c_objective(size(x), c_funloc(call_evaluate), c_loc(given))
    if (present(value_only)) objective%value_only = merge(1, 0, value_only)
    if (present(hessian_product)) then
      given%hessian_product => hessian_product
      objective%hessian_product = c_funloc(call_product)
    end if
    if (present(preconditioner)) then
      given%preconditioner => preconditioner
      objective%precondition = c_funloc(call_preconditioner)
    end if
    status = CONJUGO_OK
    settings = c_null_ptr
    own%size = c_sizeof(own)
    call point_at("lower", lower, size(x), objective%lower, status)
    call point_at("upper", upper, size(x), objective%upper, status)
    call read_options(options, settings, status)
    if (status == CONJUGO_OK) status = c_minimize(objective, x, settings, c_null_ptr, own)
    call c_options_free(settings)
    if (present(report)) report = own
  end subroutine

  ! Starts from x, by any method but Newton's two.
  subroutine start(self, x, status, options, lower, upper)
    class(conjugo_minimizer), intent(inout) :: self
    real(c_double), intent(in), contiguous :: x(:)
    integer, intent(out) :: status
    character(*), intent(in), optional :: options
    real(c_double), intent(in), optional, contiguous, target :: lower(:), upper(:)
    type(c_ptr) :: settings, least, most

    call self%free()
    self%n = size(x)
    status = CONJUGO_OK
    settings = c_null_ptr
    call point_at("lower", lower, self%n, least, status)
    call point_at("upper", upper, self%n, most, status)
    call read_options(options, settings, status)
    if (status == CONJUGO_OK) status = c_minimizer_new(size(x, kind=c_size_t), x, least, most, settings, self%handle)
    call c_options_free(settings)
  end subroutine

  ! Writes the point to evaluate next into x. It is false once the run has ended, or if x has the wrong size.
  logical function ask(self, x)
    class(conjugo_minimizer), intent(inout) :: self
    real(c_double), intent(inout) :: x(:)
    real(c_double), pointer :: point(:)
    type(c_ptr) :: next
    ask = c_associated(self%handle) .and. size(x) == self%n
    if (.not. ask) return
    next = c_minimizer_ask(self%handle)
    ask = c_associated(next)
    if (.not. ask) return
    call c_f_pointer(next, point, [self%n])
    x = point
  end function

  ! Gives f and its gradient at the point asked for.
  subroutine tell(self, f, gradient, status)
    class(conjugo_minimizer), intent(inout) :: self
    real(c_double), intent(in) :: f
    real(c_double), intent(in), contiguous :: gradient(:)
    integer, intent(out) :: status
    status = CONJUGO_OK
    call require(size(gradient) == self%n, "gradient has the wrong size", status)
    if (status == CONJUGO_OK) status = c_minimizer_tell(self%handle, f, gradient)
  end subroutine

  ! Writes the best point so far into x. Before the run has ended, the status is CONJUGO_STOPPED.
  subroutine best(self, x, status, report)
    class(conjugo_minimizer), intent(inout) :: self
    real(c_double), intent(inout), contiguous :: x(:)
    integer, intent(out) :: status
    type(conjugo_minimum), intent(out), optional :: report
    type(conjugo_minimum) :: own
    own%size = c_sizeof(own)
    status = CONJUGO_OK
    call require(size(x) == self%n, "x has the wrong size", status)
    if (status == CONJUGO_OK) status = c_minimizer_result(self%handle, x, own)
    if (present(report)) report = own
  end subroutine

  subroutine free(self)
    class(conjugo_minimizer), intent(inout) :: self
    call c_minimizer_free(self%handle)
    self%handle = c_null_ptr
  end subroutine

  recursive integer(c_int32_t) function call_evaluate(user, n, x, f, gradient) result(code) bind(c, name="")
    type(c_ptr), value :: user, gradient
    integer(c_size_t), value :: n
    real(c_double), intent(in) :: x(n)
    real(c_double), intent(out) :: f
    type(callbacks), pointer :: given
    real(c_double), pointer :: entries(:)
    real(c_double), target :: no_entries(0)
    call c_f_pointer(user, given)
    entries => no_entries
    if (c_associated(gradient)) call c_f_pointer(gradient, entries, [n])
    call given%evaluate(x, f, entries)
    code = 0
  end function

  recursive integer(c_int32_t) function call_product(user, n, x, v, image) result(code) bind(c, name="")
    type(c_ptr), value :: user
    integer(c_size_t), value :: n
    real(c_double), intent(in) :: x(n), v(n)
    real(c_double), intent(out) :: image(n)
    type(callbacks), pointer :: given
    call c_f_pointer(user, given)
    call given%hessian_product(x, v, image)
    code = 0
  end function

  recursive integer(c_int32_t) function call_preconditioner(user, n, x, v, image) result(code) bind(c, name="")
    type(c_ptr), value :: user
    integer(c_size_t), value :: n
    real(c_double), intent(in) :: x(n), v(n)
    real(c_double), intent(out) :: image(n)
    type(callbacks), pointer :: given
    call c_f_pointer(user, given)
    call given%preconditioner(x, v, image)
    code = 0
  end function

end module
