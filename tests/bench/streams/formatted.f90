! Writes a table of 46 MB as text, to the file "data".
program formatted
  implicit none
  integer :: row

  open (10, file='data')
  do row = 1, 1000000
    write (10, '(I9, 2F18.6)') row, row/7.0d0, row/3.0d0
  end do
  close (10)
end program formatted
