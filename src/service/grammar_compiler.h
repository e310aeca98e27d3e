#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "grammar/compile.h"

namespace tandem {

// Compiles what clients ask of an output, and keeps the results that were used last. Any thread may
// call it.
class GrammarCompiler {
 public:
  using Result = std::shared_ptr<const CompiledGrammar>;

  // Null if it is unknown and would take more than a few milliseconds. Throws a FieldError.
  Result compile_quickly(const GrammarSource& source);
  // On a thread of its own, where short jobs wait for no long ones. It stops once `is_abandoned`,
  // and then does not call `done`.
  void compile_later(GrammarSource source, std::function<bool()> is_abandoned,
                     std::function<void(std::shared_future<Result>)> done);

 private:
  struct Entry {
    std::string key;
    Result grammar;
  };
  struct Job {
    GrammarSource source;
    std::function<bool()> is_abandoned;
    std::function<void(std::shared_future<Result>)> done;
  };

  Result compile(const GrammarSource& source, const std::function<bool()>& should_stop);
  // A job that takes over `most_looks` goes on to the long ones.
  void work(const std::stop_token& stop, std::deque<Job>& jobs, int most_looks);

  std::mutex mutex_;
  std::list<Entry> entries_;  // the one that was used last first
  std::condition_variable_any queued_;
  std::deque<Job> new_jobs_;
  std::deque<Job> long_jobs_;
  std::vector<std::jthread> threads_;  // last, so that they stop first
};

}  // namespace tandem
