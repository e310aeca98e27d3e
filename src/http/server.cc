#include "http/server.h"

#include <pthread.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "base/log.h"
#include "http/connection.h"

namespace tandem {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr std::chrono::milliseconds kAcceptPause{250};
constexpr std::chrono::milliseconds kDrainPoll{10};

class LaneDispatcher final : public Dispatcher {
 public:
  LaneDispatcher(asio::io_context& network, asio::io_context& workers)
      : network_(network), workers_(workers) {}

  void post(Lane lane, std::function<void()> task) override {
    const std::shared_lock lock(mutex_);
    if (open_) asio::post(lane == Lane::kNetwork ? network_ : workers_, std::move(task));
  }

  void close() {
    const std::unique_lock lock(mutex_);
    open_ = false;
  }

 private:
  asio::io_context& network_;
  asio::io_context& workers_;
  std::shared_mutex mutex_;
  bool open_ = true;
};

void run_lane(asio::io_context& context, const char* thread_name) {
  ::pthread_setname_np(::pthread_self(), thread_name);
  const auto stay = asio::make_work_guard(context);
  while (!context.stopped()) {
    try {
      context.run();
    } catch (const std::exception& error) {
      log_error("the HTTP server met an unexpected error: {}", error.what());
    }
  }
}

}  // namespace

class HttpServer::Impl {
 public:
  Impl(HttpListener listener, Router router, const HttpOptions& options)
      : state_{.router = std::move(router), .options = options, .dispatcher = dispatcher_} {
    if (listener.loopback()) {
      state_.guard = {listener.port(), options.allowed_hosts, options.cors_origins};
      state_.guard->hosts.push_back(listener.host());
    }
    acceptor_.assign(listener.ipv6() ? asio::ip::tcp::v6() : asio::ip::tcp::v4(),
                     listener.listen_and_release());
    accept();
    for (int i = 0; i < options.workers; ++i) {
      worker_threads_.emplace_back([this] { run_lane(workers_, "http-worker"); });
    }
    network_thread_ = std::thread([this] { run_lane(network_, "http"); });
  }

  ~Impl() {
    asio::post(network_, [this] { stop_network(); });
    wait();
  }

  void set_router(Router router) {
    on_network([&] { state_.router = std::move(router); });
  }

  void stop_on_signals(std::function<void()> on_drain) {
    on_network([&] {
      signals_.add(SIGINT);
      signals_.add(SIGTERM);
      signals_.async_wait([this, on_drain = std::move(on_drain)](error_code error, int signal) {
        if (error) return;
        signals_.clear();
        if (signal == SIGINT) return stop_network();
        on_drain();
        state_.draining = true;
        drain_until(Timer::clock_type::now() + state_.options.drain_timeout);
      });
    });
  }

  void wait() {
    if (!network_thread_.joinable()) return;
    network_thread_.join();
    dispatcher_->close();
    workers_.stop();
    for (std::thread& thread : worker_threads_) thread.join();
  }

 private:
  void on_network(const std::function<void()>& task) {
    std::packaged_task<void()> awaited(task);
    std::future<void> done = awaited.get_future();
    asio::post(network_, std::move(awaited));
    done.get();
  }

  void drain_until(Timer::time_point deadline) {
    const auto open = std::ranges::count_if(state_.connections, &Connection::busy);
    if (open > 0 && Timer::clock_type::now() < deadline) {
      drain_timer_.expires_after(kDrainPoll);
      drain_timer_.async_wait([this, deadline](error_code) { drain_until(deadline); });
      return;
    }
    if (open > 0) log_warning("the time to drain is over, and {} request(s) are cut short", open);
    stop_network();
  }

  void accept() {
    acceptor_.async_accept([this](error_code error, Socket socket) {
      if (!error) {
        refusing_ = false;
        accept();
        start_connection(std::move(socket), state_);
        return;
      }
      // Out of descriptors, most likely: trying again at once would spin.
      if (!std::exchange(refusing_, true)) {
        log_warning("new connections have to wait: {}", error.message());
      }
      accept_pause_.expires_after(kAcceptPause);
      accept_pause_.async_wait([this](error_code) { accept(); });
    });
  }

  void stop_network() {
    signals_.clear();
    acceptor_.close();
    state_.draining = true;
    for (const auto& connection : std::exchange(state_.connections, {})) {
      connection->fail_reply(503, "the server is shutting down");
      connection->close("the server is shutting down");
    }
    network_.stop();
  }

  asio::io_context network_{1};
  asio::io_context workers_;
  std::shared_ptr<LaneDispatcher> dispatcher_ =
      std::make_shared<LaneDispatcher>(network_, workers_);
  ServerState state_;
  asio::basic_socket_acceptor<asio::ip::tcp, NetworkExecutor> acceptor_{network_};
  Timer accept_pause_{network_};
  Timer drain_timer_{network_};
  bool refusing_ = false;
  asio::basic_signal_set<NetworkExecutor> signals_{network_};
  std::vector<std::thread> worker_threads_;
  std::thread network_thread_;
};

HttpServer::HttpServer(HttpListener listener, Router router, const HttpOptions& options)
    : impl_(std::make_unique<Impl>(std::move(listener), std::move(router), options)) {}

HttpServer::~HttpServer() = default;

void HttpServer::set_router(Router router) { impl_->set_router(std::move(router)); }

void HttpServer::stop_on_signals(std::function<void()> on_drain) {
  impl_->stop_on_signals(std::move(on_drain));
}

void HttpServer::wait() { impl_->wait(); }

}  // namespace tandem
