! The parts of the Fortran module that examples/wave.f90 does not use. Needs one rank and a buffer.
program fortran_contract
  use, intrinsic :: iso_c_binding, only: c_sizeof
  use, intrinsic :: iso_fortran_env, only: int32, int64
  use mpi_f08
  use ckpt
  implicit none

  integer(int32), target :: cells(4, 2), own(3)
  integer(int64), target :: step
  integer(int64) :: version
  integer :: i, unit
  logical :: yes
  character(16) :: padded = 'arrays'
  character(:), allocatable :: path
  type(ckpt_t) :: handle
  type(ckpt_region_t) :: region
  type(ckpt_transfer_t) :: copy

  call MPI_Init()
  cells = reshape([11, 21, 31, 41, 12, 22, 32, 42], [4, 2])
  own = 5
  step = 9
  call ok(ckpt_open(MPI_COMM_WORLD%MPI_VAL, padded, handle, 'destination=saved interval=0s'))
  call expect(ckpt_protect_array(handle, 'cells', cells(1:4:2, :), [2_int64, 2_int64], [0_int64, 0_int64]) < 0)
  call expect(ckpt_save(handle, 1_int64) < 0)
  call expect(index(ckpt_error(), 'not contiguous') > 0)
  call expect(ckpt_protect_array(handle, 'cells', cells, [8_int64], [0_int64]) < 0)
  call ok(ckpt_protect_array(handle, 'cells', cells, [4_int64, 2_int64], [0_int64, 0_int64]))
  call ok(ckpt_protect_array(handle, 'step', step, [1_int64], [0_int64]))
  call ok(ckpt_protect(handle, 'own', own, c_sizeof(own)))
  call ok(ckpt_should_save(handle, yes))
  call expect(yes)
  call ok(ckpt_should_stop(handle, yes))
  call expect(.not. yes)
  call ok(ckpt_save_deferred(handle, 1_int64))
  call ok(ckpt_wait(handle, CKPT_DRAINED))

  call ok(ckpt_query(handle, CKPT_LATEST, 'cells', region))
  call expect(region%type == CKPT_INT32 .and. region%ndims == 2 .and. all(region%global(1:2) == [4, 2]))
  cells = 0
  own = 0
  call ok(ckpt_unprotect(handle, 'step'))
  call ok(ckpt_restore_version(handle, 1_int64))
  call expect(cells(3, 2) == 32 .and. all(own == 5))
  call ok(ckpt_close(handle))

  call ok(ckpt_open(MPI_COMM_WORLD%MPI_VAL, 'files', handle, 'destination=saved'))
  call ok(ckpt_begin_save(handle, 4_int64))
  call ok(ckpt_path(handle, 'state', path))
  open (newunit=unit, file=path)
  write (unit, *) 77
  close (unit)
  call ok(ckpt_end(handle, .true.))
  version = 0
  call ok(ckpt_begin_restore(handle, version))
  call ok(ckpt_path(handle, 'state', path))
  open (newunit=unit, file=path, action='read')
  read (unit, *) i
  close (unit)
  call expect(version == 4 .and. i == 77)
  call ok(ckpt_end(handle, .true.))

  call ok(ckpt_stage_in(handle, 'saved/arrays/1', 'copy', copy))
  call ok(ckpt_transfer_wait(copy))
  call ok(ckpt_stage_out(handle, 'copy', 'again', copy))
  yes = .false.
  do while (.not. yes)
    call ok(ckpt_transfer_test(copy, yes))
  end do
  call ok(ckpt_transfer_wait(copy))
  inquire (file='again/manifest.json', exist=yes)
  call expect(yes)
  call ok(ckpt_close(handle))
  call MPI_Finalize()

contains

  subroutine ok(status)
    integer, intent(in) :: status
    call expect(status == CKPT_OK)
  end subroutine

  subroutine expect(holds)
    logical, intent(in) :: holds
    if (holds) return
    print *, ckpt_error()
    error stop 1
  end subroutine
end program
