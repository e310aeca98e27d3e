// Inkling-2 with a loop. Layers come in blocks, and each branch reads a mix of the earlier blocks'
// outputs and the running sum of its own. The middle blocks run several times, and each pass after
// the first also reads a message from the one before.

#include <fmt/core.h>

#include <cmath>

#include "model/families/decoder.h"
#include "model/layers/relative_attention.h"
#include "ops/portable_math.h"

namespace tandem {
namespace {

constexpr RmsNorm kStateNorm{.epsilon = 1e-6F};

struct InklingSpec {
  NormSpec norm;
  RelativeAttention::Spec attention;
  Experts::Spec experts;
  int index = 0;
  int layers = 0;
  int block_size = 0;
  LayerRange loop;
  int passes = 1;
  int message_rank = 0;

  int blocks_before(int layer) const { return divide_up(layer, block_size); }
};

// Attention over a row's own normalized states, with a learned query.
class StateMix {
 public:
  StateMix(const LayerKit& kit, const StoredTensor& queries, int index, int states)
      : query_(kit.weights.load({queries.slice_rows(index, 1)})),
        weights_(kit.space.tensor("state weights", states)) {}

  void operator()(const Tensor& states, const Tensor& out, StepContext& step) const {
    Backend& backend = step.backend();
    const int size = query_.size;
    const Tensor used = step.rows_of(states).slice_columns(0, weights_.columns * size);
    backend.dot_heads(used, query_.in_every_row(), 1 / std::sqrt(static_cast<float>(size)),
                      weights_);
    backend.softmax(step.rows_of(weights_));
    for (int i = 0; i < weights_.columns; ++i)
      backend.multiply(used.slice_columns(i * size, size), weights_.slice_columns(i, 1),
                       {out, i > 0});
  }

 private:
  Vector query_;
  Tensor weights_;
};

// (1 - forget) x + gain message, with both gates from the two.
class MessageGate {
 public:
  MessageGate(const LayerKit& kit, const InklingSpec& spec, const std::string& adapted,
              const std::string& stored, const StateMix& mix)
      : mix_(mix),
        norm_{kit.hidden_size, {.epsilon = spec.norm.epsilon}},
        down_(kit, 2 * kit.hidden_size,
              {linear(adapted + "down_proj", stored + "down_weight", spec.message_rank)}),
        up_(kit, spec.message_rank,
            {linear(adapted + "forget_gate_proj", stored + "forget_weight", kit.hidden_size),
             linear(adapted + "message_gate_proj", stored + "gain_weight", kit.hidden_size)}),
        message_(kit.space.tensor("message", kit.hidden_size)),
        pair_(kit.space.tensor("message gates", 2 * kit.hidden_size)),
        input_(kit.activations("pair", 2 * kit.hidden_size)),
        reduced_(kit.space.tensor("reduced message", spec.message_rank)),
        reduced_input_(kit.activations("reduced message", spec.message_rank)) {}

  // In place.
  void operator()(const Tensor& x, const Tensor& last_pass, StepContext& step) const {
    Backend& backend = step.backend();
    const Tensor pair = step.rows_of(pair_);
    const Tensor first = pair.slice_columns(0, x.columns);
    const Tensor second = pair.slice_columns(x.columns, x.columns);
    mix_(last_pass, message_, step);
    step.copy(first, x);
    step.copy(second, message_);
    backend.normalize_heads(pair, norm_);
    down_.into(reduced_, Input{pair}.into(input_, step), step);
    up_.into(pair, Input{reduced_}.into(reduced_input_, step), step);
    backend.activate(pair, {Nonlinearity::kTanh});
    backend.multiply(first, x, {x, true, -1});
    backend.multiply(second, message_, {x, true});
  }

 private:
  static LinearSpec linear(const std::string& adapted, const std::string& stored, int outputs) {
    return {.name = adapted, .outputs = outputs, .role = LinearRole::kSensitive, .tensor = stored};
  }

