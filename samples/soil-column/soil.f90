subroutine soil_init()
  real(8) :: depth, porosity, heat
  common /params/ depth, porosity, heat
  depth = 2
end subroutine
real(8) function soil_depth()
  real(8) :: depth, porosity, heat
  common /params/ depth, porosity, heat
  soil_depth = depth
end function
