#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "checkpoint/hub.h"

namespace tandem {

// The hub did not give what was asked for. A cached copy may do instead.
class HubError : public Error {
 public:
  using Error::Error;
};

// A failure of the network or the server that another attempt may not meet.
class TransientHubError : public HubError {
 public:
  using HubError::HubError;
};

// The server answers, but asks for patience: 429 or 503.
class BusyHubError : public TransientHubError {
 public:
  BusyHubError(const std::string& message, std::optional<std::chrono::seconds> wait)
      : TransientHubError(message), wait_(wait) {}

  // As long as the server has asked for, if it has.
  std::optional<std::chrono::seconds> wait() const { return wait_; }

 private:
  std::optional<std::chrono::seconds> wait_;
};

struct HubReply {
  int status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // names in lower case
  std::string redirect;                                     // an absolute URL, if it is one

  // Empty if it is absent.
  std::string_view header(std::string_view name) const;
};

struct HubRequest {
  std::string url;
  bool head = false;
  std::uint64_t from_byte = 0;
  std::optional<std::uint64_t> last_byte;
  std::optional<std::chrono::milliseconds> time_limit;
  // Sees each redirect, and says whether to follow it. If unset, all are followed.
  std::function<bool(const HubReply&)> follow;
  // Gets the pieces of a successful reply's body. It may throw.
  std::function<void(const HubReply&, std::string_view)> on_body;
};

// HTTP to the hub and wherever it redirects, over connections that are kept open.
class HubTransport {
 public:
  explicit HubTransport(const HubOptions& options);

  // Makes one attempt. Throws TransientHubError if the network fails or the server is overloaded.
  HubReply send(const HubRequest& request);

 private:
  HubReply send_with_fallback(const std::string& url, const HubRequest& request);
  HubReply send_to(const std::string& url, const HubRequest& request, bool with_token);

  const HubOptions& options_;
  std::string origin_;
  bool sends_token_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace tandem
