void catalog_add(const char *, double);
static bool added = (catalog_add("km", 1000), true);
