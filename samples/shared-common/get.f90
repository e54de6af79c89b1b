integer function get_steps()
  common /run/ nsteps, dt
  get_steps = nsteps
end function
