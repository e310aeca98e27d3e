#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "http/message.h"

namespace tandem {

// Which of `keys` the request bears. Without any, everyone has the empty one.
inline std::optional<std::string_view> find_key(const std::vector<std::string>& keys,
                                                const HttpRequest& request) {
  if (keys.empty()) return "";
  for (const std::string& key : keys) {
    if (request.has_bearer_token(key) || request.has_api_key(key)) return key;
  }
  return std::nullopt;
}

}  // namespace tandem
