! libckpt for Fortran 2018. ckpt.h gives the contract of each function, and says when a checkpoint
! is safe, and from what. These are the differences:
!
! - Arrays are column-major, and their shapes and offsets are in Fortran's order. Offsets count from
!   0, as in MPI_Type_create_subarray. C and HDF5 see the same array with its dimensions reversed.
! - Registered data must be contiguous and have the target attribute, since its address is kept.
! - A communicator is an integer; with mpi_f08, pass comm%MPI_VAL.
! - Trailing blanks in names and paths are dropped.
module ckpt
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: int8, int16, int32, int64, real32, real64
  use ckpt_c
  implicit none
  private

  public :: ckpt_open, ckpt_close, ckpt_error
  public :: ckpt_protect, ckpt_protect_array, ckpt_unprotect
  public :: ckpt_restore, ckpt_restore_version, ckpt_query
  public :: ckpt_save, ckpt_save_deferred, ckpt_wait, ckpt_should_save, ckpt_should_stop
  public :: ckpt_begin_save, ckpt_begin_restore, ckpt_path, ckpt_end
  public :: ckpt_stage_in, ckpt_stage_out, ckpt_transfer_test, ckpt_transfer_wait
  public :: ckpt_region_t, CKPT_MAX_DIMS

  integer, parameter, public :: CKPT_OK = 0, CKPT_NONE = 1
  integer(int64), parameter, public :: CKPT_LATEST = -1
  integer, parameter, public :: CKPT_CAPTURED = 1, CKPT_PROTECTED = 2, CKPT_DRAINED = 3
  integer, parameter, public :: CKPT_BYTES = 0, CKPT_INT8 = 1, CKPT_INT16 = 2, CKPT_INT32 = 3, &
    CKPT_INT64 = 4, CKPT_FLOAT32 = 9, CKPT_FLOAT64 = 10

  character(*), parameter :: NOT_CONTIGUOUS = &
    'it is not contiguous; pass the whole array, and the block as count and start'

  type, public :: ckpt_t
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: ckpt_transfer_t
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  ! ckpt_protect_array(ckpt, name, array, global, offset [, count, start]) registers this rank's
  ! block, which lies at `offset` in a global array of shape `global`. The block is the whole of
  ! `array` or, if that has ghost cells, `count` elements from `start` in it.
  interface ckpt_protect_array
    module procedure protect_int8, protect_int16, protect_int32, protect_int64, &
      protect_float32, protect_float64
  end interface

