#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "http/listener.h"
#include "http/router.h"
#include "http/tls.h"

namespace tandem {

struct HttpOptions {
  std::size_t max_body_bytes = 16 << 20;
  // The bodies over 64 KiB of all open requests may add up to this many times that.
  std::size_t max_large_bodies = 16;
  // A client that falls this far behind its stream is dropped.
  std::size_t max_unsent_bytes = 16 << 20;
  // For all the replies and streams that wait to be read. One alone always has room.
  std::size_t max_unread_bytes = 256 << 20;
  // For all of a request's headers, from their first byte.
  std::chrono::milliseconds header_timeout = std::chrono::seconds(30);
  // For silence between requests or inside a body, and for a client that reads nothing. It is above
  // the 60 s of common proxies, so that they are the ones to close an idle connection.
  std::chrono::milliseconds idle_timeout = std::chrono::seconds(75);
  // A silent stream gets its filler this often. It is below the 5 s at which httpx gives up.
  std::chrono::milliseconds keep_alive_interval = std::chrono::seconds(4);
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(90);
  int workers = 4;
  std::optional<TlsIdentity> tls;
  std::vector<std::string> cors_origins;
  // Names that a server on loopback answers to, besides its own.
  std::vector<std::string> allowed_hosts;
  // Routes that are polled, whose requests are logged only if they fail.
  std::vector<std::string> quiet_paths;
  // If it is set and says no, given the headers, the body is dropped as it arrives, and has to
  // arrive within their time. The request is still routed.
  std::function<bool(const HttpRequest&)> wants_body;
};

// An HTTP/1.1 server on threads of its own. Stopping it abandons every open exchange.
class HttpServer {
 public:
  HttpServer(HttpListener listener, Router router, const HttpOptions& options);
  // Stops, and waits for running handlers.
  ~HttpServer();

  // For the requests that arrive after it returns.
  void set_router(Router router);
  // From now on SIGINT stops the server. SIGTERM calls `on_drain`, and stops it once no reply is
  // open or the drain timeout has passed. A second signal ends the process.
  void stop_on_signals(std::function<void()> on_drain);
  // Returns once a signal has stopped the server, and no handler runs.
  void wait();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tandem
