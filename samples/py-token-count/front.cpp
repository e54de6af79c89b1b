#include <string>

int count_tokens(const std::string &text);

extern "C" int count(const char *text) {
    return count_tokens(text);
}