contains

  ! With `options`, this is C's ckpt_open_with.
  integer function ckpt_open(comm, name, ckpt, options) result(status)
    integer, intent(in) :: comm
    character(*), intent(in) :: name
    type(ckpt_t), intent(out) :: ckpt
    character(*), intent(in), optional :: options
    if (present(options)) then
      status = c_open(int(comm, c_int), text(name), text(options), ckpt%handle)
    else
      status = c_open(int(comm, c_int), text(name), text(''), ckpt%handle)
    end if
  end function

  integer function ckpt_close(ckpt) result(status)
    type(ckpt_t), intent(inout) :: ckpt
    status = c_close(ckpt%handle)
    ckpt%handle = c_null_ptr
  end function

  function ckpt_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(c_error(), letters, [c_strlen(c_error())])
    message = transfer(letters, repeat(' ', size(letters)))
  end function

  ! Registers a scalar or an array, of any type that holds no pointers, as this rank's own bytes.
  ! `bytes` is its size, such as c_sizeof(data).
  integer function ckpt_protect(ckpt, name, data, bytes) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    type(*), dimension(..), target :: data
    integer(c_size_t), intent(in) :: bytes
    status = c_protect(ckpt%handle, text(name), address_of(data), bytes)
    if (.not. is_contiguous(data)) status = c_refuse(ckpt%handle, text(name), text(NOT_CONTIGUOUS))
  end function

  integer function protect_int8(ckpt, name, array, global, offset, count, start) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    integer(int8), target :: array(..)
    integer(int64), intent(in) :: global(:), offset(:)
    integer(int64), intent(in), optional :: count(:), start(:)
    status = protect_any(ckpt, name, array, CKPT_INT8, global, offset, count, start)
  end function

  integer function protect_int16(ckpt, name, array, global, offset, count, start) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    integer(int16), target :: array(..)
    integer(int64), intent(in) :: global(:), offset(:)
    integer(int64), intent(in), optional :: count(:), start(:)
    status = protect_any(ckpt, name, array, CKPT_INT16, global, offset, count, start)
  end function

  integer function protect_int32(ckpt, name, array, global, offset, count, start) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    integer(int32), target :: array(..)
    integer(int64), intent(in) :: global(:), offset(:)
    integer(int64), intent(in), optional :: count(:), start(:)
    status = protect_any(ckpt, name, array, CKPT_INT32, global, offset, count, start)
  end function

  integer function protect_int64(ckpt, name, array, global, offset, count, start) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    integer(int64), target :: array(..)
    integer(int64), intent(in) :: global(:), offset(:)
    integer(int64), intent(in), optional :: count(:), start(:)
    status = protect_any(ckpt, name, array, CKPT_INT64, global, offset, count, start)
  end function

  integer function protect_float32(ckpt, name, array, global, offset, count, start) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    real(real32), target :: array(..)
    integer(int64), intent(in) :: global(:), offset(:)
    integer(int64), intent(in), optional :: count(:), start(:)
    status = protect_any(ckpt, name, array, CKPT_FLOAT32, global, offset, count, start)
  end function

  integer function protect_float64(ckpt, name, array, global, offset, count, start) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    real(real64), target :: array(..)
    integer(int64), intent(in) :: global(:), offset(:)
    integer(int64), intent(in), optional :: count(:), start(:)
    status = protect_any(ckpt, name, array, CKPT_FLOAT64, global, offset, count, start)
  end function

  integer function protect_any(ckpt, name, array, type, global, offset, count, start) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    type(*), dimension(..), target :: array
    integer, intent(in) :: type
    integer(int64), intent(in) :: global(:), offset(:)
    integer(int64), intent(in), optional :: count(:), start(:)
    integer(int64), allocatable :: extent(:), block(:), first(:)
    integer :: n

    n = max(rank(array), 1)
    allocate(extent(n), source=1_int64)
    if (rank(array) > 0) extent(:) = shape(array, int64)
    allocate(block, source=extent)
    allocate(first(n), source=0_int64)
    if (present(count)) block = count
    if (present(start)) first = start
    if (.not. is_contiguous(array)) then
      status = c_refuse(ckpt%handle, text(name), text(NOT_CONTIGUOUS))
    else if (any([size(global), size(offset), size(block), size(first)] /= n)) then
      status = c_refuse(ckpt%handle, text(name), text('global, offset, count and start need a value for each dimension'))
    else
      status = c_protect_array(ckpt%handle, text(name), address_of(array), int(type, c_int), int(n, c_int), &
        global(n:1:-1), offset(n:1:-1), block(n:1:-1))
      if (status == CKPT_OK) status = c_set_layout(ckpt%handle, text(name), extent(n:1:-1), first(n:1:-1))
    end if
  end function

  integer function ckpt_unprotect(ckpt, name) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: name
    status = c_unprotect(ckpt%handle, text(name))
  end function

  integer function ckpt_query(ckpt, version, name, region) result(status)
    type(ckpt_t), intent(in) :: ckpt
    integer(int64), intent(in) :: version
    character(*), intent(in) :: name
    type(ckpt_region_t), intent(inout) :: region
    status = c_query(ckpt%handle, version, text(name), region)
    if (status /= CKPT_OK) return
    associate (n => region%ndims)
      region%global(1:n) = region%global(n:1:-1)
      region%offset(1:n) = region%offset(n:1:-1)
      region%count(1:n) = region%count(n:1:-1)
    end associate
  end function

  integer function ckpt_restore(ckpt, version) result(status)
    type(ckpt_t), intent(in) :: ckpt
    integer(int64), intent(inout) :: version
    status = c_restore(ckpt%handle, version)
  end function

  integer function ckpt_restore_version(ckpt, version) result(status)
    type(ckpt_t), intent(in) :: ckpt
    integer(int64), intent(in) :: version
    status = c_restore_version(ckpt%handle, version)
  end function

  integer function ckpt_save(ckpt, version) result(status)
    type(ckpt_t), intent(in) :: ckpt
    integer(int64), intent(in) :: version
    status = c_save(ckpt%handle, version)
  end function

  integer function ckpt_save_deferred(ckpt, version) result(status)
    type(ckpt_t), intent(in) :: ckpt
    integer(int64), intent(in) :: version
    status = c_save_deferred(ckpt%handle, version)
  end function

  integer function ckpt_begin_save(ckpt, version) result(status)
    type(ckpt_t), intent(in) :: ckpt
    integer(int64), intent(in) :: version
    status = c_begin_save(ckpt%handle, version)
  end function

  integer function ckpt_begin_restore(ckpt, version) result(status)
    type(ckpt_t), intent(in) :: ckpt
    integer(int64), intent(inout) :: version
    status = c_begin_restore(ckpt%handle, version)
  end function

  integer function ckpt_wait(ckpt, level) result(status)
    type(ckpt_t), intent(in) :: ckpt
    integer, intent(in) :: level
    status = c_wait(ckpt%handle, int(level, c_int))
  end function

  integer function ckpt_should_save(ckpt, yes) result(status)
    type(ckpt_t), intent(in) :: ckpt
    logical, intent(out) :: yes
    integer(c_int) :: answer
    answer = 0
    status = c_should_save(ckpt%handle, answer)
    yes = answer /= 0
  end function

  integer function ckpt_should_stop(ckpt, yes) result(status)
    type(ckpt_t), intent(in) :: ckpt
    logical, intent(out) :: yes
    integer(c_int) :: answer
    answer = 0
    status = c_should_stop(ckpt%handle, answer)
    yes = answer /= 0
  end function

  integer function ckpt_transfer_test(copy, done) result(status)
    type(ckpt_transfer_t), intent(in) :: copy
    logical, intent(out) :: done
    integer(c_int) :: answer
    answer = 0
    status = c_transfer_test(copy%handle, answer)
    done = answer /= 0
  end function

  integer function ckpt_path(ckpt, file, path) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: file
    character(:), allocatable, intent(out) :: path
    character(4096, c_char) :: found
    status = c_path(ckpt%handle, text(file), found, len(found, c_size_t))
    path = ''
    if (status == CKPT_OK) path = found(:index(found, c_null_char) - 1)
  end function

  integer function ckpt_end(ckpt, valid) result(status)
    type(ckpt_t), intent(in) :: ckpt
    logical, intent(in) :: valid
    status = c_end(ckpt%handle, merge(1_c_int, 0_c_int, valid))
  end function

  integer function ckpt_stage_in(ckpt, source, destination, copy) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: source, destination
    type(ckpt_transfer_t), intent(out) :: copy
    status = c_stage_in(ckpt%handle, text(source), text(destination), copy%handle)
  end function

  integer function ckpt_stage_out(ckpt, source, destination, copy) result(status)
    type(ckpt_t), intent(in) :: ckpt
    character(*), intent(in) :: source, destination
    type(ckpt_transfer_t), intent(out) :: copy
    status = c_stage_out(ckpt%handle, text(source), text(destination), copy%handle)
  end function

  integer function ckpt_transfer_wait(copy) result(status)
    type(ckpt_transfer_t), intent(inout) :: copy
    status = c_transfer_wait(copy%handle)
    copy%handle = c_null_ptr
  end function

  ! Makes a C string.
  pure function text(words)
    character(*), intent(in) :: words
    character(len_trim(words) + 1, c_char) :: text
    text = trim(words) // c_null_char
  end function

  ! Returns a null pointer if `data` is empty or is not contiguous.
  type(c_ptr) function address_of(data)
    type(*), dimension(..), target :: data
    address_of = c_null_ptr
    if (size(data, kind=int64) > 0 .and. is_contiguous(data)) address_of = c_loc(data)
  end function
end module
