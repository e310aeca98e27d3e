#include "checkpoint/hub/names.h"

#include <algorithm>

namespace tandem {
namespace {

constexpr std::size_t kMaxNameBytes = 200;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '_' ||
         c == '.' || c == '+';
}

bool is_hex(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); });
}

}  // namespace

bool is_relative_path(std::string_view text) {
  if (text.size() > kMaxNameBytes) return false;
  for (auto slash = text.find('/'); slash != std::string_view::npos; slash = text.find('/')) {
    if (!is_file_name(text.substr(0, slash))) return false;
    text.remove_prefix(slash + 1);
  }
  return is_file_name(text);
}

bool is_repo_id(std::string_view text) {
  // In the cache "--" stands for the slash, so the hub forbids it.
  return is_relative_path(text) && std::ranges::count(text, '/') <= 1 &&
         text.find("--") == std::string_view::npos;
}

bool is_revision(std::string_view text) { return is_relative_path(text); }

bool is_file_name(std::string_view text) {
  return !text.empty() && text.size() <= kMaxNameBytes && text.front() != '.' &&
         std::ranges::all_of(text, is_name_character);
}

bool is_sha1(std::string_view text) { return text.size() == 40 && is_hex(text); }

bool is_sha256(std::string_view text) { return text.size() == 64 && is_hex(text); }

}  // namespace tandem
