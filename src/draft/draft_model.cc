#include "draft/draft_model.h"

#include <algorithm>

#include "base/log.h"
#include "model/ends.h"
#include "model/model_cost.h"
#include "model/read_spec.h"
#include "text/tokenizer.h"

namespace tandem {
namespace {

// Added tokens may differ, since fine-tunes rename them. A wrong guess at one costs little.
void require_same_tokens(const Tokenizer& drafter, const Tokenizer& model) {
  std::vector<bool> added(std::max(drafter.vocab_size(), model.vocab_size()));
  for (const Tokenizer* each : {&drafter, &model}) {
    for (const AddedToken& token : each->added_tokens()) added[token.id] = true;
  }
  for (TokenId id = 0; id < std::ssize(added); ++id) {
    if (added[id] || drafter.token_bytes(id) == model.token_bytes(id)) continue;
    fail(
        "its tokenizer is not the model's: token {} is '{}' there, and '{}' in the model. Give a "
        "smaller model of the same family",
        id, printable(drafter.token_bytes(id)), printable(model.token_bytes(id)));
  }
}

std::optional<Document> tokenizer_file(const Checkpoint& checkpoint) {
  for (const char* name : kTokenizerFiles) {
    if (auto file = checkpoint.document(name)) return file;
  }
  return {};
}

// Embeddings are padded to different sizes, so those count only where there is no tokenizer.
void require_same_vocabulary(const DraftModelSpec& drafter, const DraftSubject& model) {
  const std::optional<Document> own = tokenizer_file(drafter.checkpoint);
  if (!own) return require_fit("vocabulary", drafter.spec.vocab_size, model.spec.vocab_size);
  if (const auto other = tokenizer_file(model.checkpoint); other && other->text != own->text) {
    require_same_tokens(Tokenizer(drafter.checkpoint), Tokenizer(model.checkpoint));
  }
}

}  // namespace

DrafterSpec describe_draft_model(const DraftSubject& model, const Checkpoint& checkpoint,
                                 Formats formats) {
  DraftModelSpec own{checkpoint, read_model_spec(checkpoint), formats};
  require_same_vocabulary(own, model);
  const ModelProfile profile(own.spec, formats);
  const ModelCost layers(profile, {LayerRange::all(own.spec)});
  own.row = layers.trunk(1) += layers.readout(1);
  const Load one_key = layers.attention({0, 1, 0});
  const Load two_keys = layers.attention({1, 1, 0});
  own.key = {two_keys.bytes - one_key.bytes, two_keys.operations - one_key.operations};
  own.page_bytes = KvStore::page_bytes(profile.caches(LayerRange::all(own.spec)), formats.cache,
                                       group_by_window({}))
                       .front();
  if (layers.state_bytes() > 0) {
    // Each guess then needs a state, which is far larger than a page.
    own.most_expanded = 16;
    own.states = {.running = 8, .snapshots = 4};
  }
  own.fixed_bytes = layers.weight_bytes() + own.most_expanded * own.page_bytes +
                    own.all_states() * layers.state_bytes() +
                    profile.row_bytes * DraftModelSpec::kMostRows + profile.spare_bytes;
  return {.kind = kModel, .model = std::move(own)};
}

DraftModel::DraftModel(Backend& backend, const DrafterSpec& spec, int pages, int most_read)
    : backend_(backend),
      model_(*spec.model),
      files_(model_.checkpoint, model_.spec, {.ends = true}),
      embedding_(find_embedding(files_.loader(backend, model_.formats.weights), model_.spec)),
      final_norm_(load_final_norm(files_.loader(backend, model_.formats.weights), model_.spec)),
      head_space_(backend, most_read),
      head_(files_.loader(backend, model_.formats.weights), head_space_,
            find_head(files_.loader(backend, model_.formats.weights), model_.spec), spec.tokens,
            true, {model_.spec.logit_scale, model_.spec.logit_cap}),
      layers_(backend, model_.checkpoint, model_.spec,
              {model_.formats, DraftModelSpec::kMostRows, {{pages}}, model_.all_states()},
              LayerRange::all(model_.spec)),
      hidden_(backend.tensor(DraftModelSpec::kMostRows, model_.spec.row_size())),
      read_(backend.tensor(most_read, model_.spec.hidden_size)) {
  files_.require_all_used();
  step_.rows.reserve(DraftModelSpec::kMostRows);
  step_.sequences.reserve(DraftModelSpec::kMostRows);
  step_.forks.reserve(DraftModelSpec::kMostRows);
  tokens_.reserve(DraftModelSpec::kMostRows);
}

void DraftModel::run() {
  if (step_.rows.empty()) return;
  tokens_.clear();
  // The model's embedding may be padded further than this one.
  for (const Step::Row& row : step_.rows)
    tokens_.push_back(std::min(row.token, model_.spec.vocab_size - 1));
  const Tensor x = hidden_.first_rows(static_cast<int>(tokens_.size()));
  backend_.embed(tokens_, embedding_, model_.spec.embedding_scale,
                 x.slice_columns(0, read_.columns));
  layers_.start(step_, x, {});
  const Tensor read = layers_.finish(step_)->hidden.slice_columns(0, read_.columns);
  backend_.normalize(read, {}, read_.slice_rows(read_rows_, read.rows));
  read_rows_ += read.rows;
  step_.clear();
}

std::span<Likely> DraftModel::guess(int count) {
  run();
  return head_.guess(read_.first_rows(std::exchange(read_rows_, 0)), final_norm_, count);
}

}  // namespace tandem
