program stencil
  integer, external :: thread_sum
  if (thread_sum() /= 3) stop 1
end program
