#include <string>

int count_tokens(const std::string &text) {
    return text.size();
}
