#include "exactness/trial.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "backends/cuda/gpu.h"
#include "draft/tree_speculator.h"
#include "exactness/rank_trial.h"
#include "support/draws.h"

namespace tandem {
namespace {

// Every two threads are a NUMA node, which cuts the matrices in pieces.
class SpreadThreads final : public ThreadPlacement {
 public:
  explicit SpreadThreads(int threads) : ThreadPlacement(pairs_of(threads)) {}

 private:
  static std::vector<NodeThreads> pairs_of(int threads) {
    std::vector<NodeThreads> pairs(divide_up(threads, 2));
    for (int node = 0; node < std::ssize(pairs); ++node)
      pairs[node] = {node, 2 * node, std::min(threads, 2 * node + 2)};
    return pairs;
  }
};

// Stands between the engine and the model, and records logits.
class WatchedModel final : public Model {
 public:
  WatchedModel(Model& model, Coverage& coverage) : model_(model), coverage_(coverage) {}

  // Call it for each request that is added, in order.
  void record_next_in(Outcome& outcome) { outcomes_.push_back(&outcome); }

  bool ended_inside_a_prompt() const { return ended_inside_a_prompt_; }

  std::uint64_t forks = 0;

  int vocab_size() const override { return model_.vocab_size(); }

  void start(const Step& step) override {
    for (const Step::Sequence& sequence : step.sequences) {
      coverage_["sequences beside another adapter"] +=
          sequence.adapter != step.sequences[0].adapter;
      coverage_["states resumed from a snapshot"] +=
          sequence.resumed != sequence.state && sequence.resumed != kNoState;
    }
    coverage_["steps with batch mates"] += step.sequences.front().id != step.sequences.back().id;
    coverage_["steps that end inside a prompt"] += !step.rows.back().read;
    coverage_["steps past a window"] += step.sequences[0].pages[0][0] == kNoPage;
    const std::span<const PageId> narrow = step.sequences[0].pages[1];
    coverage_["steps past a window beside full attention"] +=
        !narrow.empty() && narrow[0] == kNoPage;
    forks += step.forks.size();
    model_.start(step);
  }

  std::optional<RemoteCost> finish(const Step& step) override {
    const std::optional<RemoteCost> cost = model_.finish(step);
    if (!cost) return cost;
    read_.clear();
    for (const Step::Row& row : step.rows) {
      if (!row.read) continue;
      read_.push_back(
          &outcomes_.at(step.sequences[row.sequence].id)->logit_bits[row.position].emplace_back());
    }
    ended_inside_a_prompt_ = !step.rows.back().read;
    return cost;
  }

  void pause() override { model_.pause(); }
  void list_caches(CacheBytes& caches) const override { model_.list_caches(caches); }
  Tensor hidden_states() const override { return model_.hidden_states(); }

  // The engine gets only what it asks for, so that its best tokens are put to the test.
  HostTensor read_logits(int first, std::span<LogitRow> rows) override {
    const int count = static_cast<int>(rows.size());
    const HostTensor logits = model_.logits(first, count);
    for (int row = 0; row < count; ++row) {
      read_[first + row]->resize(logits.columns);
      std::memcpy(read_[first + row]->data(), logits.row(row).data(), logits.row(row).size_bytes());
    }
    const auto whole = std::ranges::count_if(rows, &LogitRow::whole);
    coverage_["rows that gave only their best token"] += count - whole;
    return whole == count ? logits : model_.read_logits(first, rows);
  }

