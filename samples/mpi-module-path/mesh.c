int mesh_cells(void) { return 0; }