  StateMix mix_;
  HeadNorm norm_;
  Projection down_;
  Projection up_;
  Tensor message_;
  Tensor pair_;
  Activations input_;
  Tensor reduced_;
  Activations reduced_input_;
};

// A row is the running sum, and then the states: each block's output so far, and that sum, all
// normalized. So where a block starts, the sum has already become its last output.
class InklingLayer final : public Layer {
 public:
  InklingLayer(const LayerKit& kit, const InklingSpec& spec)
      : spec_(spec),
        size_(kit.hidden_size),
        attention_(kit, spec.attention),
        attention_filter_(
            residual_convolution(kit, "attn_sconv.weight", size_, spec.attention.kernel_size)),
        mlp_mix_(
            kit,
            kit.model().weights.tensor(fmt::format("attn_res.mlp_queries.{}", spec.index), {size_}),
            0, spec.blocks_before(spec.index + 1) + 1),
        mlp_norm_(kit, "mlp_norm", spec.norm),
        experts_(mlp_norm_.feeding(kit), spec.experts),
        mlp_filter_(
            residual_convolution(kit, "mlp_sconv.weight", size_, spec.attention.kernel_size)),
        inputs_(kit.space.tensor("mixed states", kInputs * size_)),
        output_(kit.space.tensor("branch output", size_)) {
    const LayerKit model = kit.model();
    load_attention_inputs(kit);
    if (spec.index == 0) embedding_norm_ = Norm(model, "embed_norm", spec.norm);
    if (spec.loop.contains(spec.index)) load_messages(kit);
    if (kit.is_last) {
      final_mix_.emplace(kit, model.weights.tensor("attn_res.output_query", {size_}), 0,
                         spec.blocks_before(spec.index + 1) + 1);
    }
  }

  void begin(StepContext& step, const Tensor& row) const override {
    const Tensor sum = row.slice_columns(0, size_);
    embedding_norm_(sum).into(sum, step);
  }

  void forward(StepContext& step, const Tensor& row) const override {
    const Tensor sum = row.slice_columns(0, size_);
    const int index = spec_.index;
    const bool has_messages = step.pass() > 0;
    if (index == spec_.loop.first && !messages_.empty()) begin_pass(row, step);

    const Tensor states = states_with_sum(row, index, step);
    std::array<Input, kInputs> inputs;
    for (int i = 0; i < kInputs; ++i) {
      if (i < std::ssize(attention_mixes_)) {
        attention_mixes_[i](states, input(i), step);
      } else {
        step.copy(input(i), index == 0 ? sum : input(0));
      }
      inputs[i] = input_norms_[i % input_norms_.size()](input(i));
    }
    for (int i = 0; has_messages && i < kInputs; ++i) messages_[i](input(i), last_pass_, step);
    step.store(output_, attention_(inputs, step));
    const Tensor attended = attention_filter_(output_, step);
    index % spec_.block_size == 0 ? step.copy(sum, attended)
                                  : step.backend().add(step.rows_of(sum), attended);

    mlp_mix_(states_with_sum(row, index + 1, step), input(0), step);
    if (has_messages) messages_.back()(input(0), last_pass_, step);
    step.store(output_, experts_(mlp_norm_(input(0)), step));
    const Tensor fed = mlp_filter_(output_, step);
    step.backend().add(step.rows_of(sum), fed);
    const bool runs_again = spec_.loop.contains(index) && step.pass() + 1 < spec_.passes;
    if (final_mix_ && !runs_again) (*final_mix_)(states_with_sum(row, index + 1, step), sum, step);
  }

 private:
  static constexpr int kInputs = 3;  // for queries, keys and values

  // A layer without a window has a query and a norm for each input.
  void load_attention_inputs(const LayerKit& kit) {
    const bool apart = !spec_.attention.window;
    for (const std::string letter : {"q", "k", "v"}) {
      if (apart || letter == "q")
        input_norms_.emplace_back(kit, apart ? letter + "_input_norm" : "attn_norm", spec_.norm);
    }
    if (spec_.index == 0) return;
    const StoredTensor queries = kit.model().weights.tensor(
        fmt::format("attn_res.attn_queries.{}", spec_.index - 1),
        apart ? TensorSource::Shape{kInputs, size_} : TensorSource::Shape{size_});
    for (int i = 0; i < queries.rows; ++i)
      attention_mixes_.emplace_back(kit, queries, i, spec_.blocks_before(spec_.index) + 1);
  }

  // For the queries, keys, values and experts. GGUF has each layer's four together.
  std::array<StoredTensor, 4> find_message_queries(const LayerKit& kit) const {
    if (kit.weights.has("message_queries")) {
      const StoredTensor own = kit.weights.tensor("message_queries", {4, size_});
      return {own.slice_rows(0, 1), own.slice_rows(1, 1), own.slice_rows(2, 1),
              own.slice_rows(3, 1)};
    }
    const WeightLoader model = kit.model().weights;
    const TensorSource::Shape shape{2 * spec_.loop.size(), size_};
    const StoredTensor outer = model.tensor("middle_cycle_cross_pass_queries", shape);
    const StoredTensor inner = model.tensor("middle_cycle_cross_pass_kv_queries", shape);
    const int first = 2 * (spec_.index - spec_.loop.first);
    return {outer.slice_rows(first, 1), inner.slice_rows(first, 1), inner.slice_rows(first + 1, 1),
            outer.slice_rows(first + 1, 1)};
  }

