int store_size(int);
int reader_size(int id) { return store_size(id) + 1; }
