! The functions of ckpt.h, declared for the module ckpt. Programs use that module, and not this one.
module ckpt_c
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: CKPT_MAX_DIMS = 16

  type, bind(c) :: ckpt_region_t
    integer(c_int64_t) :: version
    integer(c_size_t) :: bytes
    integer(c_int) :: type, ndims, ranks
    integer(c_int64_t) :: global(CKPT_MAX_DIMS), offset(CKPT_MAX_DIMS), count(CKPT_MAX_DIMS)
  end type

  interface
    type(c_ptr) function c_error() bind(c, name='ckpt_error')
      import
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
    integer(c_int) function c_open(comm, name, options, ckpt) bind(c, name='ckpt_open_fortran')
      import
      integer(c_int), value :: comm
      character(kind=c_char), intent(in) :: name(*), options(*)
      type(c_ptr), intent(out) :: ckpt
    end function
    integer(c_int) function c_close(ckpt) bind(c, name='ckpt_close')
      import
      type(c_ptr), value :: ckpt
    end function
    integer(c_int) function c_protect(ckpt, name, data, bytes) bind(c, name='ckpt_protect')
      import
      type(c_ptr), value :: ckpt, data
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function c_protect_array(ckpt, name, data, type, ndims, global, offset, count) &
        bind(c, name='ckpt_protect_array')
      import
      type(c_ptr), value :: ckpt, data
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type, ndims
      integer(c_int64_t), intent(in) :: global(*), offset(*), count(*)
    end function
    integer(c_int) function c_set_layout(ckpt, name, extent, start) bind(c, name='ckpt_set_layout')
      import
      type(c_ptr), value :: ckpt
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(in) :: extent(*), start(*)
    end function
    integer(c_int) function c_refuse(ckpt, name, why) bind(c, name='ckpt_refuse_fortran')
      import
      type(c_ptr), value :: ckpt
      character(kind=c_char), intent(in) :: name(*), why(*)
    end function
    integer(c_int) function c_unprotect(ckpt, name) bind(c, name='ckpt_unprotect')
      import
      type(c_ptr), value :: ckpt
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function c_query(ckpt, version, name, region) bind(c, name='ckpt_query')
      import
      type(c_ptr), value :: ckpt
      integer(c_int64_t), value :: version
      character(kind=c_char), intent(in) :: name(*)
      type(ckpt_region_t), intent(inout) :: region
    end function
    integer(c_int) function c_restore(ckpt, version) bind(c, name='ckpt_restore')
      import
      type(c_ptr), value :: ckpt
      integer(c_int64_t), intent(inout) :: version
    end function
    integer(c_int) function c_begin_restore(ckpt, version) bind(c, name='ckpt_begin_restore')
      import
      type(c_ptr), value :: ckpt
      integer(c_int64_t), intent(inout) :: version
    end function
    integer(c_int) function c_restore_version(ckpt, version) bind(c, name='ckpt_restore_version')
      import
      type(c_ptr), value :: ckpt
      integer(c_int64_t), value :: version
    end function
    integer(c_int) function c_save(ckpt, version) bind(c, name='ckpt_save')
      import
      type(c_ptr), value :: ckpt
      integer(c_int64_t), value :: version
    end function
    integer(c_int) function c_save_deferred(ckpt, version) bind(c, name='ckpt_save_deferred')
      import
      type(c_ptr), value :: ckpt
      integer(c_int64_t), value :: version
    end function
    integer(c_int) function c_begin_save(ckpt, version) bind(c, name='ckpt_begin_save')
      import
      type(c_ptr), value :: ckpt
      integer(c_int64_t), value :: version
    end function
    integer(c_int) function c_wait(ckpt, level) bind(c, name='ckpt_wait')
      import
      type(c_ptr), value :: ckpt
      integer(c_int), value :: level
    end function
    integer(c_int) function c_end(ckpt, valid) bind(c, name='ckpt_end')
      import
      type(c_ptr), value :: ckpt
      integer(c_int), value :: valid
    end function
    integer(c_int) function c_should_save(ckpt, yes) bind(c, name='ckpt_should_save')
      import
      type(c_ptr), value :: ckpt
      integer(c_int), intent(inout) :: yes
    end function
    integer(c_int) function c_should_stop(ckpt, yes) bind(c, name='ckpt_should_stop')
      import
      type(c_ptr), value :: ckpt
      integer(c_int), intent(inout) :: yes
    end function
    integer(c_int) function c_path(ckpt, file, path, size) bind(c, name='ckpt_path')
      import
      type(c_ptr), value :: ckpt
      character(kind=c_char), intent(in) :: file(*)
      character(kind=c_char), intent(out) :: path(*)
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_stage_in(ckpt, source, destination, copy) bind(c, name='ckpt_stage_in')
      import
      type(c_ptr), value :: ckpt
      character(kind=c_char), intent(in) :: source(*), destination(*)
      type(c_ptr), intent(out) :: copy
    end function
    integer(c_int) function c_stage_out(ckpt, source, destination, copy) bind(c, name='ckpt_stage_out')
      import
      type(c_ptr), value :: ckpt
      character(kind=c_char), intent(in) :: source(*), destination(*)
      type(c_ptr), intent(out) :: copy
    end function
    integer(c_int) function c_transfer_test(copy, done) bind(c, name='ckpt_transfer_test')
      import
      type(c_ptr), value :: copy
      integer(c_int), intent(inout) :: done
    end function
    integer(c_int) function c_transfer_wait(copy) bind(c, name='ckpt_transfer_wait')
      import
      type(c_ptr), value :: copy
    end function
  end interface
end module
