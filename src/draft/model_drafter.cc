// Drafts with a small model that has the same tokenizer. It needs nothing of the target but tokens,
// so it reads a sequence only once its guesses are wanted, through a prefix cache of its own.

#include <algorithm>

#include "cache/page_pool.h"
#include "draft/branch_tables.h"
#include "draft/draft_model.h"
#include "draft/tree_grower.h"

namespace tandem {
namespace {

using Guesser = TreeGrower::Guesser;

// Reading a backlog has to pay within this many steps, and as many as it has waited already.
constexpr int kPaybackSteps = 64;
// A step spends at most this many plain steps' time on backlogs, so that no stream stalls.
constexpr double kBacklogSteps = 2;

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(const DraftTarget& target, const DrafterSpec& spec)
      : context_(spec.model->spec.usual_context),
        first_spare_page_(target.options.cache.front().pages),
        states_(spec.model->states),
        pool_({{{first_spare_page_}}, target.prefix_cache, states_}),
        model_(target.backend, spec, first_spare_page_ + spec.model->most_expanded,
               std::max(target.options.max_rows, spec.model->most_expanded)),
        grower_(kModel, pass_cost(spec), target.options.max_rows, spec.model->most_expanded),
        branches_(spec.model->most_expanded) {
    holders_.reserve(target.options.max_rows);
  }

  DrafterKind kind() const override { return kModel; }

  std::unique_ptr<DrafterMemory> open(const Request& request) override {
    return std::make_unique<Memory>(request, context_);
  }

  void close(std::span<const TokenId> /*tokens*/, DrafterMemory* memory) override {
    release(static_cast<Memory&>(*memory));
  }

  void advance(std::span<const Progress> sequences, const Tensor& /*hidden_states*/,
               const DraftBudget& budget) override {
    ++steps_;
    branches_.clear();
    grower_.begin(sequences);
    std::vector<Guesser>& candidates = grower_.candidates();
    std::erase_if(candidates, [&](const Guesser& root) { return root.position() >= context_; });
    grower_.keep_worthwhile(budget);
    catch_up(budget);
    while (!candidates.empty()) {
      grower_.add_guesses(model_.guess(budget.guesses), budget);
      grower_.keep_worthwhile(budget);
      for (Guesser& guesser : candidates) add_guessed_row(guesser);
    }
    model_.run();
  }

 private:
  struct Memory final : DrafterMemory {
    // It runs no adapter, so all share its prefixes.
    Memory(const Request& request, int context)
        : table(0, request.cache_salt),
          max_length(static_cast<int>(request.prompt.size()) +
                     std::min(request.max_tokens, context)) {}

    PageTable table;
    int max_length;
    bool holds_pages = false;
    int computed = 0;  // until it holds pages, what the prefix cache had when it was last asked
    int waited = 0;    // steps in which its backlog was not worth reading
    std::uint64_t last_step = 0;
  };

  static TreeGrower::PassCost pass_cost(const DrafterSpec& spec) {
    const DraftModelSpec& model = *spec.model;
    const auto as_matrices = [](const Load& load) {
      return MatrixCost{static_cast<std::int64_t>(load.operations / 2),
                        static_cast<std::int64_t>(load.bytes)};
    };
    const MatrixCost head =
        MatrixCost::of(std::ssize(spec.tokens), model.spec.hidden_size, model.formats.weights);
    return {as_matrices(model.row) + head, as_matrices(model.key),
            static_cast<int>(model.spec.layers.size())};
  }

  static Memory& memory_of(const Guesser& root) {
    return static_cast<Memory&>(*root.sequence->draft->memories[kModel]);
  }

