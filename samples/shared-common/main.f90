integer, external :: get_steps
call set_steps()
if (get_steps() > 100) stop 1
end
