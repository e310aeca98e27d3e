#include "service/served_encoder.h"

#include <algorithm>
#include <cmath>

#include "ops/scalar/float_bits.h"
#include "service/request_error.h"

namespace tandem {
namespace {

// How many of each text's tokens fit into `room`, as the tokenizers library's longest_first has it.
std::pair<std::size_t, std::size_t> share_room(std::size_t first, std::size_t second,
                                               std::size_t room) {
  if (first + second <= room) return {first, second};
  const std::size_t shorter = std::min({first, second, room / 2});
  return first > second ? std::pair(room - shorter, shorter) : std::pair(shorter, room - shorter);
}

}  // namespace

ServedEncoder::ServedEncoder(std::string id, const Checkpoint& checkpoint, EncoderSpec spec,
                             EncoderEngine& engine)
    : id_(std::move(id)),
      spec_(std::move(spec)),
      tokenizer_(checkpoint, EncodeOnly{spec_.text.lowercase}),
      engine_(engine) {
  const auto parts = spec_.reranks ? tokenizer_.pair_frame() : tokenizer_.frame();
  if (parts.empty()) fail("tokenizer.json does not say how a query and a document are joined");
  for (const FramePart& part : parts) {
    if (spec_.token_types > 0 && part.type >= spec_.token_types)
      fail("tokenizer.json uses the token type {}, which the model lacks", part.type);
  }
}

const std::string& ServedEncoder::prompt(const std::optional<std::string>& name,
                                         const std::string& param) const {
  if (!name) return spec_.text.default_prompt;
  const auto& prompts = spec_.text.prompts;
  if (const auto found = prompts.find(*name); found != prompts.end()) return found->second;
  std::string known;
  for (const auto& entry : prompts) known += (known.empty() ? "" : ", ") + entry.first;
  throw RequestError(Refusal::kInvalid,
                     field_error(param, "names none of this model's prompts. It has " +
                                            (known.empty() ? "none" : known)));
}

EncoderInput ServedEncoder::read_text(const std::string& prompt, std::string_view text,
                                      const Truncation& truncation,
                                      const std::string& param) const {
  EncoderInput input =
      frame(tokenizer_.frame(), tokenize(prompt + std::string(text)), {}, truncation, param);
  if (spec_.text.pools_prompt || prompt.empty()) return input;
  // As sentence-transformers counts it: the prompt by itself, less the token that closes it.
  const std::vector<TokenId> alone = tokenizer_.encode(prompt, true);
  const bool closed = !alone.empty() && tokenizer_.is_special(alone.back());
  input.unpooled =
      static_cast<int>(std::min(alone.size() - (closed ? 1 : 0), input.tokens.size() - 1));
  return input;
}

EncoderInput ServedEncoder::read_tokens(std::span<const TokenId> tokens,
                                        const Truncation& truncation,
                                        const std::string& param) const {
  constexpr FramePart kAsGiven[] = {{FramePart::kFirstText}};
  return frame(kAsGiven, tokens, {}, truncation, param);
}

EncoderInput ServedEncoder::read_pair(std::span<const TokenId> query, std::string_view document,
                                      const Truncation& truncation,
                                      const std::string& param) const {
  return frame(tokenizer_.pair_frame(), query, tokenize(document), truncation, param);
}

EncoderInput ServedEncoder::frame(std::span<const FramePart> parts, std::span<const TokenId> first,
                                  std::span<const TokenId> second, const Truncation& truncation,
                                  const std::string& param) const {
  const std::size_t limit =
      std::min(spec_.text.max_tokens, truncation.limit.value_or(spec_.text.max_tokens));
  const std::size_t added = std::ranges::count(parts, FramePart::kToken, &FramePart::kind);
  const std::size_t total = added + first.size() + second.size();
  if (total == 0) throw RequestError(Refusal::kInvalid, field_error(param, "has no tokens"));
  if (total > limit && (!truncation.allowed || added >= limit)) {
    throw RequestError(
        Refusal::kContextLength,
        field_error(param, fmt::format("has {} tokens{}, over the limit of {}. Shorten it{}", total,
                                       spec_.reranks ? " with the query" : "", limit,
                                       truncation.allowed ? "" : ", or set truncate to true")));
  }
  const auto [first_kept, second_kept] = share_room(first.size(), second.size(), limit - added);
  const bool left = truncation.left.value_or(spec_.text.truncates_left);
  first = left ? first.last(first_kept) : first.first(first_kept);
  second = left ? second.last(second_kept) : second.first(second_kept);

  EncoderInput input;
  for (const FramePart& part : parts) {
    const std::span<const TokenId> tokens = part.kind == FramePart::kToken ? std::span(&part.id, 1)
                                            : part.kind == FramePart::kFirstText ? first
                                                                                 : second;
    input.tokens.insert(input.tokens.end(), tokens.begin(), tokens.end());
    input.types.resize(input.tokens.size(), part.type);
  }
  if (const TokenId highest = std::ranges::max(input.tokens); highest >= spec_.vocab_size) {
    throw RequestError(
        Refusal::kInvalid,
        field_error(param, fmt::format("has the token {}, which the model lacks", highest)));
  }
  return input;
}

void scale_to_unit_length(std::span<float> vector) {
  constexpr double kShortest = 1e-12;  // as in PyTorch
  double squares = 0;
  for (const double value : vector) squares += value * value;
  const double length = std::max(std::sqrt(squares), kShortest);
  for (float& value : vector) value = static_cast<float>(value / length);
}

float sigmoid_score(float logit) { return 1 / (1 + exp_f32(-logit)); }

}  // namespace tandem
