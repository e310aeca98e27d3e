#include "cli/rank_plan.h"

#include "base/log.h"
#include "base/units.h"
#include "cluster/front/cluster_job.h"
#include "cluster/front/host_probe.h"

namespace tandem {

RankPlan::RankPlan(const ModelFlags& flags, const FoundModel& found, const Blueprint& blueprint) {
  Setup setup = make_setup(flags, found);
  setup.plan_only = true;
  const Placement placement = Placement::of(found.engine.layout, flags.cluster.hosts);
  check_hosts(flags.cluster, placement);
  outline_ = ClusterJob(flags.cluster, placement, setup).outline();
  estimate(blueprint);
}

RankPlan::RankPlan(const Blueprint& blueprint, const RankFacts& each, double gigabits)
    : gigabits_(gigabits) {
  std::vector ranks(blueprint.options.layout.ranks(), each);
  for (int machine = 0; RankFacts & rank : ranks) rank.machine = machine++;
  outline_ = outline_plan(blueprint, make_spread(blueprint, ranks));
  estimate(blueprint);
}

void RankPlan::estimate(const Blueprint& blueprint) {
  const Spread& spread = outline_.spread;
  const int rows = plan_steps(blueprint).max_rows();
  for (int rank = 0; rank < std::ssize(spread.ranks); ++rank) {
    needs_.push_back(
        footprint_of(blueprint, spread.part_of(rank), rows, spread.ranks[rank].threads));
  }
  forecast_ = forecast_spread(blueprint, spread, gigabits_ ? Link::ethernet(*gigabits_) : Link());
  Blueprint single = blueprint;
  single.options.layout = {};
  alone_ = forecast_spread(single, make_spread(single, {spread.ranks.front()}), {});
}

void RankPlan::print() const {
  constexpr const char* kColumns = "{:<6}{:<16}{:<10}{:>11}{:>14}{:>13}{:>9}{:>8}{:>8}\n";
  fmt::print(kColumns, "rank", "host", "layers", "weights", "KV per token", "host's free",
             "threads", "GB/s", "G op/s");
  for (int rank = 0; const RankFacts& facts : outline_.spread.ranks) {
    const LayerRange layers = outline_.spread.part_of(rank).layers;
    fmt::print(
        kColumns, rank, printable(facts.host), fmt::format("{}-{}", layers.first, layers.end - 1),
        format_bytes(needs_[rank].weight_bytes),
        format_bytes(needs_[rank].all_page_bytes() / kPageTokens), format_bytes(facts.memory),
        facts.threads, fmt::format("{:.1f}", facts.rates.bytes_per_second / 1e9),
        fmt::format("{:.0f}", facts.rates.matrix_operations_per_second / 1e9));
    ++rank;
  }
  fmt::print("\n{:<22}{}\n", "fits on the ranks",
             outline_.misfit.empty()
                 ? fmt::format("yes: a context of {} tokens, and a KV cache that grows to {}",
                               outline_.limits.max_total_tokens, outline_.limits.kv_cache_tokens)
                 : "no: " + outline_.misfit);
  fmt::print(
      "{:<22}{:.0f} tokens/s to read {} tokens, {:.1f} to decode one stream, {:.0f} for {} "
      "streams\n",
      "predicted speed", forecast_.prefill, SpreadForecast::kPromptTokens, forecast_.decode,
      forecast_.streams, SpreadForecast::kStreams);
  fmt::print(
      "{:<22}{}\n", "",
      gigabits_ ? fmt::format("with links of {} Gbit/s", *gigabits_) : "if transfers take no time");
  fmt::print("{:<22}{:.2f}, {:.2f} and {:.2f} times the speed of rank 0 alone\n", "",
             forecast_.prefill / alone_.prefill, forecast_.decode / alone_.decode,
             forecast_.streams / alone_.streams);
}

void RankPlan::write(JsonWriter& json) const {
  json.key("ranks").begin_array();
  for (int rank = 0; const RankFacts& facts : outline_.spread.ranks) {
    const LayerRange layers = outline_.spread.part_of(rank).layers;
    json.begin_object().key("host").string(facts.host);
    const std::pair<std::string_view, std::int64_t> counts[] = {
        {"first_layer", layers.first},
        {"layers", layers.size()},
        {"threads", facts.threads},
        {"weight_bytes", needs_[rank].weight_bytes},
        {"kv_bytes_per_token", needs_[rank].all_page_bytes() / kPageTokens},
        {"available_memory_bytes", facts.memory}};
    for (const auto& [name, count] : counts) json.key(name).integer(count);
    json.key("weight_bytes_per_second").number(static_cast<float>(facts.rates.bytes_per_second));
    json.key("matrix_operations_per_second")
        .number(static_cast<float>(facts.rates.matrix_operations_per_second));
    json.end_object();
    ++rank;
  }
  json.end_array();
  for (const auto& [name, speeds] :
       {std::pair("predicted", forecast_), {"predicted_alone", alone_}}) {
    json.key(name).begin_object();
    json.key("prefill_tokens_per_second").number(static_cast<float>(speeds.prefill));
    json.key("decode_tokens_per_second").number(static_cast<float>(speeds.decode));
    json.key("concurrent_tokens_per_second").number(static_cast<float>(speeds.streams));
    json.end_object();
  }
}

}  // namespace tandem
