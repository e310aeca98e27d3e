#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/encoder_engine.h"

namespace tandem {

class Encoder;
class ThreadPool;

// Runs an Encoder on a thread of its own. Each step takes texts from the open requests in turn, so
// that a query does not wait for a batch of documents.
class LocalEncoderEngine final : public EncoderEngine {
 public:
  LocalEncoderEngine(Encoder& encoder, const ThreadPool& threads);

  void submit(EncoderRequest request) override;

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
