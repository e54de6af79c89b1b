#include <functional>

void register_op(int, std::function<int()>);
static bool done = (register_op(1, [] { return 4; }), true);
