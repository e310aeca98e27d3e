#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/json.h"

namespace tandem {

// The server has answered, and does not take the request.
class RefusedRequest : public Error {
 public:
  using Error::Error;
};

// Of an OpenAI-compatible server. Any thread may call it.
class ApiClient {
 public:
  // `url` may leave out /v1.
  ApiClient(std::string url, std::string key);

  // It posts `body`, if there is one. Throws a RefusedRequest or another Error.
  Json call(const std::string& route, const std::optional<std::string>& body = std::nullopt) const;

 private:
  std::string url_;
  std::string key_;
  std::filesystem::path ca_bundle_;
};

}  // namespace tandem
