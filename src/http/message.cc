#include "http/message.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace tandem {
namespace {

bool equal_in_any_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

// Its work depends only on the length of `offered`.
bool equal_in_constant_time(std::string_view offered, std::string_view secret) {
  if (secret.empty()) return false;
  volatile std::size_t difference = offered.size() ^ secret.size();
  for (std::size_t i = 0; i < offered.size(); ++i) {
    difference = difference | static_cast<unsigned char>(offered[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

// Takes what comes before `separator` off the front of `list`, and returns it without blanks.
std::string_view take_header_item(std::string_view& list, char separator) {
  std::string_view item = list.substr(0, list.find(separator));
  list.remove_prefix(std::min(item.size() + 1, list.size()));
  item.remove_prefix(std::min(item.find_first_not_of(" \t"), item.size()));
  return item.substr(0, item.find_last_not_of(" \t") + 1);
}

}  // namespace

std::string_view HttpRequest::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (equal_in_any_case(key, name)) return value;
  }
  return {};
}

bool HttpRequest::has_bearer_token(std::string_view token) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view value = header("Authorization");
  return equal_in_any_case(value.substr(0, kScheme.size()), kScheme) &&
         equal_in_constant_time(value.substr(kScheme.size()), token);
}

bool HttpRequest::has_api_key(std::string_view key) const {
  return equal_in_constant_time(header("x-api-key"), key);
}

bool HttpRequest::asks_for(std::string_view media_type) const {
  for (std::string_view ranges = header("Accept"); !ranges.empty();) {
    std::string_view range = take_header_item(ranges, ',');
    if (!equal_in_any_case(take_header_item(range, ';'), media_type)) continue;
    while (!range.empty()) {
      std::string_view parameter = take_header_item(range, ';');
      if (equal_in_any_case(take_header_item(parameter, '='), "q")) {
        return parameter.find_first_not_of("0.") != std::string_view::npos;
      }
    }
    return true;
  }
  return false;
}

std::string_view authority_of_target(std::string_view target) {
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!equal_in_any_case(target.substr(0, scheme.size()), scheme)) continue;
    target.remove_prefix(scheme.size());
    return target.substr(0, target.find_first_of("/?"));
  }
  return {};
}

std::string path_of_target(std::string_view target) {
  target = target.substr(0, target.find('?'));
  if (const std::string_view authority = authority_of_target(target); !authority.empty()) {
    target = {authority.end(), target.end()};
    if (target.empty()) return "/";
  }
  std::string path;
  for (std::size_t i = 0; i < target.size(); ++i) {
    unsigned char byte = 0;
    if (target[i] == '%' && i + 2 < target.size() &&
        std::from_chars(&target[i + 1], &target[i + 1] + 2, byte, 16).ptr == &target[i + 1] + 2) {
      path += static_cast<char>(byte);
      i += 2;
    } else {
      path += target[i];
    }
  }
  return path;
}

void append_event(std::string& events, std::string_view data) {
  // A line break would otherwise end the field, and what follows could pose as another event.
  while (true) {
    const auto end = std::ranges::find_if(data, [](char c) { return c == '\n' || c == '\r'; });
    events.append("data: ").append(data.begin(), end) += '\n';
    if (end == data.end()) break;
    data.remove_prefix(end + 1 - data.begin());
  }
  events += '\n';
}

void append_named_event(std::string& events, std::string_view name, std::string_view data) {
  events.append("event: ").append(name) += '\n';
  append_event(events, data);
}

}  // namespace tandem
