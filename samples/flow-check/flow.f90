program flow
  use mpi
  integer :: ierr, rank
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call check_cfl(rank)
  call MPI_Barrier(MPI_COMM_WORLD, ierr)
  call MPI_Finalize(ierr)
contains
  subroutine check_cfl(rank)
    integer :: rank
    if (rank == 1) call MPI_Abort(MPI_COMM_WORLD, 7, ierr)
  end subroutine
end program
