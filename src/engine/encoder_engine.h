#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "model/encoder/encoder_input.h"

namespace tandem {

class Encoder;
class ThreadPool;

struct EncoderResult {
  std::vector<float> values;  // each input's in turn
  std::string failure;        // if there are none
};

struct EncoderRequest {
  std::vector<EncoderInput> inputs;  // at least one
  // The engine's thread calls these two, so they must be quick. Neither may throw.
  std::function<bool()> abandoned;
  std::function<void(EncoderResult)> on_end;  // once, unless the request is abandoned
};

// Runs an Encoder on a thread of its own. Each step takes texts from the open requests in turn, so
// that a query does not wait for a batch of documents. Any thread may call it.
class EncoderEngine {
 public:
  EncoderEngine(Encoder& encoder, const ThreadPool& threads);

  void submit(EncoderRequest request);

 private:
  struct Job {
    EncoderRequest request;
    EncoderResult result;
    std::size_t taken = 0;  // of its inputs
  };
  using Jobs = std::list<Job>;

  void run(const std::stop_token& stop);
  bool take_arrivals(const std::stop_token& stop);
  void fill_step();
  void run_step();
  void end_jobs();

  Encoder& encoder_;
  const ThreadPool& threads_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  Jobs arrivals_;

  // Only the engine's thread uses these.
  Jobs waiting_;  // whose turn is next comes first
  Jobs taken_;    // all their inputs are in a step
  std::vector<const EncoderInput*> texts_;
  std::vector<Job*> owners_;

  std::jthread thread_;
};

}  // namespace tandem
