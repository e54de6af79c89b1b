subroutine set_steps()
  common /run/ nsteps, dt
  nsteps = 500
end subroutine
