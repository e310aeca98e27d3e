// BERT, and RoBERTa and XLM-RoBERTa, which differ from it in their positions and their head.

#include <algorithm>

#include "model/encoder/encoder_body.h"
#include "model/families/decoder.h"
#include "model/layers/plain_mlp.h"
#include "model/layers/post_norm.h"

namespace tandem {
namespace {

struct BertShape {
  int layers = 0;
  SelfAttention::Spec attention;
  PlainMlp::Spec mlp;
  float epsilon = 0;
  int positions = 0;
  // RoBERTa counts positions on from its padding token's id, and passes over that token.
  std::optional<TokenId> padding;

  // Of all that follows a LayerNorm.
  Basis basis() const { return mlp.input_basis; }
  BertShape in(Basis basis) const {
    BertShape other = *this;
    other.attention.input_basis = other.mlp.input_basis = basis;
    return other;
  }
};

class BertLayer {
 public:
  BertLayer(const LayerKit& kit, const BertShape& shape)
      : attention_(kit, shape.attention),
        attention_norm_(kit, "attention.output.LayerNorm", shape.epsilon, shape.basis()),
        mlp_(kit, shape.mlp),
        mlp_norm_(kit, "output.LayerNorm", shape.epsilon, shape.basis()) {}

  // `input` is `x`, rounded, and so is the result.
  Activations forward(StepContext& step, const Tensor& x, const Activations& input) const {
    step.add(x, attention_(input, step));
    step.add(x, mlp_(attention_norm_(x, step), step));
    return mlp_norm_(x, step);
  }

 private:
  SelfAttention attention_;
  PostNorm attention_norm_;
  PlainMlp mlp_;
  PostNorm mlp_norm_;
};

// The sum of each token's own embedding, its type's and its position's.
class BertEmbeddings {
 public:
  BertEmbeddings(const LayerKit& kit, const EncoderSpec& spec, const BertShape& shape)
      : backend_(kit.space.backend()),
        padding_(shape.padding),
        words_{kit.weights.tensor("word_embeddings.weight", {spec.vocab_size, kit.hidden_size})},
        types_{kit.weights.tensor("token_type_embeddings.weight",
                                  {spec.token_types, kit.hidden_size})},
        positions_{
            kit.weights.tensor("position_embeddings.weight", {shape.positions, kit.hidden_size})},
        term_(kit.space.tensor("embedding", kit.hidden_size)) {
    for (Table* table : {&words_, &types_, &positions_}) table->ids.reserve(kit.space.max_rows());
  }

  void embed(std::span<const EncoderInput* const> texts, const Tensor& x) {
    for (Table* table : {&words_, &types_, &positions_}) table->ids.clear();
    for (const EncoderInput* text : texts) {
      int position = padding_ ? *padding_ + 1 : 0;
      for (std::size_t i = 0; i < text->tokens.size(); ++i) {
        words_.ids.push_back(text->tokens[i]);
        types_.ids.push_back(text->types.empty() ? 0 : text->types[i]);
        positions_.ids.push_back(text->tokens[i] == padding_ ? *padding_ : position++);
      }
    }
    backend_.embed(words_.ids, words_.values, 1, x);
    for (const Table* table : {&types_, &positions_}) {
      backend_.embed(table->ids, table->values, 1, term_);
      backend_.add(x, term_);
    }
  }

 private:
  struct Table {
    StoredTensor values;
    std::vector<TokenId> ids;  // of this step's rows
  };

  Backend& backend_;
  std::optional<TokenId> padding_;
  Table words_;
  Table types_;
  Table positions_;
  Tensor term_;
};

class BertBody final : public EncoderBody {
 public:
  BertBody(Backend& backend, const Checkpoint& checkpoint, const EncoderSpec& spec,
           const BertShape& shape, const ModelOptions& options)
      : tensors_(checkpoint.open_tensors()),
        root_(tensors_.get(), {}, backend, options.formats.weights),
        space_(backend, options.max_rows),
        kit_{encoder_of(root_), space_, needs_, spec.hidden_size},
        embeddings_(kit_.module("embeddings"), spec, shape),
        embedding_norm_(kit_, "embeddings.LayerNorm", shape.epsilon, shape.basis()),
        layers_(load_layers(kit_, shape)),
        context_(space_, needs_, options, {}, {{}, options.max_rows}),
        hidden_(space_.tensor("hidden", spec.hidden_size)),
        poolings_(spec.poolings) {
    pooled_rows_.reserve(options.max_rows);
  }

  void pool(const Step& step, std::span<const EncoderInput* const> texts,
            const Tensor& out) override {
    context_.begin(step);
    const Tensor x = context_.rows_of(hidden_);
    embeddings_.embed(texts, x);
    Activations input = embedding_norm_(x, context_);
    for (const BertLayer& layer : layers_) input = layer.forward(context_, x, input);

    pooled_rows_.clear();
    for (int first = 0; const EncoderInput* text : texts) {
      pooled_rows_.push_back({first, static_cast<int>(text->tokens.size()), text->unpooled});
      first += pooled_rows_.back().count;
    }
    for (int column = 0; const Pooling pooling : poolings_) {
      context_.backend().pool(pooled_rows_, x, pooling, out.slice_columns(column, x.columns));
      column += x.columns;
    }
  }

  StoredLinear find_linear(const DenseSpec& dense, int inputs) override {
    return root_.linear(dense.name, dense.outputs, inputs, dense.bias);
  }

  // Left over from pre-training, or following from the config.
  void require_all_used() const override {
    for (const char* part : {"pooler.", "cls.predictions.", "cls.seq_relationship.", "lm_head.",
                             "embeddings.position_ids", "embeddings.token_type_ids"})
      tensors_->skip(part);
    tensors_->require_all_used();
  }

