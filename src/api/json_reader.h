#pragma once

#include <memory>
#include <string_view>

#include "base/json_field.h"

namespace tandem {

// A JSON object from outside, read within limits on its depth, its keys and its size.
class JsonDocument {
 public:
  // Throws a FieldError.
  explicit JsonDocument(std::string_view text);

  JsonField root() const { return {json_.get(), ""}; }

 private:
  std::shared_ptr<const Json> json_;
};

}  // namespace tandem
