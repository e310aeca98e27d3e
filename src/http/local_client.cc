#include "http/local_client.h"

#include <atomic>
#include <deque>
#include <latch>
#include <shared_mutex>
#include <unordered_set>

#include "base/task_thread.h"
#include "http/connection_exchange.h"
#include "http/request_log.h"

namespace tandem {

class LocalClient::Lanes final : public Dispatcher {
 public:
  Lanes(Router routes, int workers) : router(std::move(routes)) {
    for (int i = 0; i <= workers; ++i) threads_.emplace_back("tandem-local");
  }

  void post(Lane lane, std::function<void()> task) override {
    const std::shared_lock lock(mutex_);
    if (threads_.empty()) return;
    threads_[lane == Lane::kNetwork ? 0 : 1 + turn_++ % (threads_.size() - 1)].post(
        std::move(task));
  }

  void close() {
    std::deque<TaskThread> ending;  // outside the lock, since their last tasks may post
    const std::unique_lock lock(mutex_);
    ending.swap(threads_);
  }

  // For the network lane alone.
  const Router router;
  std::unordered_set<std::shared_ptr<Connection>> calls;

 private:
  std::shared_mutex mutex_;
  std::atomic<std::size_t> turn_ = 0;
  std::deque<TaskThread> threads_;  // the first is the network lane
};

class LocalClient::Call final : public Connection, public std::enable_shared_from_this<Call> {
 public:
  Call(std::shared_ptr<Lanes> lanes, std::function<void(const HttpResponse&)> on_response)
      : lanes_(std::move(lanes)), on_response_(std::move(on_response)) {}

  void start(HttpRequest request) {
    lanes_->calls.insert(shared_from_this());
    path_ = request.path;
    request.log = std::make_shared<RequestLog>(request.method, request.path, "", 0);
    request.log->mute();
    exchange_ = std::make_shared<ConnectionExchange>(*this, lanes_);
    lanes_->router.dispatch(std::move(request), exchange_);
  }

  void respond(const HttpResponse& response) override {
    on_response_(response);
    end(false);
  }
  void begin_events(const StreamHead& /*head*/) override {
    fail_reply(400, "the reply cannot be streamed here. Set 'stream' to false");
  }
  void send_events(std::string_view /*events*/, bool /*last*/) override {}
  void fail_reply(int status, std::string_view message) override {
    on_response_(lanes_->router.error(path_, status, message));
    end(true);
  }
  bool busy() const override { return true; }
  void close(std::string_view /*reason*/) override { end(true); }

 private:
  void end(bool abandoned) {
    const std::shared_ptr<Connection> self = shared_from_this();
    exchange_->detach(abandoned);
    lanes_->calls.erase(self);
  }

  std::shared_ptr<Lanes> lanes_;
  std::function<void(const HttpResponse&)> on_response_;
  std::string path_;
  std::shared_ptr<ConnectionExchange> exchange_;
};

LocalClient::LocalClient(Router router, int workers)
    : lanes_(std::make_shared<Lanes>(std::move(router), workers)) {}

LocalClient::~LocalClient() {
  std::latch abandoned(1);
  lanes_->post(Lane::kNetwork, [&] {
    for (const auto& call : std::exchange(lanes_->calls, {})) call->close("");
    abandoned.count_down();
  });
  abandoned.wait();
  lanes_->close();
}

void LocalClient::send(HttpRequest request, std::function<void(const HttpResponse&)> on_response) {
  lanes_->post(Lane::kNetwork,
               [call = std::make_shared<Call>(lanes_, std::move(on_response)),
                request = std::move(request)]() mutable { call->start(std::move(request)); });
}

}  // namespace tandem
