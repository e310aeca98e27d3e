// Qwen4: Qwen3.5 with several residual streams, sparse attention and, in the models with experts,
// a table of n-grams.

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "model/families/qwen_keys.h"
#include "model/layers/indexed_attention.h"
#include "model/layers/ngram_memory.h"

namespace tandem {
namespace {

struct StreamLayerSpec {
  HyperConnection::Spec connection;
  std::optional<NgramMemory::Spec> memory;
};

// The last layer leaves the streams' mix in the first stream's place, and that stream in the mix's.
template <typename Mixer, typename FeedForward>
class StreamLayer final : public Layer {
 public:
  StreamLayer(const LayerKit& kit, const StreamLayerSpec& spec, const typename Mixer::Spec& mixer,
              const typename FeedForward::Spec& feed_forward)
      : streams_(spec.connection.streams),
        around_mixer_(kit.module("attn_hyper_connection"), spec.connection),
        mixer_(kit, mixer),
        around_feed_forward_(kit.module("mlp_hyper_connection"), spec.connection),
        feed_forward_(kit, feed_forward),
        output_(kit.space.tensor("branch output", kit.hidden_size)) {
    if (spec.memory) memory_.emplace(kit.module("ple"), *spec.memory);
    if (kit.is_last)
      before_head_.emplace(kit.model().module("hyper_connection_mixer"), spec.connection, false);
  }

  void begin(StepContext& step, const Tensor& row) const override {
    for (int i = 1; i < streams_.count; ++i) step.copy(streams_.one(row, i), streams_.one(row, 0));
  }

  void forward(StepContext& step, const Tensor& row) const override {
    if (memory_) (*memory_)(row, step);
    around_mixer_.write(row, mixer_(around_mixer_.read(row, step), step), step);
    around_feed_forward_.write(row, feed_forward_(around_feed_forward_.read(row, step), step),
                               step);
    if (!before_head_) return;
    before_head_->read(row, step).into(output_, step);
    step.copy(streams_.mix(row), streams_.one(row, 0));
    step.copy(streams_.one(row, 0), output_);
  }

 private:
  Streams streams_;
  std::optional<NgramMemory> memory_;
  HyperConnection around_mixer_;
  Mixer mixer_;
  HyperConnection around_feed_forward_;
  FeedForward feed_forward_;
  std::optional<HyperConnection> before_head_;
  Tensor output_;
};

template <typename MixerSpec, typename FeedForwardSpec>
LayerFactory stream_layer(const StreamLayerSpec& spec, const MixerSpec& mixer,
                          const FeedForwardSpec& feed_forward) {
  using Own = StreamLayer<typename MixerSpec::Module, typename FeedForwardSpec::Module>;
  return [=](const LayerKit& kit) { return std::make_unique<Own>(kit, spec, mixer, feed_forward); };
}

// Adds the next token's embedding to each of the streams that a last layer has left.
class StreamMtpLayer final : public Layer {
 public:
  StreamMtpLayer(const LayerKit& kit, const HyperConnection::Spec& spec, const LayerFactory& block)
      : streams_(spec.streams),
        embedding_norm_(kit, "pre_fc_norm_embedding", spec.norm),
        embedding_projection_(kit, kit.hidden_size, {{"fc_embedding", kit.hidden_size}}),
        hidden_norm_(load_norm(kit.weights, "pre_fc_norm_hidden", streams_.width(), spec.norm)),
        hidden_projection_(kit, kit.hidden_size, {{"fc_hidden", kit.hidden_size}}),
        block_(block(as_last(kit.module("layers.0")))),
        input_(kit.activations("input", kit.hidden_size)) {}

