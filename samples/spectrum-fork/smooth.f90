subroutine smooth() bind(c)
  !$omp parallel num_threads(2)
  call sleep(0)
  !$omp end parallel
end subroutine
