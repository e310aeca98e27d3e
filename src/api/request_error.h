#pragma once

#include <string>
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

}  // namespace tandem
