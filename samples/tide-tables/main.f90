program tables
  call tides()
end program
