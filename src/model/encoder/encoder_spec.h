#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/trunk.h"
#include "ops/backend.h"

namespace tandem {

class EncoderBody;

// A linear on each text's pooled row.
struct DenseSpec {
  std::filesystem::path file;  // empty if the weights are among the model's
  std::string name;
  int outputs = 0;
  bool bias = true;
  std::optional<Nonlinearity> function;
};

// What is done to a text before the model sees it.
struct TextSettings {
  int max_tokens = 0;
  bool lowercase = false;
  bool truncates_left = false;
  std::map<std::string, std::string> prompts;  // by name; one may go before the text
  std::string default_prompt;
  bool pools_prompt = true;
};

// An embedder or a reranker as its documents describe it, without its weights.
struct EncoderSpec {
  std::string family;
  int vocab_size = 0;
  int hidden_size = 0;
  int token_types = 0;  // 0 if the model ignores them
  int max_positions = 0;
  bool causal = false;
  std::int64_t table_values = 0;  // in the embeddings, which stay in their file
  std::function<std::unique_ptr<EncoderBody>(Backend&, const EncoderSpec&, const ModelOptions&)>
      load;

  TextSettings text;
  std::vector<Pooling> poolings;  // side by side
  std::vector<DenseSpec> dense;
  bool unit_length = false;
  bool reranks = false;  // it reads a pair, and gives one logit
  bool sigmoid = false;  // turns that into its score
  std::vector<std::string> warnings;

  int pooled_size() const { return hidden_size * static_cast<int>(poolings.size()); }
  int output_size() const { return dense.empty() ? pooled_size() : dense.back().outputs; }
};

// Whether it is an embedder or a reranker by its family or its files, and so does not generate.
bool is_encoder(const Checkpoint& checkpoint);
// Throws, naming the cause, for a model that Tandem cannot run as sentence-transformers does.
EncoderSpec read_encoder_spec(const Checkpoint& checkpoint);

}  // namespace tandem