  const KvStore& kv_store() const override { return context_.kv_store(); }

 private:
  static WeightLoader encoder_of(const WeightLoader& root) {
    for (const char* name : {"bert", "roberta"}) {
      if (root.has_module(name)) return root.module(name);
    }
    return root;
  }

  static std::vector<BertLayer> load_layers(const LayerKit& kit, const BertShape& shape) {
    std::vector<BertLayer> layers;
    layers.reserve(shape.layers);
    for (int index = 0; index < shape.layers; ++index)
      layers.emplace_back(kit.module("encoder.layer." + std::to_string(index)), shape);
    return layers;
  }

  std::unique_ptr<TensorSource> tensors_;  // the embeddings are read from them
  WeightLoader root_;
  Workspace space_;
  LayerNeeds needs_;
  LayerKit kit_;
  BertEmbeddings embeddings_;
  PostNorm embedding_norm_;
  std::vector<BertLayer> layers_;
  StepContext context_;
  Tensor hidden_;
  std::vector<Pooling> poolings_;
  std::vector<PooledRows> pooled_rows_;
};

Nonlinearity read_bert_activation(Config& config) {
  const std::string name = config.text("hidden_act").value_or("gelu");
  if (name == "gelu") return Nonlinearity::kGelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Nonlinearity::kGeluTanh;
  config.refuse("hidden_act", "it must be gelu, gelu_new or gelu_pytorch_tanh");
}

void refuse_other_berts(Config& config) {
  if (config.text("position_embedding_type").value_or("absolute") != "absolute")
    config.refuse("position_embedding_type", "only absolute positions are supported");
  for (const char* key : {"is_decoder", "add_cross_attention", "pruned_heads", "auto_map"}) {
    if (config.is_active(key)) config.refuse(key, "only the plain encoder is supported");
  }
}

BertShape read_bert_shape(Config& config, int hidden_size, bool is_roberta) {
  constexpr int kMostBertLayers = 1024;
  const int heads = read_head_count(config, "num_attention_heads", 12);
  if (hidden_size % heads != 0 || hidden_size / heads > kLargestHead)
    config.refuse("num_attention_heads", "it must cut hidden_size into heads of at most 1024");
  BertShape shape{
      .layers = config.integer("num_hidden_layers").value_or(12),
      .attention = {.heads = {heads, heads, hidden_size / heads},
                    .qkv_bias = true,
                    .output_bias = true,
                    .name = "attention",
                    .bidirectional = true,
                    .keeps_cache = false,
                    .linears = {"self.query", "self.key", "self.value", "output.dense"}},
      .mlp = {read_width(config, "intermediate_size", 3072), read_bert_activation(config), true,
              "intermediate.dense", "output.dense"},
      .epsilon = static_cast<float>(config.positive_number("layer_norm_eps").value_or(1e-12)),
      .positions = read_width(config, "max_position_embeddings", 512)};
  if (shape.layers > kMostBertLayers) config.refuse("num_hidden_layers", "that is too many");
  if (is_roberta) shape.padding = config.integer("pad_token_id", 0).value_or(1);
  if (shape.padding >= shape.positions - 1) config.refuse("pad_token_id", "it leaves no position");
  return shape;
}

bool is_classifier(Config& config) {
  const auto names = config.texts("architectures").value_or(std::vector<std::string>{});
  if (std::ranges::none_of(names, [](const std::string& name) {
        return name.ends_with("ForSequenceClassification");
      })) {
    return false;
  }
  const std::optional<Config> labels = config.section("id2label");
  if (labels ? labels->keys().size() != 1 : config.integer("num_labels") != 1)
    config.refuse("architectures", "a classifier can rerank only if it has one label");
  return true;
}

}  // namespace

bool is_bert_family(std::string_view model_type) {
  return model_type == "bert" || model_type == "roberta" || model_type == "xlm-roberta";
}

EncoderSpec read_bert(const Checkpoint& checkpoint) {
  Config config = checkpoint.config();
  refuse_other_berts(config);
  EncoderSpec spec{.family = *config.text("model_type"),
                   .vocab_size = read_width(config, "vocab_size"),
                   .hidden_size = read_width(config, "hidden_size", 768),
                   .token_types = read_width(config, "type_vocab_size", 2)};
  const bool is_roberta = spec.family != "bert";
  const BertShape shape = read_bert_shape(config, spec.hidden_size, is_roberta);
  spec.max_positions = shape.positions - (shape.padding ? *shape.padding + 1 : 0);
  spec.table_values =
      std::int64_t{spec.hidden_size} * (spec.vocab_size + spec.token_types + shape.positions);
  spec.load = [checkpoint, shape](Backend& backend, const EncoderSpec& whole,
                                  const ModelOptions& options) {
    // A quantized file's weights would have to be rounded again.
    const bool spreads = is_quantized(options.formats.weights) && !checkpoint.quantization();
    return std::make_unique<BertBody>(
        backend, checkpoint, whole, shape.in(spreads ? Basis::kHadamard : Basis::kPlain), options);
  };
  if (is_classifier(config)) {
    spec.reranks = true;
    spec.poolings = {Pooling::kFirst};
    spec.dense = {{.name = is_roberta ? "classifier.dense" : "bert.pooler.dense",
                   .outputs = spec.hidden_size,
                   .function = Nonlinearity::kTanh},
                  {.name = is_roberta ? "classifier.out_proj" : "classifier", .outputs = 1}};
  }
  return spec;
}

}  // namespace tandem
