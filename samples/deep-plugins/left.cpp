#include <map>
#include <string>

extern "C" int plugin_run() {
    std::map<std::string, int> counts{{"a", 1}};
    return counts["a"];
}
