subroutine setup()
  common /orbit/ steps
  steps = 10
end subroutine

subroutine fit()
  common /orbit/ steps
  call setup()
  if (steps < 1) call abort()
end subroutine