 private:
  Model& model_;
  Coverage& coverage_;
  std::vector<Outcome*> outcomes_;
  std::vector<std::vector<std::uint32_t>*> read_;
  bool ended_inside_a_prompt_ = false;
};

std::string describe(const DraftTree& tree, const DraftCount& count) {
  std::string text = fmt::format("{} of {}:", count.accepted, count.drafted);
  for (int node = 1; node < tree.size(); ++node) {
    text +=
        fmt::format(" {} under {} at {}", tree[node].token, tree[node].parent, tree[node].chance);
  }
  return text;
}

void count_drafts(const StepReport& step, DrafterKind kind, bool trees, const DraftOptions& options,
                  Coverage& coverage) {
  const auto [drafted, accepted] = step.drafts[kind];
  const std::string name = fmt::format("{} {}", kDrafterNames[kind], trees ? "trees" : "chains");
  coverage["tokens accepted in " + name] += accepted;
  coverage["tokens rejected in " + name] += drafted - accepted;
  coverage["drafts beside prompt rows"] += drafted > 0 && step.prefill_rows > 0;
  coverage["drafts beyond a block of logits"] += drafted > Model::kLogitRows;
  coverage["drafts chosen by cost"] += options.fixed_tokens == 0 ? drafted : 0;
}

}  // namespace

ModelSpec first_layers(ModelSpec spec, int count) {
  keep_first_layers(spec, count);
  return spec;
}

std::vector<Outcome> run_trial(const std::filesystem::path& checkpoint, const ModelSpec& spec,
                               const Setting& setting, const std::vector<Arrival>& arrivals,
                               Coverage& coverage) {
  const Blueprint blueprint(Checkpoint(checkpoint), setting.options, spec);
  const Plan plan = make_plan(blueprint, std::int64_t{64} << 30);
  const SchedulerOptions& options = plan.scheduler;
  const DraftOptions& drafts = setting.options.draft;
  const bool trees = drafts.enabled && drafts.width > 1 && options.cache.states.running == 0;
  Cpu cpu(*setting.options.isa, std::make_shared<SpreadThreads>(*setting.options.threads));
  std::optional<cuda::Gpu> gpu;
  if (setting.gpu) gpu.emplace(0, cpu);
  const std::unique_ptr<Backend> host_backend = cpu.open();
  const std::unique_ptr<Backend> gpu_backend = gpu ? gpu->open() : nullptr;
  Backend* backend = gpu ? gpu_backend.get() : host_backend.get();
  Grammars grammars(LazyTokenizer(blueprint.checkpoint), spec.vocab_size);
  MaskWorkers mask_workers({0, 0, 0});

  std::optional<RankTrial> ranks;
  if (setting.network != nullptr)
    ranks.emplace(*setting.network, *backend, blueprint, plan.model, coverage);
  const StageFactory load_stage = [&](Backend& own, LayerRange layers, const ExpertHost& experts) {
    return std::make_unique<SpoiledStage>(own, blueprint, plan.model, layers, StageGroups(),
                                          experts, &own == host_backend.get());
  };
  Wiring wiring = ranks ? ranks->wire(*backend, spec, plan.model)
                        : Wiring{gpu ? load_split(spec, plan.model, *setting.gpu, *gpu_backend,
                                                  *host_backend, load_stage)
                                     : load_stage(*backend, LayerRange::all(spec), {})};
  std::optional<WatchedModel> model;
  wiring.watch = [&](Model& real) -> Model& { return model.emplace(real, coverage); };
  Draws draw(setting.clock_seed);
  double now = 0;
  wiring.clock = [&] { return now += draw.between(0, 100) / 1000.0; };
  // At these rates the layers take 50 ms to read, and 10 ms for a row.
  const ModelCost cost(blueprint.profile);
  const double operations = 100 * cost.trunk(1).operations;
  const double bytes = 20 * cost.trunk(1).bytes;
  Assembly assembly(blueprint, plan, cpu, *backend,
                    {cost, {bytes, operations, 10 * operations, 1e6}}, std::move(wiring));
  StepRunner& runner = assembly.runner();
  auto* speculator = dynamic_cast<TreeSpeculator*>(&assembly.speculator());
  const std::uint64_t shared_while_loading = cpu.pool().tasks_shared();

  std::vector<Outcome> outcomes(arrivals.size());
  std::vector<std::shared_ptr<RequestState>> requests(arrivals.size());
  std::vector<int> submissions(arrivals.size());
  const auto submit = [&](std::size_t index) {
    Outcome& outcome = outcomes[index];
    Request request = arrivals[index].request;
    for (const ScoredToken& scored : outcome.tokens) request.generated.push_back(scored.token);
    const auto sink = [&, index, submission = ++submissions[index]](const Event& event) {
      // The step of a cancelled request may still have been under way.
      if (submission != submissions[index]) return;
      if (speculator != nullptr) {
        outcome.drafts.push_back(describe(speculator->tree_of(*requests[index]), event.draft));
      }
      if (!event.prompt_scores.empty()) outcome.prompt_scores = event.prompt_scores;
      outcome.tokens.insert(outcome.tokens.end(), event.tokens.begin(), event.tokens.end());
      EXPECT_EQ(event.error, "");
      if (event.finish == FinishReason::kStopToken &&
          !arrivals[index].request.rules.grammar.empty()) {
        ++coverage["requests that a grammar ended"];
      }
      if (event.finish) coverage["tokens from the prefix cache"] += event.cached_tokens;
    };
    requests[index] = std::make_shared<RequestState>(request, sink, plan.limits);
    if (requests[index]->rules().active())
      requests[index]->constrain(grammars, setting.late_masks ? &mask_workers : nullptr);
    model->record_next_in(outcome);
    runner.add(requests[index]);
  };

  std::vector<bool> resumed(arrivals.size());
  const int last_arrival = std::ranges::max(arrivals, {}, &Arrival::step).step;
  for (int step = 0; step <= last_arrival || !runner.idle(); ++step) {
    for (std::size_t i = 0; i < arrivals.size(); ++i) {
      if (arrivals[i].step == step) submit(i);
      if (arrivals[i].resumed_after &&
          std::ssize(outcomes[i].tokens) >= arrivals[i].resumed_after && !resumed[i] &&
          !requests[i]->ended()) {
        requests[i]->cancel();
        submit(i);
        resumed[i] = true;
      }
    }
    std::optional<StepReport> ended;
    while (!ended) ended = runner.step();
    runner.scheduler().check_invariants();
    const StepReport& report = *ended;
    if (std::ranges::any_of(requests,
                            [](const auto& request) { return request && request->is_held(); }))
      ++coverage["steps whose mask was late"];
    if (options.stages > 1)
      coverage["steps that overlap"] += runner.scheduler().steps_under_way() > 0;
    if (const int accepted = report.drafts[kGrammar].accepted)
      coverage["tokens accepted in grammar drafts"] += accepted;
    coverage["tokens drafted from a prediction"] += report.drafts[kPrediction].drafted;
    coverage["tokens drafted from earlier replies"] += report.drafts[kHistory].drafted;
    if (drafts.enabled && drafts.ngram) count_drafts(report, kNgram, trees, drafts, coverage);
    if (const auto& learned = blueprint.speculation.learned()) {
      count_drafts(report, learned->kind, trees, drafts, coverage);
    }
    coverage["steps cut short by time"] += model->ended_inside_a_prompt() &&
                                           report.prefill_rows > 0 &&
                                           report.prefill_rows < options.max_prefill_rows;
  }
  EXPECT_EQ(runner.scheduler().pool().pages_in_use(), 0);

  if (const DiskTier* disk = runner.disk())
    coverage["pages and snapshots from the disk"] += disk->restored();
  if (gpu) {
    coverage["graphs replayed"] += gpu->counters().graph_replays;
    coverage["layers left to the CPU"] += std::ssize(spec.layers) - setting.gpu->layers;
    coverage["layers whose experts were left to the CPU"] +=
        setting.gpu->count_host_experts(blueprint.profile);
  }
  if (trees) coverage["branches of drafts"] += model->forks;
  coverage["resumed requests"] += std::count(resumed.begin(), resumed.end(), true);
  coverage["preemptions"] += runner.scheduler().preemptions();
  coverage["evictions"] += runner.scheduler().pool().group(0).evictions();
  coverage["tasks run by other threads"] += cpu.pool().tasks_shared() - shared_while_loading;
  coverage["snapshots evicted"] += runner.scheduler().pool().states().evictions();
  coverage["runs that waited for a state of the same step"] += cpu.counters().dependent_runs;
  coverage["experts with several rows"] += cpu.counters().experts_with_several_rows;
  coverage["rows that chose their keys"] += cpu.counters().sparse_rows;
  coverage["ragged panels"] += cpu.counters().ragged_panels;
  coverage["spans folded by one thread"] += cpu.counters().folded_attention;
  coverage["spans dealt out to threads"] += cpu.counters().split_attention;
  return outcomes;
}

}  // namespace tandem
