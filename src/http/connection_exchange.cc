#include "http/connection_exchange.h"

#include "base/log.h"

namespace tandem {

template <typename Action>
void ConnectionExchange::with_connection(Action action) {
  dispatcher_->post(Lane::kNetwork, [self = shared_from_this(), action = std::move(action)] {
    if (self->connection_ != nullptr) action(*self->connection_);
  });
}

void ConnectionExchange::respond(HttpResponse response) {
  with_connection([response = std::move(response)](Connection& to) { to.respond(response); });
}

void ConnectionExchange::begin_events(StreamHead head) {
  with_connection([head = std::move(head)](Connection& to) { to.begin_events(head); });
}

void ConnectionExchange::send_events(std::string events) {
  if (events.empty()) return;
  with_connection([events = std::move(events)](Connection& to) { to.send_events(events, false); });
}

void ConnectionExchange::end_events(std::string last_events) {
  with_connection(
      [events = std::move(last_events)](Connection& to) { to.send_events(events, true); });
}

void ConnectionExchange::on_silence(std::function<void()> callback) {
  const std::scoped_lock lock(mutex_);
  if (!detached_) on_silence_ = std::move(callback);
}

void ConnectionExchange::report_silence() {
  std::unique_lock lock(mutex_);
  const std::function<void()> callback = on_silence_;
  lock.unlock();
  if (callback) callback();
}

void ConnectionExchange::on_abandoned(std::function<void()> callback) {
  std::unique_lock lock(mutex_);
  if (!detached_) {
    on_abandoned_ = std::move(callback);
  } else if (abandoned_) {
    lock.unlock();
    callback();
  }
}

bool ConnectionExchange::abandoned() const {
  const std::scoped_lock lock(mutex_);
  return abandoned_;
}

void ConnectionExchange::post(Lane lane, std::function<void()> task) {
  dispatcher_->post(lane, [self = shared_from_this(), task = std::move(task)] {
    try {
      task();
    } catch (const std::exception& error) {
      log_error("a request failed: {}", error.what());
      self->with_connection([](Connection& to) {
        to.fail_reply(500, "the server failed on this request; its log has the cause");
      });
    }
  });
}

void ConnectionExchange::detach(bool abandoned) {
  connection_ = nullptr;
  std::function<void()> callback;
  std::function<void()> released;  // outside the lock
  {
    const std::scoped_lock lock(mutex_);
    detached_ = true;
    abandoned_ = abandoned;
    callback.swap(on_abandoned_);
    released.swap(on_silence_);
  }
  if (abandoned && callback) callback();
}

}  // namespace tandem
