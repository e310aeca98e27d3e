#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "service/metrics.h"
#include "service/request_summary.h"
#include "service/served_model.h"

namespace tandem {

// What all of a server's requests share.
struct Traffic {
  explicit Traffic(const ApiLimits& limits) : most_open_choices(limits.max_concurrent_requests) {}

  Metrics metrics;
  int most_open_choices;
  std::atomic<int> open_choices = 0;
  std::atomic<bool> draining = false;
};

// Follows one request from its arrival: it holds the request's place among the open ones, feeds the
// metrics, and tells how it ended. Any thread may call it.
class RequestRecord {
 public:
  using Observer = std::function<void(const RequestSummary&)>;

  // Only requests that generate count in the metrics. `on_end` is released once it has been called.
  RequestRecord(std::shared_ptr<Traffic> traffic, bool generates, Observer on_end = nullptr);
  RequestRecord(const RequestRecord&) = delete;
  RequestRecord& operator=(const RequestRecord&) = delete;
  // A request that has not ended was dropped.
  ~RequestRecord() { end(Outcome::kDropped); }

  // Admission, which is quick enough to come before a body is parsed. Throws a RequestError if the
  // server is draining or over its limit, or if the engine, where that is known yet, is down.
  void admit(const Engine* engine) const;
  // The last of those checks alone, for a request that has been let in.
  static void require_working(const Engine& engine);
  // The request is valid, and these go to the engine if there is room for them all.
  void begin(std::span<const Request> requests, int choices_per_prompt);
  void set_reply_id(std::string id);
  void add_event(std::size_t choice, const Event& event);
  // Only the first ending counts. Call it before the reply ends, so that whatever the client does
  // next finds this request over. `usage` replaces what the events added up to.
  RequestSummary end(Outcome outcome, const TokenUsage* usage = nullptr);
  void end_in_failure(Outcome outcome, std::string_view message);

 private:
  struct Choice {
    bool counts_prompt = false;
    double last_event = 0;  // none yet
  };

  void hold_places(int count);
  // A request alone always has room.
  void require_room() const;

  std::shared_ptr<Traffic> traffic_;
  bool generates_;
  Observer on_end_;
  double arrival_;

  std::mutex mutex_;
  RequestSummary summary_;
  std::vector<Choice> choices_;
  int places_ = 0;
  bool ended_ = false;
};

}  // namespace tandem
