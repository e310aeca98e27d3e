#pragma once

#include <memory>

#include "assembly/open_cpu.h"
#include "engine/local_encoder_engine.h"
#include "model/encoder/encoder.h"

namespace tandem {

// An embedder or a reranker under the user's options. Its sizes come from loading it into a back
// end that only counts, which also finds a missing or unused tensor.
struct EncoderBlueprint {
  EncoderBlueprint(const Checkpoint& source, EngineOptions chosen);

  Checkpoint checkpoint;
  EngineOptions options;
  EncoderSpec spec;
  int step_rows = 0;
  std::int64_t parameters = 0;
  std::int64_t weight_bytes = 0;
  std::int64_t memory_bytes = 0;  // with the cache and the working memory
};

// An encoder and its engine, on the CPU.
class EncoderRuntime {
 public:
  // Without `threads`, it starts its own.
  EncoderRuntime(const EncoderBlueprint& blueprint, std::shared_ptr<ThreadPool> threads);

  const Cpu& cpu() const { return *cpu_; }
  EncoderEngine& engine() { return engine_; }

 private:
  std::unique_ptr<Cpu> cpu_;
  std::unique_ptr<Backend> backend_;
  Encoder encoder_;
  LocalEncoderEngine engine_;
};

}  // namespace tandem
