program column
  real(8), external :: soil_depth
  call soil_init()
  call rain_init()
  if (soil_depth() /= 2) stop 1
end program
