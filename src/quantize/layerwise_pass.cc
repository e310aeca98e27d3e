#include "quantize/layerwise_pass.h"

#include <algorithm>
#include <numeric>

#include "model/model.h"
#include "model/stage.h"

namespace tandem {

LayerwisePass::LayerwisePass(Cpu& cpu, const Checkpoint& checkpoint, const ModelSpec& spec,
                             Formats formats, const Samples& samples)
    : cpu_(cpu),
      checkpoint_(checkpoint),
      spec_(spec),
      formats_(formats),
      samples_(samples),
      backend_(cpu.open()),
      files_(checkpoint, spec, {.ends = true}),
      space_(*backend_, Model::kLogitRows),
      ends_(files_.loader(*backend_, formats.weights), space_, spec) {
  std::vector<TokenId> tokens;
  for (const auto& sample : samples) tokens.insert(tokens.end(), sample.begin(), sample.end());
  hidden_ = backend_->tensor(static_cast<int>(tokens.size()), spec.row_size());
  ends_.embed(tokens, hidden_);
}

void LayerwisePass::run_layers(LayerRange range) {
  int longest = 0;
  for (const auto& sample : samples_) longest = std::max(longest, static_cast<int>(sample.size()));
  std::vector<PageId> pages(divide_up(longest, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  const std::unique_ptr<Backend> backend = cpu_.open();
  Stage stage(*backend, checkpoint_, spec_,
              {formats_, longest, {{static_cast<int>(pages.size())}}, 1}, range);
  for (int first = 0; const auto& sample : samples_) {
    Step step{.sequences = {{.pages = {pages}, .state = 0}}};
    for (int position = 0; const TokenId token : sample)
      step.rows.push_back({token, position++, 0, true});
    const int rows = static_cast<int>(sample.size());
    stage.start(step, hidden_.slice_rows(first, rows), {});
    first += rows;
  }
}

Activations LayerwisePass::head_inputs(int first, int count) {
  const Activations x =
      space_.activations("calibration", spec_.hidden_size, WeightFormat::kInt8).first_rows(count);
  backend_->normalize(hidden_.slice_rows(first, count).slice_columns(0, x.columns),
                      ends_.final_norm(), x);
  return x;
}

HostTensor LayerwisePass::logits(int first, int count) {
  return backend_->read(ends_.logits(hidden_.slice_rows(first, count)));
}

}  // namespace tandem
