#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/message.h"

namespace tandem {

// Keeps web pages from using a server on loopback through their visitor's browser: directly, which
// shows in `Origin`, or through a name of theirs that resolves to it, which shows in `Host`.
struct LoopbackGuard {
  int port = 0;
  // Besides the server's own. "*" stands for all.
  std::vector<std::string> hosts;
  std::vector<std::string> origins;

  // Why the request is refused, if it is.
  std::optional<std::string> objection(const HttpRequest& request) const;
};

}  // namespace tandem