  void forward(StepContext& step, const Tensor& x) const override {
    const Tensor embedding = x.slice_columns(0, streams_.size);
    const Tensor row = x.slice_columns(streams_.size, streams_.row_size());
    embedding_projection_.into(embedding, embedding_norm_(embedding).into(input_, step), step);
    step.copy(streams_.one(row, 0), streams_.mix(row));
    step.backend().normalize_heads(step.rows_of(streams_.all(row)), {streams_.size, hidden_norm_});
    for (int i = 0; i < streams_.count; ++i) {
      const Tensor stream = streams_.one(row, i);
      step.backend().add(hidden_projection_.into(stream, Input{stream}.into(input_, step), step),
                         embedding);
    }
    block_->forward(step, row);
  }

 private:
  static LayerKit as_last(LayerKit kit) {
    kit.is_last = true;
    return kit;
  }

  Streams streams_;
  Norm embedding_norm_;
  Projection embedding_projection_;
  RmsNorm hidden_norm_;
  Projection hidden_projection_;
  std::unique_ptr<Layer> block_;
  Activations input_;
};

IndexShape read_group_index(Config& config, int usual_heads, const RopeSpec& rope) {
  const IndexShape shape{read_head_count(config, "indexer_n_heads", usual_heads),
                         read_head_size(config, "indexer_head_dim", 256),
                         {read_key_budget(config, "indexer_budget"),
                          read_kernel_size(config, "indexer_compress_ratio")}};
  if (config.integer("indexer_kv_heads").value_or(1) != 1)
    config.refuse("indexer_kv_heads", "it must be 1");
  if (shape.budget.tokens % shape.budget.group != 0)
    config.refuse("indexer_compress_ratio", "it must divide indexer_budget");
  if (shape.head_size < rope.size)
    config.refuse("indexer_head_dim", "RoPE's part of a head must fit it");
  return shape;
}

// SplitMix64, seeded as in transformers, and kept so small that no product with a token overflows.
std::vector<std::uint64_t> draw_multipliers(std::uint64_t seed, int count, int vocab_size) {
  constexpr std::uint64_t kGamma = 0x9E3779B97F4A7C15;
  const std::uint64_t bound = std::numeric_limits<std::int64_t>::max() / vocab_size / 2;
  std::vector<std::uint64_t> multipliers(count);
  for (std::uint64_t state = seed + kGamma; std::uint64_t& multiplier : multipliers) {
    std::uint64_t value = state += kGamma;
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    multiplier = 2 * ((value ^ value >> 31) % bound) + 1;
  }
  return multipliers;
}

int next_prime(int after) {
  const auto is_prime = [](int value) {
    for (int divisor = 2; divisor <= value / divisor; ++divisor) {
      if (value % divisor == 0) return false;
    }
    return value > 1;
  };
  while (!is_prime(++after)) {
  }
  return after;
}

// For each layer. Every head of every table has a prime number of rows of its own.
std::vector<std::optional<NgramMemory::Spec>> read_memories(
    Config& config, const Decoder& decoder, const HyperConnection::Spec& connection) {
  constexpr int kSeedStep = 10007;
  constexpr int kMostHashes = 256;
  config.skip({"number_of_conv_states", "split_ngram_parts"});
  NgramMemory::Spec spec{.streams = connection.streams,
                         .norm = connection.norm,
                         .size = read_width(config, "ple_embed_dim", decoder.model.hidden_size),
                         .longest = config.integer("ngram_size", 2).value_or(3),
                         .heads_per_length = read_head_count(config, "heads_per_ngram", 8),
                         .kernel_size = read_kernel_size(config, "ple_conv_kernel_size")};
  int prime = read_width(config, "ngram_vocab_size_base", 20'000'000) - 1;
  const int padding = read_width(config, "make_ngram_vocab_size_divisible_by", 128);
  const int seed = config.integer("seed", 0).value_or(1234);
  const std::vector<int> listed = config.integers("ple_layer_ids", 1);
  std::vector<std::optional<NgramMemory::Spec>> memories(decoder.layers());
  if (listed.empty()) return memories;

  if (std::ranges::max(listed) > decoder.layers())
    config.refuse("ple_layer_ids", "there is no such layer");
  if (spec.longest > 8 || spec.heads() * std::ssize(listed) > kMostHashes ||
      spec.size % spec.heads() != 0)
    config.refuse("heads_per_ngram", "the heads must be few, and divide ple_embed_dim");
  spec.boundary = config.json("eos_token_id").is_array() && config.is_active("eos_token_id")
                      ? config.integers("eos_token_id", 0).front()
                      : config.required_integer("eos_token_id", 0);
  for (int layer = 0, table = 0; layer < decoder.layers(); ++layer) {
    if (std::ranges::count(listed, layer + 1) == 0) continue;
    spec.multipliers =
        draw_multipliers(seed + kSeedStep * table++, spec.longest, decoder.model.vocab_size);
    spec.head_rows.resize(spec.heads());
    std::int64_t rows = 0;
    for (int& own : spec.head_rows) rows += own = prime = next_prime(prime);
    if (rows > 1 << 30) config.refuse("ngram_vocab_size_base", "that is too large");
    spec.table_rows = round_up(static_cast<int>(rows), padding);
    memories[layer] = spec;
  }
  return memories;
}

// Its layer attends to all keys. That is the same up to the indexer's budget, and beyond it can
// change only guesses.
MtpSpec stream_mtp(const HyperConnection::Spec& connection, const SelfAttention::Spec& attention,
                   const auto& feed_forward) {
  const LayerFactory block = stream_layer({.connection = connection}, attention, feed_forward);
  return {.layer =
              [=](const LayerKit& kit) {
                return std::make_unique<StreamMtpLayer>(kit, connection, block);
              },
          .block = "mtp",
          .projection = "mtp.fc_hidden",
          .takes_whole_rows = true};
}

ModelSpec read_streams(Config& config, Decoder& decoder, int usual_index_heads,
                       const auto& feed_forward) {
  ModelSpec& model = decoder.model;
  HybridMixers mixers(config, decoder,
                      {"full_attention", "indexed_attention", "qwen_sparse_attention"});
  const std::string gate = config.text("output_gate_type").value_or("silu");
  if (gate != "silu" && gate != "sigmoid")
    config.refuse("output_gate_type", "it must be silu or sigmoid");
  mixers.delta_net.sigmoid_gate = gate == "sigmoid";
  const IndexedAttention::Spec attention{
      mixers.attention, read_group_index(config, usual_index_heads, *mixers.attention.rope)};
  const HyperConnection::Spec connection{
      {config.integer("hc_count", 2).value_or(4), model.hidden_size},
      read_width(config, "hc_lowrank", 320),
      model.norm};
  require_moderate_row(config, "hc_count",
                       std::int64_t{connection.streams.count} * model.hidden_size);
  const auto memories = read_memories(config, decoder, connection);
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    const StreamLayerSpec spec{connection, memories[layer]};
    model.layers.push_back(mixers.recurrent[layer]
                               ? stream_layer(spec, mixers.delta_net, feed_forward)
                               : stream_layer(spec, attention, feed_forward));
  }
  model.extra_columns = connection.streams.row_size() - model.hidden_size;
  model.names.final_norm.clear();
  model.layer_tensors = {{".hyper_connection_mixer.", LayerTensors::kLast}};
  model.idle_tensors.emplace_back(
      ".ngram_heads_");  // sizes and offsets, which follow from the config

  config.skip({"mtp", "mtp_layer_types", "mtp_num_hidden_layers"});
  if (config.integer("num_mtp_layers", 0) > 0 || config.integer("mtp_num_hidden_layers", 0) > 0)
    model.mtp = stream_mtp(connection, mixers.attention, feed_forward);
  return model;
}

FamilyDefaults stream_defaults() {
  FamilyDefaults defaults = hybrid_defaults(2, 12288);
  defaults.rotary_share = 1;
  return defaults;
}

}  // namespace

ModelSpec read_qwen4(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, stream_defaults());
  return read_streams(config, decoder, 16, decoder.mlp());
}

ModelSpec read_qwen4_moe(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, stream_defaults());
  return read_streams(config, decoder, 4, read_gated_experts(config));
}

}  // namespace tandem
