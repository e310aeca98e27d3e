#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/encoder_engine.h"
#include "model/encoder/encoder_spec.h"
#include "text/tokenizer.h"

namespace tandem {

// What becomes of an input with too many tokens.
struct Truncation {
  bool allowed = false;      // else it is refused
  std::optional<bool> left;  // which end is cut, if not the tokenizer's usual one
  std::optional<int> limit;  // if lower than the model's
};

// An embedder or a reranker, as wire formats see it. Any thread may call it.
class ServedEncoder {
 public:
  // Throws if the tokenizer does not fit the model.
  ServedEncoder(std::string id, const Checkpoint& checkpoint, EncoderSpec spec,
                EncoderEngine& engine);

  const std::string& id() const { return id_; }
  const EncoderSpec& spec() const { return spec_; }
  EncoderEngine& engine() const { return engine_; }

  // These throw a RequestError that blames the field `param`.

  // The default prompt without a name.
  const std::string& prompt(const std::optional<std::string>& name, const std::string& param) const;
  EncoderInput read_text(const std::string& prompt, std::string_view text,
                         const Truncation& truncation, const std::string& param) const;
  // Nothing is added to them.
  EncoderInput read_tokens(std::span<const TokenId> tokens, const Truncation& truncation,
                           const std::string& param) const;
  // `query` is from tokenize(). The longer of the two is cut first.
  EncoderInput read_pair(std::span<const TokenId> query, std::string_view document,
                         const Truncation& truncation, const std::string& param) const;

  std::vector<TokenId> tokenize(std::string_view text) const {
    return tokenizer_.encode(text, false);
  }

 private:
  EncoderInput frame(std::span<const FramePart> parts, std::span<const TokenId> first,
                     std::span<const TokenId> second, const Truncation& truncation,
                     const std::string& param) const;

  std::string id_;
  EncoderSpec spec_;
  Tokenizer tokenizer_;
  EncoderEngine& engine_;
};

// Divides it by its length. Like sigmoid_score, it gives the same bits on every machine.
void scale_to_unit_length(std::span<float> vector);
float sigmoid_score(float logit);

}  // namespace tandem
