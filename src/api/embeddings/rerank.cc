#include "api/embeddings/rerank.h"

#include <algorithm>
#include <numeric>

#include "api/embeddings/inputs.h"

namespace tandem::embeddings {
namespace {

struct RankingForm {
  bool tei = false;
  bool sigmoid = false;
  std::size_t most = 0;
  std::string model;
  std::vector<std::string> texts;  // if they are sent back

  // By logit, since a sigmoid makes large ones equal. Ties go to the lower index.
  std::vector<std::size_t> best_first(std::span<const float> logits) const {
    std::vector<std::size_t> order(logits.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](std::size_t index) { return std::pair(-logits[index], index); });
    order.resize(std::min(most, order.size()));
    return order;
  }

  void operator()(JsonWriter& json, std::span<const float> logits, std::int64_t tokens) const {
    if (!tei) json.begin_object().key("model").string(model).key("results");
    json.begin_array();
    for (const std::size_t index : best_first(logits)) {
      json.begin_object().key("index").unsigned_integer(index);
      json.key(tei ? "score" : "relevance_score")
          .number(sigmoid ? sigmoid_score(logits[index]) : logits[index]);
      if (!texts.empty() && tei) json.key("text").string(texts[index]);
      if (!texts.empty() && !tei)
        json.key("document").begin_object().key("text").string(texts[index]).end_object();
      json.end_object();
    }
    json.end_array();
    if (tei) return;
    write_token_usage(json, tokens);
    json.end_object();
  }
};

}  // namespace

void rerank(const JsonField& body, const EncoderCall& call) {
  const ServedEncoder& model = call.model;
  const bool tei = body["texts"] && !body["documents"];
  const JsonField documents = body[tei ? "texts" : "documents"];
  if (!documents) documents.refuse("is required");
  // vLLM's clients send 0 for all.
  const std::size_t top = body["top_n"].saturated_integer_or(0, 0);
  RankingForm form{.tei = tei,
                   .sigmoid = !body["raw_scores"].boolean_or(!tei && !model.spec().sigmoid),
                   .most = top > 0 ? top : kMostInputs,
                   .model = model.id()};
  const bool returns_texts = body[tei ? "return_text" : "return_documents"].boolean_or(false);
  const Truncation truncation = read_truncation(body, false);
  const std::vector<TokenId> query =
      model.tokenize(read_prompt(body, model) + body["query"].string());

  std::vector<EncoderInput> pairs;
  for (const JsonField& document : documents.items(kMostInputs)) {
    const bool wrapped =
        document && !document.is_string() && !document.is_array() && !document.is_number();
    const std::string& text = (wrapped ? document["text"] : document).string();
    pairs.push_back(model.read_pair(query, text, truncation, document.path()));
    if (returns_texts) form.texts.push_back(text);
  }
  run_inputs(call, std::move(pairs), std::move(form));
}

}  // namespace tandem::embeddings
