#pragma once

#include <algorithm>
#include <cmath>

#include "model/stage.h"

namespace tandem {

// A stage with NaN in every slot of the cache that no row has kept, and in every recurrent state
// that is about to be set. The last of its pages is its own.
class SpoiledStage final : public Trunk {
 public:
  SpoiledStage(Cpu& cpu, const std::filesystem::path& folder, const ModelSpec& spec,
               const ModelOptions& options, LayerRange range, const ContextGroup& group = {})
      : stage_(cpu, folder, spec, options, range, group),
        attention_layers_(range.size() - count_recurrent_layers(spec, range)),
        spoiled_page_(options.pages - 1) {
    spoil_page(spoiled_page_);
  }

  void start(const Step& step, const Tensor& hidden, const Tensor& taps) override {
    for (const Step::Row& row : step.rows) {
      const int slot = row.position % kPageTokens;
      if (slot != 0 && &row != step.rows.data() && (&row - 1)->sequence == row.sequence) continue;
      const PageId page = step.sequences[row.sequence].pages[row.position / kPageTokens];
      for (int layer = 0; layer < attention_layers_; ++layer) {
        stage_.cache().layer(layer).copy(spoiled_page_, page, slot, kPageTokens);
      }
    }
    for (const Step::Sequence& sequence : step.sequences) {
      if (sequence.resumed != sequence.state)
        std::ranges::fill(stage_.states().state(sequence.state), NAN);
    }
    for (const Step::Fork& fork : step.forks) spoil_page(fork.to);
    stage_.start(step, hidden, taps);
  }

  std::optional<Output> finish(const Step& step) override { return stage_.finish(step); }

 private:
  void spoil_page(PageId id) { std::ranges::fill(stage_.cache().page(id), std::byte{0xff}); }

  Stage stage_;
  int attention_layers_;
  PageId spoiled_page_;
};

}  // namespace tandem
