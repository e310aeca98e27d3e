#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "engine/request_state.h"

namespace tandem {

// Constrains requests on threads of its own, since compiling a grammar would stall every stream.
class GrammarQueue {
 public:
  using Ready = std::function<void(const std::shared_ptr<RequestState>&)>;

  // Requests whose grammar fails end with an error, and so do those that wait when it is destroyed.
  GrammarQueue(Grammars& grammars, MaskWorkers& workers, Ready ready)
      : grammars_(grammars), workers_(workers), ready_(std::move(ready)) {}
  ~GrammarQueue();

  // Any thread may call it.
  void add(std::shared_ptr<RequestState> request);

 private:
  bool is_slow(const RequestState& request) const;
  std::deque<std::shared_ptr<RequestState>>::iterator next_request();
  void work(const std::stop_token& stop);
  void prepare(const std::shared_ptr<RequestState>& request);

  Grammars& grammars_;
  MaskWorkers& workers_;
  Ready ready_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<RequestState>> waiting_;
  std::vector<std::shared_ptr<RequestState>> taken_;
  int slow_taken_ = 0;
  std::vector<std::jthread> threads_;  // started by the first request
};

}  // namespace tandem
