#include <map>
#include <string>

static std::map<std::string, double> units;
void catalog_add(const char *name, double scale) { units[name] = scale; }
