#include "api/ignored_fields.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "text/utf8.h"

namespace tandem {
namespace {

// Clients choose the names, so neither the log nor the memory may grow with them.
constexpr std::size_t kMostIgnoredFields = 256;
constexpr std::size_t kLongestIgnoredName = 64;

}  // namespace

void IgnoredFields::watch(const JsonDocument& body,
                          const std::function<void(const JsonField&)>& read) {
  const Json& root = *body.root().json();
  JsonField::Values looked_up;
  read({&root, "", &looked_up});
  const auto is_ignored = [&](const Json& value) {
    return !value.is_null() && !looked_up.contains(&value);
  };
  for (const auto& [key, value] : root.items()) {
    if (is_ignored(value)) {
      name_once(key);
    } else if (value.is_object() && (key == "parameters" || key == "stream_options")) {
      for (const auto& [inner_key, inner] : value.items()) {
        if (is_ignored(inner)) name_once(fmt::format("{}.{}", key, inner_key));
      }
    }
  }
}

void IgnoredFields::name_once(const std::string& path) {
  const std::string name = to_valid_utf8(std::string_view(path).substr(0, kLongestIgnoredName));
  const std::scoped_lock lock(mutex_);
  if (named_.size() == kMostIgnoredFields || !named_.insert(name).second) return;
  log_warning("ignoring the field '{}', in this request and in later ones", name);
  if (named_.size() == kMostIgnoredFields) log_warning("no more ignored fields will be named");
}

}  // namespace tandem
