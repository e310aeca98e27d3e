#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "http/exchange.h"

namespace tandem {

// Hands tasks to the server's threads. It outlives them, and then drops what it is given.
class Dispatcher {
 public:
  virtual ~Dispatcher() = default;
  virtual void post(Lane lane, std::function<void()> task) = 0;
};

// The writing side of one client's socket. Only the network thread touches it.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual void respond(const HttpResponse& response) = 0;
  virtual void begin_events(const StreamHead& head) = 0;
  virtual void send_events(std::string_view events, bool last) = 0;
  // Answers with an error, or breaks off a stream, if a reply is being made.
  virtual void fail_reply(int status, std::string_view message) = 0;
  // Whether a reply is being made or sent.
  virtual bool busy() const = 0;
  // `reason` is logged if that cuts a request short.
  virtual void close(std::string_view reason) = 0;
};

// Carries calls from any thread to a connection, for as long as it serves this request.
class ConnectionExchange final : public Exchange,
                                 public std::enable_shared_from_this<ConnectionExchange> {
 public:
  ConnectionExchange(Connection& connection, std::shared_ptr<Dispatcher> dispatcher)
      : connection_(&connection), dispatcher_(std::move(dispatcher)) {}

  void respond(HttpResponse response) override;
  void begin_events(StreamHead head) override;
  void send_events(std::string events) override;
  void end_events(std::string last_events) override;
  void on_silence(std::function<void()> callback) override;
  void on_abandoned(std::function<void()> callback) override;
  bool abandoned() const override;
  void post(Lane lane, std::function<void()> task) override;

  // The connection calls this when the reply has ended, or never will.
  void detach(bool abandoned);
  void report_silence();

 private:
  template <typename Action>
  void with_connection(Action action);

  Connection* connection_;  // null once detached; only the network thread uses it
  std::shared_ptr<Dispatcher> dispatcher_;

  mutable std::mutex mutex_;
  bool detached_ = false;
  bool abandoned_ = false;
  std::function<void()> on_abandoned_;
  std::function<void()> on_silence_;
};

}  // namespace tandem
