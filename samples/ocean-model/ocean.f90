program ocean
  use mpi
  integer :: ierr
  call MPI_Init(ierr)
  call MPI_Finalize(ierr)
  call write_restart()
end program

subroutine write_restart()
  use mpi
  integer :: ierr
  call MPI_Barrier(MPI_COMM_WORLD, ierr)
end subroutine
