int random = 1; /* shuffle the levels? */
