// A causal model as an embedder: a text's vector is its last token's final hidden state.

#include "base/error.h"
#include "model/encoder/encoder_body.h"
#include "model/ends.h"
#include "model/layers/norm.h"
#include "model/part_files.h"
#include "model/read_spec.h"
#include "model/stage.h"

namespace tandem {
namespace {

// It has a Transformer's embedding, layers and final norm, but no head.
class DecoderBody final : public EncoderBody {
 public:
  DecoderBody(Backend& backend, const Checkpoint& checkpoint, const ModelSpec& spec,
              const ModelOptions& options)
      : backend_(backend),
        files_(checkpoint, spec, {.ends = true}),
        root_(files_.loader(backend, options.formats.weights)),
        embedding_(find_embedding(root_, spec)),
        embedding_scale_(spec.embedding_scale),
        final_norm_(load_final_norm(root_, spec)),
        layers_(backend, checkpoint, spec, options, LayerRange::all(spec)),
        hidden_(backend.tensor(options.max_rows, spec.hidden_size)) {
    chunk_.rows.reserve(options.max_rows);
    chunk_.sequences.reserve(options.max_rows);
    tokens_.reserve(options.max_rows);
  }

  // No row needs a later one, so a long text runs in chunks.
  void pool(const Step& step, std::span<const EncoderInput* const> /*texts*/,
            const Tensor& out) override {
    chunk_.sequences.assign(step.sequences.begin(), step.sequences.end());
    int ended = 0;
    for (auto first = step.rows.begin(); first != step.rows.end(); first += chunk_.rows.size()) {
      chunk_.rows.assign(first,
                         first + std::min<std::ptrdiff_t>(hidden_.rows, step.rows.end() - first));
      tokens_.clear();
      for (const Step::Row& row : chunk_.rows) tokens_.push_back(row.token);
      backend_.embed(tokens_, embedding_, embedding_scale_, hidden_);
      layers_.start(chunk_, hidden_, {});
      const Tensor last_rows = layers_.finish(chunk_)->hidden;
      backend_.normalize(last_rows, final_norm_, out.slice_rows(ended, last_rows.rows));
      ended += last_rows.rows;
    }
  }

  StoredLinear find_linear(const DenseSpec& dense, int inputs) override {
    return root_.linear(dense.name, dense.outputs, inputs, dense.bias);
  }
  void require_all_used() const override { files_.require_all_used(); }
  const KvStore& kv_store() const override { return layers_.context().kv_store(); }

 private:
  Backend& backend_;
  PartFiles files_;
  WeightLoader root_;
  StoredTensor embedding_;
  float embedding_scale_;
  RmsNorm final_norm_;
  Stage layers_;
  Tensor hidden_;
  Step chunk_;
  std::vector<TokenId> tokens_;
};

}  // namespace

EncoderSpec read_decoder_as_encoder(const Checkpoint& checkpoint) {
  Config config = checkpoint.config();
  const std::string family = config.text("model_type").value_or("");
  if (family != "llama" && family != "mistral" && family != "qwen2" && family != "qwen3") {
    config.refuse("model_type",
                  "an embedder must be bert, roberta, xlm-roberta, llama, mistral, qwen2 or qwen3");
  }
  // Such code is how embedders make a decoder attend in both directions.
  if (config.is_active("auto_map")) config.refuse("auto_map", "a model's own code is never run");
  if (config.is_active("use_bidirectional_attention"))
    config.refuse("use_bidirectional_attention", "attention must be causal");
  ModelSpec model = read_model_spec(checkpoint, {.generates = false});
  model.idle_tensors.emplace_back("lm_head.");
  return {
      .family = family,
      .vocab_size = model.vocab_size,
      .hidden_size = model.hidden_size,
      .max_positions = model.usual_context,
      .causal = true,
      .table_values = std::int64_t{model.vocab_size} * model.hidden_size,
      .load =
          [checkpoint, model](Backend& backend, const EncoderSpec&, const ModelOptions& options) {
            return std::make_unique<DecoderBody>(backend, checkpoint, model, options);
          },
      .warnings = model.warnings};
}

}  // namespace tandem
