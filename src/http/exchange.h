#pragma once

#include <functional>
#include <string>

#include "http/message.h"

namespace tandem {

// Where a piece of work runs.
enum class Lane {
  kNetwork,  // the one thread that serves every socket: only for work of microseconds
  kWorker,   // a small pool
};

struct StreamHead {
  HttpHeaders headers;
  std::string content_type = "text/event-stream; charset=utf-8";
  std::string filler = ":\n\n";  // keeps the stream alive while it is silent: a comment
};

// The reply to one request: either one response, or a stream of events. Any thread may call it, no
// call waits for the client, and calls take effect in order. Once the reply has ended or the client
// has left, they do nothing; that holds even after the server is destroyed.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void respond(HttpResponse response) = 0;

  // Answers 200 with a stream, usually of server-sent events, which append_event() makes.
  virtual void begin_events(StreamHead head) = 0;
  virtual void send_events(std::string events) = 0;
  virtual void end_events(std::string last_events) = 0;
  // Calls `callback` whenever the stream is due for its filler. It must be quick.
  virtual void on_silence(std::function<void()> callback) = 0;

  // Calls `callback` once if the client leaves, or the server stops, before the reply has ended; at
  // once if that has happened. It must be quick.
  virtual void on_abandoned(std::function<void()> callback) = 0;
  virtual bool abandoned() const = 0;

  // Runs `task` soon, unless the server has stopped. If it throws, the client gets an error.
  virtual void post(Lane lane, std::function<void()> task) = 0;
};

}  // namespace tandem
