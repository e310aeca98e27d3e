#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "support/draws.h"
#include "support/loaded_engine.h"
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

// Returns how many allocations and events the steps made.
std::pair<int, int> run_requests(StepRunner& runner, const EngineLimits& limits) {
  int events = 0;
  Draws draw(1);
  for (const int length : {300, 20, 1}) {
    runner.add(std::make_shared<RequestState>(
        Request{
            .prompt = draw.integers(length, limits.vocab_size),
            .max_tokens = 40,
            .sampling = {.repetition_penalty = 1.1F, .top_k = 50, .top_p = 0.9F, .typical_p = 0.9F},
            .adapter = length > 1 ? 1 : 0},
        [&](const Event&) { ++events; }, limits));
  }
  const int before = allocations();
  while (!runner.idle()) runner.step();
  return {allocations() - before, events};
}

void expect_only_events(const std::string& family) {
  SCOPED_TRACE(family);
  const EngineOptions asked{.max_batch_prefill_tokens = 100,
                            .prefix_cache = false,
                            .adapters = {{"all", tiny_adapters(family) / "all"}},
                            .draft = {.fixed_tokens = 6}};
  LoadedEngine engine(tiny_model(family), asked);
  const auto [allocated, events] = run_requests(engine.assembly.runner(), engine.plan.limits);
  EXPECT_EQ(allocated, events);
  EXPECT_GT(events, 30);
}

TEST(Allocation, AStepAllocatesOnlyTheEventsThatItHandsOver) {
  for (const char* family : {"llama", "deepseek_v3", "qwen3_5_moe"}) expect_only_events(family);
}

}  // namespace
}  // namespace tandem

#endif
