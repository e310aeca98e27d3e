// GPT-2: learned positions, LayerNorm, and linears that are stored transposed.

#include <cmath>

#include "model/families/decoder.h"
#include "model/layers/plain_mlp.h"

namespace tandem {
namespace {

struct Gpt2Spec {
  float epsilon = 0;
  SelfAttention::Spec attention;
  PlainMlp::Spec mlp;
  int positions = 0;  // in the first layer, which adds them
};

LayerNorm load_layer_norm(const LayerKit& kit, const std::string& name, float epsilon) {
  return {kit.weights.vector(name + ".weight", kit.hidden_size),
          kit.weights.vector(name + ".bias", kit.hidden_size), epsilon};
}

class Gpt2Layer final : public Layer {
 public:
  Gpt2Layer(const LayerKit& kit, const Gpt2Spec& spec)
      : attention_norm_(load_layer_norm(kit, "ln_1", spec.epsilon)),
        attention_(kit, spec.attention),
        mlp_norm_(load_layer_norm(kit, "ln_2", spec.epsilon)),
        mlp_(kit, spec.mlp),
        positions_(spec.positions > 0 ? kit.space.max_rows() : 0),
        normalized_(kit.space.tensor("normalized", kit.hidden_size)),
        input_(kit.activations("input", kit.hidden_size)) {
    if (spec.positions > 0)
      by_position_ = kit.model().table("wpe.weight", spec.positions, kit.hidden_size);
    if (kit.is_last) final_norm_ = load_layer_norm(kit.model(), "ln_f", spec.epsilon);
  }

  // As another model's drafter, it may be taken beyond its last position.
  void begin(StepContext& step, const Tensor& x) const override {
    for (int row = 0; row < step.rows(); ++row)
      positions_[row] = std::min(step.position(row), by_position_->rows - 1);
    step.backend().embed(std::span(positions_).first(step.rows()), *by_position_, 1, normalized_);
    step.backend().add(step.rows_of(x), normalized_);
  }

  void forward(StepContext& step, const Tensor& x) const override {
    step.add(x, attention_(normalize(x, attention_norm_, step), step));
    step.add(x, mlp_(normalize(x, mlp_norm_, step), step));
    if (final_norm_) step.backend().layer_norm(step.rows_of(x), *final_norm_, x, {}, Basis::kPlain);
  }

 private:
  Activations normalize(const Tensor& x, const LayerNorm& norm, StepContext& step) const {
    step.backend().layer_norm(step.rows_of(x), norm, normalized_, input_, Basis::kPlain);
    return step.rows_of(input_);
  }

  std::optional<StoredTensor> by_position_;
  LayerNorm attention_norm_;
  SelfAttention attention_;
  LayerNorm mlp_norm_;
  PlainMlp mlp_;
  std::optional<LayerNorm> final_norm_;

  mutable std::vector<TokenId> positions_;
  Tensor normalized_;
  Activations input_;
};

Nonlinearity read_gelu(Config& config) {
  const std::string name = config.text("activation_function").value_or("gelu_new");
  if (name == "gelu") return Nonlinearity::kGelu;
  if (name != "gelu_new" && name != "gelu_pytorch_tanh" && name != "gelu_fast")
    config.refuse("activation_function", "it must be gelu or gelu_new");
  return Nonlinearity::kGeluTanh;
}

}  // namespace

ModelSpec read_gpt2(Config& config, const SpecOptions& /*options*/) {
  // These are about training, or heads for other tasks.
  config.skip({"_num_labels", "attn_pdrop", "embd_pdrop", "id2label", "label2id", "n_ctx",
               "reorder_and_upcast_attn", "resid_pdrop", "summary_activation",
               "summary_first_dropout", "summary_proj_to_labels", "summary_type",
               "summary_use_proj", "task_specific_params"});
  if (config.is_active("add_cross_attention"))
    config.refuse("add_cross_attention", "it is not supported");
  ModelSpec model{.vocab_size = read_width(config, "vocab_size", 50257),
                  .hidden_size = read_width(config, "n_embd", 768),
                  .tied_embeddings = config.flag("tie_word_embeddings").value_or(true),
                  .has_rope = false,
                  .names = {.embedding = "wte", .layers = "h", .final_norm = ""}};
  model.usual_context = model.longest_context = model.max_positions =
      read_width(config, "n_positions", 1024);
  const int layers = read_layer_count(config, "n_layer");
  model.layer_tensors = {{".wpe.", 0}, {".ln_f.", LayerTensors::kLast}};
  model.idle_tensors = {".attn.bias", ".attn.masked_bias"};  // masks

  const int heads = read_head_count(config, "n_head", 12);
  const int head_size = model.hidden_size / heads;
  if (head_size * heads != model.hidden_size || head_size > kLargestHead)
    config.refuse("n_head", "it must divide n_embd into heads of at most 1024");
  Gpt2Spec spec{static_cast<float>(config.positive_number("layer_norm_epsilon").value_or(1e-5)),
                {.heads = {heads, heads, head_size},
                 .qkv_bias = true,
                 .output_bias = true,
                 .name = "attn",
                 .linears = {"c_attn", "", "", "c_proj"},
                 .transposed = true},
                {.size = read_width(config, "n_inner", 4 * model.hidden_size),
                 .function = read_gelu(config),
                 .bias = true,
                 .up = "mlp.c_fc",
                 .down = "mlp.c_proj",
                 .transposed = true}};
  const bool by_size = config.flag("scale_attn_weights").value_or(true);
  const bool by_depth = config.flag("scale_attn_by_inverse_layer_idx").value_or(false);
  for (int layer = 0; layer < layers; ++layer) {
    spec.attention.scale =
        static_cast<float>(1 / std::sqrt(by_size ? head_size : 1) / (by_depth ? layer + 1 : 1));
    spec.positions = layer == 0 ? model.max_positions : 0;
    model.layers.emplace_back(
        [spec](const LayerKit& kit) { return std::make_unique<Gpt2Layer>(kit, spec); });
  }
  return model;
}

}  // namespace tandem
