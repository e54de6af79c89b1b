subroutine setup()
  print *, "plot ready"
end subroutine
