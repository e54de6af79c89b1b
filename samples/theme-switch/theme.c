int theme_colour = 3;
