program wave
  use mpi_f08
  real :: residual = 1, total
  call MPI_Init()
  call MPI_Finalize()
  call MPI_Allreduce(residual, total, 1, MPI_REAL, MPI_SUM, MPI_COMM_WORLD)
end program