  // Adds the rows that the candidates lack, as far as that pays. Those that are then up to date
  // remain.
  void catch_up(const DraftBudget& budget) {
    std::vector<Guesser>& roots = grower_.candidates();
    // A plain step is worth a token for each sequence.
    double allowance = kBacklogSteps * static_cast<double>(roots.size());
    const double pass_share = grower_.cost().price(budget, static_cast<int>(roots.size())) /
                              static_cast<double>(std::max<std::size_t>(roots.size(), 1));
    for (const Guesser& root : roots) memory_of(root).last_step = steps_;
    for (Guesser& root : roots) {
      Memory& memory = memory_of(root);
      const std::span<const TokenId> tokens = root.sequence->tokens;
      const int known = static_cast<int>(tokens.size());
      if (!memory.holds_pages && memory.waited % kPageTokens == 0) {
        memory.computed = pool_.cached_length(memory.table, tokens, known - 1);
      }
      // What one step can add to a sequence is no backlog.
      int end = known;
      if (const int backlog = known - memory.computed; backlog > DraftTree::kMostDepth + 1) {
        const double price = backlog_price(memory.computed, known, budget);
        const int steps = std::min(kPaybackSteps + memory.waited, memory.max_length - known);
        if (price > std::max(0.0, grower_.surplus(root, budget) - pass_share) * steps ||
            allowance <= 0) {
          ++memory.waited;
          continue;
        }
        if (price > allowance)
          end = memory.computed + static_cast<int>(backlog * allowance / price);
        allowance -= price;
      }
      if (!take_pages(memory, tokens)) continue;
      add_known_rows(memory, tokens, end);
      if (memory.computed < known) continue;
      root.pages = memory.table.pages().front();
      root.state = memory.table.state();
    }
    std::erase_if(roots, [](const Guesser& root) { return root.pages.empty(); });
  }

  double backlog_price(int first, int end, const DraftBudget& budget) const {
    const TreeGrower::PassCost& cost = grower_.cost();
    const double keys = 0.5 * (end - first) * (first + end);
    return cost.price(budget, end - first) +
           2 * keys * static_cast<double>(cost.key.weights) * budget.operation;
  }

  // Sequences that have not been drafted for lately give way. Their pages stay in the prefix cache.
  bool take_pages(Memory& memory, std::span<const TokenId> tokens) {
    const int known = static_cast<int>(tokens.size());
    const auto fits = [&] {
      if (memory.holds_pages) return pool_.grow(memory.table, known, known);
      if (states_.running > 0 && std::ssize(holders_) == states_.running) return false;
      const std::optional<int> reused = pool_.open(memory.table, tokens, known - 1);
      if (!reused) return false;
      pool_.reserve(memory.table, std::min(memory.max_length, context_));
      memory.computed = *reused;
      holders_.push_back(&memory);
      return memory.holds_pages = true;
    };
    while (!fits()) {
      const auto idlest = std::ranges::min_element(holders_, {}, &Memory::last_step);
      if (idlest == holders_.end() || (*idlest)->last_step == steps_) return false;
      release(**idlest);
    }
    return true;
  }

  void release(Memory& memory) {
    if (!std::exchange(memory.holds_pages, false)) return;
    pool_.close(memory.table);
    std::erase(holders_, &memory);
    memory.waited = 0;
  }

  void add_known_rows(Memory& memory, std::span<const TokenId> tokens, int end) {
    Step& step = model_.step();
    PageTable& table = memory.table;
    while (memory.computed < end) {
      if (model_.room() == 0) model_.run();
      const int stop = std::min(end, memory.computed + model_.room());
      pool_.publish(table, tokens, stop);
      for (int& position = memory.computed; position < stop; ++position) {
        step.rows.push_back({tokens[position], position, static_cast<int>(step.sequences.size()),
                             position + 1 == std::ssize(tokens),
                             pool_.snapshot_after(table, position)});
      }
      step.sequences.push_back({0, table.pages(), 0, table.state(), pool_.advance_state(table)});
    }
  }

  // In a spare page and state, so that there is nothing to take back.
  void add_guessed_row(Guesser& guesser) {
    Step& step = model_.step();
    const Guesser& parent = grower_.guessers()[guesser.parent];
    const PageId spare = first_spare_page_ + branches_.size();
    if (states_.running > 0) guesser.state = states_.total() + branches_.size();
    guesser.pages = branches_.open(0, parent.pages, guesser.position(), {&spare, 1}, step);
    step.rows.push_back(
        {guesser.token(), guesser.position(), static_cast<int>(step.sequences.size()), true});
    step.sequences.push_back({0, {guesser.pages}, 0, guesser.state, parent.state});
  }

  int context_;
  PageId first_spare_page_;
  StateCounts states_;
  PagePool pool_;
  DraftModel model_;
  TreeGrower grower_;
  BranchTables branches_;  // one for each spare page
  std::vector<Memory*> holders_;
  std::uint64_t steps_ = 0;
};

}  // namespace

std::unique_ptr<Drafter> load_model_drafter(const DraftTarget& target, const DrafterSpec& spec) {
  return std::make_unique<ModelDrafter>(target, spec);
}

}  // namespace tandem
