#include "assembly/spread_forecast.h"

#include <algorithm>
#include <cmath>

#include "model/sharded_cache.h"

namespace tandem {
namespace {

// What the busiest rank of a group waits for in a step.
struct Transfers {
  double exchanges = 0;
  double bytes = 0;

  void add(double more_bytes, double more_exchanges = 1) {
    bytes += more_bytes;
    exchanges += more_exchanges;
  }
};

class Timetable {
 public:
  Timetable(const Blueprint& blueprint, const Spread& spread, const SampleLoad& load)
      : blueprint_(blueprint),
        spread_(spread),
        layout_(spread.layout),
        load_(load),
        cache_(cache_groups_of(blueprint)) {}

  // A stream's next step starts when its last has been round the ring, or when the slowest stage
  // has served all other groups.
  double streams_rate(int streams) const {
    const int groups = std::min(streams, layout_.stages);
    const SampleStep step{.streams = divide_up(streams, groups), .position = load_.context_tokens};
    double round = 0;
    double slowest = 0;
    for (int stage = 0; stage < layout_.stages; ++stage) {
      const double within = in_stage(stage, step);
      round += within + after_stage(stage, step);
      slowest = std::max({slowest, within, after_stage(stage, step)});
    }
    return streams / std::max(round, groups * slowest);
  }

  double prefill_rate() const {
    const int tokens = load_.prompt_tokens;
    const SchedulerOptions steps = plan_steps(blueprint_);
    const CostModel costs = spread_costs(blueprint_, spread_);
    const double limit = steps.prompts_only.limit(costs.least_seconds(), costs);
    std::vector<double> free_at(layout_.stages);
    std::vector<double> link_free_at(layout_.stages);
    for (RowRun run{.first_read = tokens - 1}; run.position < tokens; run.position += run.rows) {
      run.rows = std::min(steps.max_prefill_rows, tokens - run.position);
      run.rows = std::max(1, costs.rows_within(limit, {}, run));
      double arrival = 0;
      for (int stage = 0; stage < layout_.stages; ++stage) {
        free_at[stage] = std::max(free_at[stage], arrival) + in_stage(stage, {run});
        arrival = link_free_at[stage] =
            std::max(link_free_at[stage], free_at[stage]) + after_stage(stage, {run});
      }
    }
    return tokens / free_at.back();
  }

 private:
  int members(const SampleStep& step) const {
    return step.rows() >= layout_.least_dealt_rows ? layout_.group_size : 1;
  }
  double own_rows(const SampleStep& step) const { return 1.0 * step.rows() / members(step); }
  double hidden_bytes(const SampleStep& step) const {
    return 4.0 * blueprint_.spec.row_size() * own_rows(step);
  }

  // With its exchanges, which nothing overlaps.
  double in_stage(int stage, const SampleStep& step) const {
    const LayerRange layers = spread_.layers_of(stage);
    const int first = stage * layout_.stage_ranks();
    const Link tensor_link = spread_.link_among(first, 1, layout_.tensor_size);
    const Link context_link = spread_.link_among(first, layout_.tensor_size, layout_.group_size);
    double waiting = 0;
    for (int share = 0; share < layout_.tensor_size; ++share) {
      const ModelProfile& profile = blueprint_.profile_of(layout_.tensor_share(first + share));
      Transfers columns;
      Transfers rows;
      for (int index = layers.first; index < layers.end; ++index) {
        const LayerCost& layer = profile.layer(index);
        const auto& [exchanges, sent, received] = layer.gathered;
        columns.add(layer.passes * own_rows(step) * static_cast<double>(std::max(sent, received)),
                    layer.passes * exchanges);
        add_context_transfers(layer, step, rows);
      }
      waiting = std::max(waiting, tensor_link.seconds(columns.bytes, columns.exchanges) +
                                      context_link.seconds(rows.bytes, rows.exchanges));
    }
    return stage_seconds(blueprint_, spread_, stage, layers, step) + waiting +
           (stage == 0 ? around_first_stage(step) : 0);
  }

  void add_context_transfers(const LayerCost& layer, const SampleStep& step, Transfers& all) const {
    const double others = 1 - 1.0 / layout_.group_size;
    const bool dealt = members(step) > 1;
    double gathered_bytes = static_cast<double>(layer.exchanged_bytes);
    for (const CacheSpec& spec : layer.caches) {
      if (cache_[group_for(cache_, spec.window)].shards == 1) continue;
      const PagedCache cache = PagedCache::of(blueprint_.profile.formats.cache, spec.heads);
      const auto token_bytes = static_cast<double>(cache.token_bytes());
      gathered_bytes -= token_bytes;
      if (dealt) all.add(others * own_rows(step) * token_bytes);
      if (step.prompt.rows > 0) {
        const double held = (step.prompt.position + step.prompt.rows) * token_bytes;
        all.add(others * held, std::ceil(held / layout_.group_size / ShardedCache::kFetchBytes));
      }
      if (step.streams == 0) continue;
      if (dealt) all.add(others * step.streams * 4 * spec.heads.query_width());
      const int spans = divide_up(step.position / kSpanTokens + 1, layout_.group_size);
      all.add(4.0 * spec.heads.partial_width() * spans * own_rows(step) * (layout_.group_size - 1));
    }
    if (dealt && gathered_bytes > 0) all.add(others * step.rows() * gathered_bytes);
  }

  // Rank 0 hands out the rows, and collects the logits of streams that sample.
  double around_first_stage(const SampleStep& step) const {
    const Link link = spread_.link_among(0, 1, layout_.stage_ranks());
    const double rows = link.seconds(hidden_bytes(step) * (layout_.stage_ranks() - 1));
    if (layout_.tensor_size == 1) return rows;
    const double logits = 4.0 * blueprint_.spec.vocab_size * (1 - 1.0 / layout_.tensor_size);
    return rows + link.seconds(logits * step.streams, 2);
  }

  double after_stage(int stage, const SampleStep& step) const {
    if (layout_.stages == 1) return 0;
    const int from = stage * layout_.stage_ranks();
    const int to = (stage + 1) % layout_.stages * layout_.stage_ranks();
    return spread_.link_among(from, to - from, 2).seconds(hidden_bytes(step));
  }

  const Blueprint& blueprint_;
  const Spread& spread_;
  const Layout& layout_;
  SampleLoad load_;
  std::vector<CacheGroup> cache_;
};

}  // namespace

SpreadForecast forecast_spread(const Blueprint& blueprint, const Spread& spread,
                               const SampleLoad& load) {
  const Timetable timetable(blueprint, spread, load);
  return {timetable.prefill_rate(), timetable.streams_rate(1),
          timetable.streams_rate(SampleLoad::kStreams)};
}

}  // namespace tandem
