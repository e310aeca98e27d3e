// Drafts from earlier requests' replies, since agents repeat themselves.

#include "draft/drafters.h"
#include "draft/reply_index.h"

namespace tandem {
namespace {

class HistoryDrafter final : public Drafter {
 public:
  DrafterKind kind() const override { return kHistory; }

  std::unique_ptr<DrafterMemory> open(const Request& request) override {
    return std::make_unique<Memory>(request);
  }

  // With the prompt's end, by which the reply's start is found.
  void close(std::span<const TokenId> tokens, DrafterMemory* memory) override {
    const auto& own = static_cast<Memory&>(*memory);
    if (std::ssize(tokens) == own.prompt_size) return;
    replies_.add(own.scope, tokens.subspan(std::max(0, own.prompt_size - ReplyIndex::kLongestKey)));
  }

  void advance(std::span<const Progress> sequences, const Tensor& /*hidden_states*/,
               const DraftBudget& budget) override {
    for (const Progress& sequence : sequences) {
      if (!sequence.wants_draft) continue;
      Draft& draft = *sequence.draft;
      const auto match =
          replies_.find(static_cast<Memory&>(*draft.memories[kHistory]).scope, sequence.tokens);
      // A chat's earlier replies are in its prompt too, and one text is not two opinions.
      if (match && draft.tree().child(0, match->following.front()) == DraftTree::kNone) {
        add_copied_chain(draft, kHistory, *match, budget);
      }
    }
  }

 private:
  struct Memory final : DrafterMemory {
    explicit Memory(const Request& request)
        : scope{request.adapter, request.cache_salt},
          prompt_size(static_cast<int>(request.prompt.size())) {}

    CacheScope scope;
    int prompt_size;
  };

  ReplyIndex replies_;
};

}  // namespace

std::unique_ptr<Drafter> make_history_drafter() { return std::make_unique<HistoryDrafter>(); }

}  // namespace tandem