  void load_messages(const LayerKit& kit) {
    const std::array queries = find_message_queries(kit);
    const int states = spec_.loop.size() / spec_.block_size;
    const auto add = [&](const std::string& adapted, const std::string& stored) {
      messages_.emplace_back(kit, spec_, adapted + "_message_gate.", "controllers." + stored + ".",
                             StateMix(kit, queries[messages_.size()], 0, states));
    };
    add("q", "attn");
    add("k", "k");
    add("v", "v");
    add("mlp", "mlp");
    before_loop_ = kit.space.tensor("sum before the loop", size_);
    last_pass_ = kit.space.tensor("last pass", states * size_);
  }

  Tensor input(int index) const { return inputs_.slice_columns(index * size_, size_); }

  // Brings the sum's own state up to date, as it stands before `layer`.
  Tensor states_with_sum(const Tensor& row, int layer, StepContext& step) const {
    const int blocks = spec_.blocks_before(layer);
    Input{row.slice_columns(0, size_), kStateNorm}.into(
        row.slice_columns((1 + blocks) * size_, size_), step);
    return row.slice_columns(size_, (blocks + 1) * size_);
  }

  // Each pass starts from the same sum.
  void begin_pass(const Tensor& row, StepContext& step) const {
    const Tensor sum = row.slice_columns(0, size_);
    if (step.pass() == 0) return step.copy(before_loop_, sum);
    const Tensor states = states_with_sum(row, spec_.loop.end, step);
    step.copy(last_pass_,
              states.slice_columns(states.columns - last_pass_.columns, last_pass_.columns));
    step.copy(sum, before_loop_);
  }

  InklingSpec spec_;
  int size_;
  Norm embedding_norm_;
  std::vector<StateMix> attention_mixes_;
  std::vector<Norm> input_norms_;
  RelativeAttention attention_;
  Convolution attention_filter_;
  StateMix mlp_mix_;
  Norm mlp_norm_;
  Experts experts_;
  Convolution mlp_filter_;
  std::vector<MessageGate> messages_;  // for those inputs, and then the experts'
  std::optional<StateMix> final_mix_;

