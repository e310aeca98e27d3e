#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace tandem {

// A failure for which one field of a request or a document is to blame.
class FieldError : public Error {
 public:
  FieldError(const std::string& message, std::string param)
      : Error(message), param_(std::move(param)) {}

  // Such as "messages[2].role". Empty if it is the whole.
  const std::string& param() const { return param_; }

 private:
  std::string param_;
};

// `cause` continues a sentence that starts with the field's name.
inline FieldError field_error(const std::string& param, std::string_view cause) {
  const std::string subject = param.empty() ? "the body" : fmt::format("'{}'", param);
  return {fmt::format("{} {}", subject, cause), param};
}

// Errors quote the request, which can be megabytes long.
inline std::string shortened(std::string_view text) {
  constexpr std::size_t kEndBytes = 500;
  if (text.size() <= 2 * kEndBytes) return std::string(text);
  return fmt::format("{}...{}", text.substr(0, kEndBytes), text.substr(text.size() - kEndBytes));
}

}  // namespace tandem
