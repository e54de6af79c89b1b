program slab
  call relax(4000 + command_argument_count())
end program

subroutine relax(n)
  integer :: n
  real(8) :: work(n, n)
  call random_number(work)
  print *, sum(work)
end subroutine
