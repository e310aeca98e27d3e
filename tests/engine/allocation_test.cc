#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "engine/step_runner.h"
#include "model/transformer.h"
#include "support/draws.h"
#include "support/tiny_models.h"

// AddressSanitizer has an operator new of its own.
#ifndef __SANITIZE_ADDRESS__

namespace {

std::atomic<int>& allocations() {
  static std::atomic<int> count = 0;
  return count;
}

}  // namespace

void* operator new(std::size_t size) {
  ++allocations();
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace tandem {
namespace {

void expect_only_events(const std::string& family) {
  SCOPED_TRACE(family);
  const SchedulerOptions options{.cache = {.pages = 64, .prefix_cache = false, .states = {3, 0}},
                                 .max_prefill_rows = 100};
  Cpu cpu(supported_isas().back(), 2);
  const ModelSpec spec =
      read_model_spec(tiny_model(family), {.adapters = {{"all", tiny_adapters(family) / "all"}}});
  Transformer model(cpu, tiny_model(family), spec,
                    {Precision::kInt8, options.max_rows(), options.cache.pages, 3});
  StepRunner runner(cpu, model, options, {});
  int events = 0;
  Draws draw(1);
  for (const int length : {300, 20, 1}) {
    runner.add(std::make_shared<Job>(
        Request{
            .prompt = draw.integers(length, model.vocab_size()),
            .max_tokens = 40,
            .sampling = {.repetition_penalty = 1.1F, .top_k = 50, .top_p = 0.9F, .typical_p = 0.9F},
            .adapter = length > 1 ? 1 : 0},
        [&](const Event&) { ++events; }, EngineLimits{1024, model.vocab_size(), 1024, {1024}}));
  }
  const int before = allocations();
  while (!runner.idle()) runner.step();
  EXPECT_EQ(allocations() - before, events);
  EXPECT_EQ(events, 120);
}

TEST(Allocation, AStepAllocatesOnlyTheEventsThatItHandsOver) {
  for (const char* family : {"llama", "deepseek_v3", "qwen3_5_moe"}) expect_only_events(family);
}

}  // namespace
}  // namespace tandem

#endif
