! A membrane's waves, checkpointed through the Fortran module. It may resume on any number of ranks.
!
!   wave STEPS
!
!   mpifort wave.f90 -o wave $(pkg-config --cflags --libs ckpt-fortran)
program wave
  use, intrinsic :: iso_fortran_env, only: error_unit, int64, real64
  use mpi_f08
  use ckpt
  implicit none

  integer(int64), parameter :: nx = 96, ny = 60, steps_per_save = 50
  ! This rank's columns of the membrane, now and a step ago, with a ghost cell all round.
  real(real64), allocatable, target :: now(:, :), before(:, :)
  integer(int64) :: first, columns, step, steps, i, j
  integer :: rank, ranks
  character(32) :: argument
  type(ckpt_t) :: checkpoint

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call get_command_argument(1, argument)
  if (verify(trim(argument), '0123456789') /= 0 .or. argument == '') error stop 'usage: wave STEPS'
  if (ranks > ny) error stop 'wave: there are more ranks than columns'
  read (argument, *) steps

  first = ny * rank / ranks
  columns = ny * (rank + 1) / ranks - first
  allocate(now(0:nx + 1, 0:columns + 1), source=0.0_real64)
  do concurrent (j = 1:columns, i = 1:nx)
    now(i, j) = 1 / (1 + real((i - 30)**2 + (first + j - 20)**2, real64))
  end do
  allocate(before, source=now)

  step = 0
  call check(ckpt_open(MPI_COMM_WORLD%MPI_VAL, 'wave', checkpoint))
  call protect('now', now)
  call protect('before', before)
  call check(ckpt_restore(checkpoint, step))
  if (rank == 0) print '(a, i0)', 'from step ', step

  do while (step < steps)
    call advance()
    step = step + 1
    if (mod(step, steps_per_save) == 0) call check(ckpt_save(checkpoint, step))
  end do
  call check(ckpt_close(checkpoint))
  if (rank == 0) print '(a, i0)', 'finished at step ', step
  call MPI_Finalize()

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status >= 0) return
    write (error_unit, '(2a)') 'wave: ', ckpt_error()
    call MPI_Abort(MPI_COMM_WORLD, 1)
  end subroutine

  subroutine protect(name, field)
    character(*), intent(in) :: name
    real(real64), target :: field(:, :)
    call check(ckpt_protect_array(checkpoint, name, field, global=[nx, ny], offset=[0_int64, first], &
      count=[nx, columns], start=[1_int64, 1_int64]))
  end subroutine

  subroutine advance()
    real(real64) :: next(nx, columns)
    integer :: left, right
    left = merge(rank - 1, MPI_PROC_NULL, rank > 0)
    right = merge(rank + 1, MPI_PROC_NULL, rank + 1 < ranks)
    call pass_column(1_int64, left, columns + 1, right)
    call pass_column(columns, right, 0_int64, left)
    next = now(1:nx, 1:columns) - before(1:nx, 1:columns) + 0.25_real64 * (now(0:nx - 1, 1:columns) + &
      now(2:nx + 1, 1:columns) + now(1:nx, 0:columns - 1) + now(1:nx, 2:columns + 1))
    before(:, :) = now
    now(1:nx, 1:columns) = next
  end subroutine

  subroutine pass_column(from, to, into, source)
    integer(int64), intent(in) :: from, into
    integer, intent(in) :: to, source
    call MPI_Sendrecv(now(:, from), int(nx + 2), MPI_DOUBLE_PRECISION, to, 0, now(:, into), int(nx + 2), &
      MPI_DOUBLE_PRECISION, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  end subroutine
end program
