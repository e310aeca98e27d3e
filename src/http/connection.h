#pragma once

// Private to this folder: Boost is slow to compile.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <memory>
#include <optional>
#include <random>
#include <unordered_set>

#include "http/connection_exchange.h"
#include "http/loopback_guard.h"
#include "http/router.h"
#include "http/server.h"
#include "http/unread_replies.h"

namespace tandem {

// Naming the executor spares each operation a type-erased one.
using NetworkExecutor = boost::asio::io_context::executor_type;
using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, NetworkExecutor>;
using Timer = boost::asio::basic_waitable_timer<std::chrono::steady_clock,
                                                boost::asio::wait_traits<std::chrono::steady_clock>,
                                                NetworkExecutor>;

struct ServerState {
  Router router;
  HttpOptions options;
  std::shared_ptr<Dispatcher> dispatcher;
  std::optional<LoopbackGuard> guard;
  UnreadReplies unread{options.max_unread_bytes};
  std::unordered_set<std::shared_ptr<Connection>> connections;
  std::size_t large_body_bytes = 0;  // of open requests
  std::mt19937_64 request_ids{std::random_device("/dev/urandom")()};
  bool draining = false;
};

// Serves requests from `socket`. The connection is in `server.connections` until it closes.
void start_connection(Socket socket, ServerState& server);

}  // namespace tandem
