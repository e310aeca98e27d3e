// Drafts from the text that a request expects as its reply.

#include "draft/copied_chain.h"
#include "draft/drafters.h"
#include "draft/suffix_index.h"

namespace tandem {
namespace {

// A reply is taken to start like its prediction, as surely as after a match of this length.
constexpr int kOpeningMatch = 7;
// Only this much ahead is indexed, so that the work grows with the reply.
constexpr int kLongestSkip = 2048;

// Where in its prediction a reply stands.
class Alignment final : public DrafterMemory {
 public:
  explicit Alignment(const Request& request)
      : prediction_(request.prediction), seen_(request.prompt.size()) {}

  // It keeps its place while that is right, since a text's longest match may lie in a repeat.
  TextMatch follow(std::span<const TokenId> tokens) {
    for (const TokenId token : tokens.subspan(std::exchange(seen_, tokens.size()))) {
      const int reach = std::min(static_cast<int>(prediction_.size()), place_.next + kLongestSkip);
      while (index_.size() < reach) index_.append(prediction_[index_.size()]);
      const SuffixIndex::Match longest = index_.follow(cursor_, token);
      const bool holds = place_.length > 0 && place_.next < std::ssize(prediction_) &&
                         prediction_[place_.next] == token;
      place_ = holds && longest.length <= place_.length + 1
                   ? SuffixIndex::Match{place_.length + 1, place_.next + 1}
                   : longest;
    }
    return {place_.length, prediction_.subspan(place_.next)};
  }

 private:
  std::span<const TokenId> prediction_;  // the request's
  SuffixIndex index_{0};
  std::size_t seen_;
  SuffixIndex::Cursor cursor_;
  SuffixIndex::Match place_{kOpeningMatch, 0};
};

class PredictionDrafter final : public Drafter {
 public:
  DrafterKind kind() const override { return kPrediction; }

  std::unique_ptr<DrafterMemory> open(const Request& request) override {
    return request.prediction.empty() ? nullptr : std::make_unique<Alignment>(request);
  }

  void advance(std::span<const Progress> sequences, const Tensor& /*hidden_states*/,
               const DraftBudget& budget) override {
    for (const Progress& sequence : sequences) {
      DrafterMemory* memory = sequence.draft->memories[kPrediction].get();
      if (memory == nullptr || !sequence.wants_draft) continue;
      const TextMatch match = static_cast<Alignment&>(*memory).follow(sequence.tokens);
      if (match.length > 0 && !match.following.empty())
        add_copied_chain(*sequence.draft, kPrediction, match, budget);
    }
  }
};

}  // namespace

std::unique_ptr<Drafter> make_prediction_drafter() { return std::make_unique<PredictionDrafter>(); }

}  // namespace tandem