  Tensor inputs_;
  Tensor output_;
  Tensor before_loop_;
  Tensor last_pass_;
};

// transformers takes each of two keys for the other.
std::string_view either_key(Config& config, std::string_view usual, std::string_view other) {
  config.skip({usual});
  return config.mentions(other) ? other : usual;
}

float read_factor(Config& config, std::string_view key, double usual) {
  return static_cast<float>(config.positive_number(key).value_or(usual));
}

RelativeAttention::Spec read_relative_attention(Config& config, const Decoder& decoder,
                                                bool slides) {
  constexpr int kFarthestReach = 1 << 16;
  RelativeAttention::Spec spec{
      .heads = decoder.heads(),
      .relative_size = read_head_size(config, "d_rel", 16),
      .kernel_size =
          read_kernel_size(config, either_key(config, "conv_kernel_size", "sconv_kernel_size")),
      .length_limit = read_factor(config, "qk_l2_clip_threshold", std::sqrt(512)),
      .relative_length_limit = read_factor(config, "rel_l2_clip_threshold", 8),
      .value_epsilon = decoder.model.norm.epsilon,
      .dynamic_filters = !slides};
  const std::string_view key =
      slides ? either_key(config, "sliding_window_size", "sliding_window") : "rel_extent";
  spec.reach = config.integer(key).value_or(1024);
  if (spec.reach > kFarthestReach) config.refuse(key, "that is too far");
  if (slides) {
    spec.window = spec.reach;
    spec.heads = {read_head_count(config, "swa_num_attention_heads", 24),
                  read_head_count(config, "swa_num_key_value_heads", 8),
                  read_head_size(config, "swa_head_dim", 128)};
    if (spec.heads.query_heads % spec.heads.cache_heads != 0)
      config.refuse("swa_num_key_value_heads", "it must divide swa_num_attention_heads");
    return spec;
  }
  const double alpha = config.number("log_scaling_alpha").value_or(0.1);
  const double floor = config.integer("log_scaling_n_floor").value_or(8192);
  spec.query_scale = [=](int position) {
    return static_cast<float>(1 + alpha * portable_log(std::max(1.0, (position + 1) / floor)));
  };
  return spec;
}

Experts::Spec read_inkling_experts(Config& config) {
  if (config.text("scoring_func").value_or("sigmoid") != "sigmoid")
    config.refuse("scoring_func", "only sigmoid is supported");
  Experts::Spec experts =
      read_experts(config, either_key(config, "moe_intermediate_size", "intermediate_size"));
  experts.routing.sigmoid = experts.biased = experts.interleaved = true;
  experts.routing.scale =
      read_factor(config, either_key(config, "route_scale", "routed_scaling_factor"), 8);
  experts.names = {
      .gate_up = "experts.w13_weight", .down = "experts.w2_weight", .choice_bias = "bias"};
  experts.gating = {Gating::kSoftCapped, read_factor(config, "mlp_gate_softcap", 4),
                    read_factor(config, "mlp_up_softcap", 25)};
  return experts;
}

void read_loop(Config& config, InklingSpec& spec, ModelSpec& model) {
  constexpr int kMostPasses = 64;
  std::optional<Config> section = config.section("loop_config");
  const auto read = [&](std::string_view key, std::string_view nested, int usual) {
    usual = read_width(config, key, usual);
    return section ? read_width(*section, nested, usual) : usual;
  };
  spec.loop = {read("loop_layer_index_start", "core_start", 6),
               read("loop_layer_index_end", "core_end", 18)};
  spec.message_rank = read("loop_gate_rank", "gate_rank", 64);
  model.passes = spec.passes = read("loop_num_passes", "num_passes", 3);
  model.inseparable = spec.loop;
  if (model.passes > kMostPasses) config.refuse("loop_num_passes", "that is too many");
  if (spec.loop.size() <= 0 || spec.loop.end > spec.layers ||
      spec.loop.first % spec.block_size != 0 || spec.loop.end % spec.block_size != 0) {
    config.refuse("loop_layer_index_end", "the loop must be whole blocks of the layers");
  }
}

}  // namespace

ModelSpec read_inkling2_loop(Config& config, const SpecOptions& options) {
  config.skip({"number_of_conv_states"});
  Decoder decoder(config, options,
                  {.max_positions = config.integer("model_max_length").value_or(1 << 20),
                   .cache_heads = 8,
                   .head_size = 128,
                   .mlp_size = 1152});
  ModelSpec& model = decoder.model;
  const int unpadded = config.integer("unpadded_vocab_size").value_or(200058);
  if (unpadded > model.vocab_size)
    config.refuse("unpadded_vocab_size", "it must be at most vocab_size");
  model.padding_tokens = std::exchange(model.vocab_size, unpadded) - unpadded;
  model.logit_cap = read_logit_cap(config).value_or(30);
  model.has_rope = false;
  model.names = {.embedding = "embed", .head = "unembed"};

  InklingSpec spec{.norm = model.norm,
                   .experts = read_inkling_experts(config),
                   .layers = decoder.layers(),
                   .block_size = config.integer("n_layers_per_attn_res_block").value_or(6)};
  read_loop(config, spec, model);
  const int states = spec.blocks_before(spec.layers) + 1;
  require_moderate_row(config, "n_layers_per_attn_res_block",
                       std::int64_t{states} * model.hidden_size);
  model.extra_columns = states * model.hidden_size;
  model.layer_tensors = {{".embed_norm.", 0},
                         {".middle_cycle_cross_pass_queries.", spec.loop.first},
                         {".middle_cycle_cross_pass_kv_queries.", spec.loop.first},
                         {".attn_res.output_query.", LayerTensors::kLast}};

  const std::array attentions{read_relative_attention(config, decoder, false),
                              read_relative_attention(config, decoder, true)};
  const auto listed = decoder.layers_of_type({"hybrid_sliding"}, {"hybrid"});
  for (int layer = 0; layer < spec.layers; ++layer) {
    spec.index = layer;
    spec.attention = attentions[(listed ? (*listed)[layer] : (layer + 1) % 6 != 0) ? 1 : 0];
    model.layers.emplace_back(
        [spec](const LayerKit& kit) { return std::make_unique<InklingLayer>(kit, spec); });
    model.layer_tensors.push_back({fmt::format(".attn_res.attn_queries.{}.", layer - 1), layer});
    model.layer_tensors.push_back({fmt::format(".attn_res.mlp_queries.{}.", layer), layer});
  }
  return model;
}

}  // namespace tandem
