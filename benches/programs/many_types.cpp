// Has about two megabytes of DWARF, and no name that keeps it from being linked many times.
#include <future>
#include <map>
#include <regex>
#include <unordered_map>

__attribute__((used)) static size_t use_them(const std::string &text, const std::wstring &wide) {
    std::map<std::string, std::vector<int>> ordered;
    std::unordered_map<std::wstring, std::shared_ptr<std::string>> hashed;
    ordered[text].push_back(std::async([&] { return std::regex_match(text, std::regex(text)); }).get());
    hashed[wide] = std::make_shared<std::string>(text);
    return std::regex_search(wide, std::wregex(wide)) + ordered.size() + hashed.size();
}
