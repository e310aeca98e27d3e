#include <gtest/gtest.h>

#include "model/run_model.h"
#include "model/stage.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

// Each loop of the thread pool ends in a barrier, unless it has only one task.
int loops_in(const std::string& family, LayerRange layers) {
  const ModelSpec spec = spec_in(tiny_model(family));
  Cpu cpu(supported_isas().back(), 2);
  const std::unique_ptr<Backend> backend = cpu.open();
  Stage stage(*backend, Checkpoint(tiny_model(family)), spec, {{}, 1, {{1}}, 1}, layers);
  const std::vector<PageId> pages(1);
  const Step step{.rows = {{0, 0, 0, true}}, .sequences = {{0, {pages}, 0, 0}}};
  std::vector<int> tasks;
  cpu.pool().trace(&tasks);
  stage.start(step, backend->tensor(1, spec.hidden_size), {});
  // Before its layers, a step gathers the angles of their RoPE.
  const bool rotates = !ModelProfile(spec, {}).caches(layers).empty();
  return static_cast<int>(tasks.size()) - (rotates ? 1 : 0);
}

TEST(Loops, AreCountedInEachKindOfLayer) {
  // Norm; queries, keys and values; attention; output; norm; gate and up; down.
  EXPECT_EQ(loops_in("llama", {0, 1}), 7);
  EXPECT_EQ(loops_in("mixtral", {0, 1}), 12);
  EXPECT_EQ(loops_in("deepseek_v3", {0, 1}), 14);
  EXPECT_EQ(loops_in("qwen3_5", {0, 1}), 11);
}

}  // namespace
}  // namespace tandem
