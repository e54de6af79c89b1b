program orbit_fit
  call fit()
end program
