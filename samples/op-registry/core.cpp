#include <functional>
#include <map>

static std::map<int, std::function<int()>> registry;
void register_op(int id, std::function<int()> op) { registry[id] = op; }
