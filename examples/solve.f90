! Solves a tridiagonal system in every column, from an export alone. solve.cu shows the export.
!
!   make -f tuned/tridiagonal_build.mk ARCH=sm_90
!   gfortran tuned/tridiagonal_launch.f90 solve.f90 -L. -ltridiagonal -lcudart -lstdc++ -o solve
!   ./solve 327680 80
!
! A model would pass its own device arrays, with c_loc inside `!$acc host_data use_device`.

program solve
  use, intrinsic :: iso_c_binding
  use tridiagonal_launcher
  implicit none

  interface
    integer(c_int) function cudaMallocManaged(memory, bytes, flags) bind(c, name="cudaMallocManaged")
      import
      type(c_ptr), intent(out) :: memory
      integer(c_size_t), value :: bytes
      integer(c_int), value :: flags
    end function
    integer(c_int) function cudaDeviceSynchronize() bind(c, name="cudaDeviceSynchronize")
      import
    end function
  end interface

  type(tridiagonal_call) :: solver
  real(c_double), pointer, dimension(:, :) :: a, b, c, d, x
  real(c_double) :: error
  integer :: columns, levels

  columns = argument(1)
  levels = argument(2)
  call check(tridiagonal_prepare(solver, "float64", "column", &
                                 tridiagonal_size(columns=columns, levels=levels)))

  a => field(solver%arrays%a)
  b => field(solver%arrays%b)
  c => field(solver%arrays%c)
  d => field(solver%arrays%d)
  x => field(solver%arrays%x)
  if (solver%bytes%scratch > 0) then
    call check(cudaMallocManaged(solver%arrays%scratch, solver%bytes%scratch, 1))
  end if

  ! Each row adds up to d, so the solution is 1 everywhere.
  call random_number(a)
  call random_number(c)
  a(:, 1) = 0
  c(:, levels) = 0
  b = 4
  d = a + b + c
  x = 0

  call check(tridiagonal_launch(solver, c_null_ptr))
  call check(cudaDeviceSynchronize())
  error = maxval(abs(x(:columns, :) - 1))
  print '(a, es9.2)', "largest_error:", error
  if (.not. all(abs(x(:columns, :) - 1) < 1e-12_c_double)) error stop 1

contains

  function field(memory)
    type(c_ptr), intent(out) :: memory
    real(c_double), pointer :: field(:, :)

    call check(cudaMallocManaged(memory, solver%bytes%a, 1))
    call c_f_pointer(memory, field, [int(solver%integers%stride), levels])
  end function

  integer function argument(place)
    integer, intent(in) :: place
    character(len=20) :: text

    call get_command_argument(place, text)
    read (text, *) argument
  end function

  subroutine check(status)
    integer, intent(in) :: status

    if (status == 0) return
    print '(2a)', "error: ", tridiagonal_explain(status)
    error stop 2
  end subroutine

end program
