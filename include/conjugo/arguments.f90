! Checks Fortran's arguments and puts them in C's form. Each procedure keeps a status that is already an error.
module conjugo_arguments
  use conjugo_binding
  implicit none
  private
  public :: conjugo_last_error, require, point_at, read_options, index_array, view_indices

  ! Indices as C sees them. `copy` holds those that were not contiguous.
  type :: index_array
    type(c_ptr) :: start = c_null_ptr
    integer(c_int32_t) :: width = CONJUGO_INT64
    integer(c_int64_t), allocatable :: copy(:)
  end type

contains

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

  subroutine require(holds, cause, status)
    logical, intent(in) :: holds
    character(*), intent(in) :: cause
    integer, intent(inout) :: status
    if (status == CONJUGO_OK .and. .not. holds) status = c_refuse(cause // c_null_char)
  end subroutine

  ! The address of a contiguous vector of n entries, or null if it is absent.
  subroutine point_at(name, vector, n, start, status)
    character(*), intent(in) :: name
    real(c_double), intent(in), optional, target :: vector(:)
    integer, intent(in) :: n
    type(c_ptr), intent(out) :: start
    integer, intent(inout) :: status
    start = c_null_ptr
    if (.not. present(vector)) return
    call require(size(vector) == n, name // " has the wrong size", status)
    if (size(vector) > 0) start = c_loc(vector(1))
  end subroutine

  ! Sets each name=value in `text`, first making the options if they are null. The caller frees them.
  subroutine read_options(text, options, status)
    character(*), intent(in), optional :: text
    type(c_ptr), intent(inout) :: options
    integer, intent(inout) :: status
    character(:), allocatable :: rest
    integer :: equals, last
    if (.not. present(text)) return
    if (.not. c_associated(options)) options = c_options_new()
    rest = adjustl(text) // " "
    do while (status == CONJUGO_OK .and. rest /= "")
      last = index(rest, " ") - 1
      equals = index(rest(:last), "=")
      call require(equals > 0, "write each option as name=value, not as " // rest(:last), status)
      if (status /= CONJUGO_OK) return
      status = c_options_set(options, rest(:equals - 1) // c_null_char, rest(equals + 1:last) // c_null_char)
      rest = adjustl(rest(last + 1:))
    end do
  end subroutine

  ! Views 32- or 64-bit indices in place. With `widen`, or if they lie apart, it takes a 64-bit copy.
  subroutine view_indices(indices, view, status, widen)
    class(*), intent(in), target :: indices(:)
    type(index_array), intent(out), target :: view
    integer, intent(inout) :: status
    logical, intent(in), optional :: widen
    if (size(indices, kind=c_size_t) == 0) return
    select type (indices)
    type is (integer(c_int32_t))
      if (is_contiguous(indices) .and. .not. present(widen)) then
        view%start = c_loc(indices(1))
        view%width = CONJUGO_INT32
      else
        view%copy = indices
      end if
    type is (integer(c_int64_t))
      if (is_contiguous(indices)) then
        view%start = c_loc(indices(1))
      else
        view%copy = indices
      end if
    class default
      call require(.false., "indices must be 32- or 64-bit integers", status)
    end select
    if (allocated(view%copy)) view%start = c_loc(view%copy)
  end subroutine

end module
