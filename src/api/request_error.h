#pragma once

#include <string>
#include <utility>

#include "base/field_error.h"

namespace tandem {

// Why a request is refused. Each wire format words it in its own shape.
class RequestError : public FieldError {
 public:
  RequestError(const std::string& message, std::string param, std::string code = "",
               int status = 400)
      : FieldError(message, std::move(param)), code_(std::move(code)), status_(status) {}
  explicit RequestError(const FieldError& error) : RequestError(error.what(), error.param()) {}

  // A name that clients match on, such as "model_not_found". Empty if there is none.
  const std::string& code() const { return code_; }
  int status() const { return status_; }

 private:
  std::string code_;
  int status_;
};

class MalformedJson : public RequestError {
 public:
  explicit MalformedJson(const FieldError& error) : RequestError(error) {}
};

// The chat template refuses the messages, or there is none.
class TemplateError : public RequestError {
 public:
  explicit TemplateError(const std::string& message) : RequestError(message, "messages") {}
};

}  // namespace tandem
