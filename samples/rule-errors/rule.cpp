#include <exception>

struct RuleError : std::exception { const char *what() const noexcept override { return "bad rule"; } };
extern "C" void rule_run() { throw RuleError(); }
