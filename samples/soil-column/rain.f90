subroutine rain_init()
  integer :: days, hours
  common /params/ days, hours
  days = 30
  hours = 24
end subroutine
