// Mistral, and Ministral with a window in some layers. Ministral 3 scales its queries by position.

#include "model/families/decoder.h"
#include "model/families/families.h"
#include "ops/portable_math.h"

namespace tandem {

ModelSpec read_mistral(Config& config, const SpecOptions& options) {
  if (config.texts("layer_types")) return read_ministral(config, options);  // as transformers does
  Decoder decoder(config, options, {.max_positions = 131072, .cache_heads = 8});
  const SelfAttention::Spec attention = decoder.attention(read_window(config));
  for (int layer = 0; layer < decoder.layers(); ++layer)
    decoder.add_layer(attention, decoder.mlp());
  return decoder.model;
}

ModelSpec read_ministral(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, {.max_positions = 131072, .cache_heads = 8});
  const bool slides = read_window(config).has_value();
  for (const std::optional<int> window : decoder.mixed_windows(4096, [&](int) { return slides; }))
    decoder.add_layer(decoder.attention(window), decoder.mlp());
  return decoder.model;
}

ModelSpec read_ministral3(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options,
                  {.max_positions = 262144,
                   .cache_heads = 8,
                   .head_size = 128,
                   .norm_epsilon = 1e-5,
                   .rope = {.own_keys = {"llama_4_scaling_beta", "max_position_embeddings"}}});
  SelfAttention::Spec attention = decoder.attention(config.integer("sliding_window"));
  std::optional<Config> rope = config.section("rope_scaling");
  if (!rope) rope = config.section("rope_parameters");
  if (!rope) config.refuse("rope_parameters", "it must be given");
  if (const double beta = rope->number("llama_4_scaling_beta").value_or(0); beta != 0) {
    const int period = rope->required_integer("original_max_position_embeddings");
    attention.query_scale = [=](int position) {
      const int periods = position / period;
      return static_cast<float>(1 + beta * portable_log(1 + periods));
    };
  }
  for (int layer = 0; layer < decoder.layers(); ++layer)
    decoder.add_layer(attention, decoder.mlp());
  return decoder.model;
}

// It only adds an image encoder to one of the others.
ModelSpec read_mistral3(Config& config, const SpecOptions& options) {
  const std::string type = config.text("model_type").value_or("mistral");
  if (type == "mistral" && config.texts("layer_types"))
    config.refuse("layer_types", "a Mistral model has the same window in every layer");
  if (type != "mistral" && type != "ministral" && type != "ministral3")
    config.refuse("model_type", "it must be mistral, ministral or ministral3");
  ModelSpec model = type == "ministral3"  ? read_ministral3(config, options)
                    : type == "ministral" ? read_ministral(config, options)
                                          : read_mistral(config, options);
  model.tied_embeddings = config.flag("tie_word_embeddings").value_or(true);
  return model;
}

}  // namespace tandem
