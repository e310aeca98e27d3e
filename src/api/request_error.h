#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace tandem {

// Why a request is refused. Each wire format words it in its own shape.
class RequestError : public Error {
 public:
  RequestError(const std::string& message, std::string param, std::string code = "",
               int status = 400)
      : Error(message), param_(std::move(param)), code_(std::move(code)), status_(status) {}

  // The field at fault, such as "messages[2].role". Empty if there is none.
  const std::string& param() const { return param_; }
  // A name that clients match on, such as "model_not_found". Empty if there is none.
  const std::string& code() const { return code_; }
  int status() const { return status_; }

 private:
  std::string param_;
  std::string code_;
  int status_;
};

class MalformedJson : public RequestError {
 public:
  explicit MalformedJson(const RequestError& error) : RequestError(error) {}
};

// The chat template refuses the messages, or there is none.
class TemplateError : public RequestError {
 public:
  explicit TemplateError(const std::string& message) : RequestError(message, "messages") {}
};

// Errors quote the request, which can be megabytes long.
inline std::string shortened(std::string_view text) {
  constexpr std::size_t kEndBytes = 500;
  if (text.size() <= 2 * kEndBytes) return std::string(text);
  return fmt::format("{}...{}", text.substr(0, kEndBytes), text.substr(text.size() - kEndBytes));
}

}  // namespace tandem
