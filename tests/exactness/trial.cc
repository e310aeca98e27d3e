#include "exactness/trial.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/step_runner.h"
#include "model/transformer.h"
#include "support/draws.h"

namespace tandem {
namespace {

// Stands between the engine and the model: it spoils fresh pages, and records logits.
class WatchedModel final : public Model {
 public:
  WatchedModel(Transformer& model, Coverage& coverage) : model_(model), coverage_(coverage) {}

  // Call it for each job that is added, in order.
  void record_next_in(Outcome& outcome) { outcomes_.push_back(&outcome); }

  bool ended_inside_a_prompt() const { return ended_inside_a_prompt_; }

  int vocab_size() const override { return model_.vocab_size(); }

  void forward(const Step& step) override {
    read_.clear();
    for (const Step::Row& row : step.rows) {
      const Step::Sequence& sequence = step.sequences[row.sequence];
      if (row.position % kPageTokens == 0) {
        const std::span<std::byte> page =
            model_.trunk().cache().page(sequence.pages[row.position / kPageTokens]);
        std::memset(page.data(), 0xff, page.size());
      }
      if (row.read) read_.push_back(&outcomes_.at(sequence.id)->logit_bits[row.position]);
    }
    for (const Step::Sequence& sequence : step.sequences) {
      coverage_["sequences beside another adapter"] +=
          sequence.adapter != step.sequences[0].adapter;
      if (sequence.resumed == sequence.state) continue;
      std::ranges::fill(model_.trunk().states().state(sequence.state), NAN);
      coverage_["states resumed from a snapshot"] += sequence.resumed != kNoState;
    }
    coverage_["steps with batch mates"] += step.sequences.size() > 1;
    ended_inside_a_prompt_ = !step.rows.back().read;
    coverage_["steps that end inside a prompt"] += ended_inside_a_prompt_;
    coverage_["steps past a window"] += step.sequences[0].pages[0] == kNoPage;
    model_.forward(step);
  }

  Tensor logits(int first, int count) override {
    const Tensor logits = model_.logits(first, count);
    for (int row = 0; row < count; ++row) {
      read_[first + row]->resize(logits.columns);
      std::memcpy(read_[first + row]->data(), logits.row(row).data(), logits.row(row).size_bytes());
    }
    return logits;
  }

 private:
  Transformer& model_;
  Coverage& coverage_;
  std::vector<Outcome*> outcomes_;
  std::vector<std::vector<std::uint32_t>*> read_;
  bool ended_inside_a_prompt_ = false;
};

}  // namespace

std::vector<Outcome> run_trial(const std::filesystem::path& checkpoint, const ModelSpec& spec,
                               Precision precision, const Setting& setting,
                               const std::vector<Arrival>& arrivals, Coverage& coverage) {
  const SchedulerOptions& options = setting.scheduler;
  Cpu cpu(setting.isa, setting.threads);
  Transformer transformer(
      cpu, checkpoint, spec,
      {precision, options.max_rows(), options.cache.pages, options.cache.states.total()});
  const std::uint64_t shared_while_loading = cpu.pool().tasks_shared();
  WatchedModel model(transformer, coverage);
  // At these rates the layers take 10 ms for a row.
  const ModelCost cost(spec, precision);
  const double operations = 100 * cost.trunk(1).operations;
  Draws draw(setting.clock_seed);
  double now = 0;
  StepRunner runner(cpu, model, options, {cost, {operations, operations, 10 * operations, 1e6}},
                    [&] { return now += draw.between(0, 100) / 1000.0; });

  const int pool = options.cache.pages * kPageTokens;
  const EngineLimits limits{pool, model.vocab_size(), pool,
                            std::vector(spec.adapters.size(), pool)};
  std::vector<Outcome> outcomes(arrivals.size());
  std::vector<std::shared_ptr<Job>> jobs(arrivals.size());
  const auto submit = [&](std::size_t index) {
    Outcome& outcome = outcomes[index];
    Request request = arrivals[index].request;
    for (const ScoredToken& scored : outcome.tokens) request.generated.push_back(scored.token);
    const auto sink = [&outcome, &coverage](const Event& event) {
      if (!event.prompt_scores.empty()) outcome.prompt_scores = event.prompt_scores;
      outcome.tokens.insert(outcome.tokens.end(), event.tokens.begin(), event.tokens.end());
      if (event.finish) coverage["tokens from the prefix cache"] += event.cached_tokens;
    };
    jobs[index] = std::make_shared<Job>(request, sink, limits);
    model.record_next_in(outcome);
    runner.add(jobs[index]);
  };

  std::vector<bool> resumed(arrivals.size());
  const int last_arrival = std::ranges::max(arrivals, {}, &Arrival::step).step;
  for (int step = 0; step <= last_arrival || !runner.idle(); ++step) {
    for (std::size_t i = 0; i < arrivals.size(); ++i) {
      if (arrivals[i].step == step) submit(i);
      if (std::ssize(outcomes[i].tokens) == arrivals[i].resumed_after && !resumed[i] &&
          !jobs[i]->ended()) {
        jobs[i]->cancel();
        submit(i);
        resumed[i] = true;
      }
    }
    const StepReport report = runner.step();
    coverage["steps cut short by time"] += model.ended_inside_a_prompt() &&
                                           report.prefill_rows > 0 &&
                                           report.prefill_rows < options.max_prefill_rows;
  }
  EXPECT_EQ(runner.scheduler().pool().pages_in_use(), 0);

  coverage["resumed requests"] += std::count(resumed.begin(), resumed.end(), true);
  coverage["preemptions"] += runner.scheduler().preemptions();
  coverage["evictions"] += runner.scheduler().pool().evictions();
  coverage["tasks run by other threads"] += cpu.pool().tasks_shared() - shared_while_loading;
  coverage["snapshots evicted"] += runner.scheduler().pool().states().evictions();
  coverage["runs that waited for a state of the same step"] += cpu.counters().dependent_runs;
  coverage["experts with several rows"] += cpu.counters().experts_with_several_rows;
  coverage["ragged panels"] += cpu.counters().ragged_panels;
  coverage["spans folded by one thread"] += cpu.counters().folded_attention;
  coverage["spans dealt out to threads"] += cpu.counters().split_attention;
  return outcomes;
}

}  // namespace tandem
