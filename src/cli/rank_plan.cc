#include "cli/rank_plan.h"

#include "base/log.h"
#include "base/units.h"
#include "cluster/front/cluster_job.h"
#include "cluster/front/host_probe.h"

namespace tandem {
namespace {

using Candidate = LayoutSurvey::Candidate;

Outline measure_hosts(const ModelFlags& flags, const FoundModel& found) {
  Setup setup = make_setup(flags, found);
  setup.plan_only = true;
  const Placement placement = Placement::of(found.engine.layout, flags.cluster.hosts);
  check_hosts(flags.cluster, placement);
  return ClusterJob(flags.cluster, placement, setup).outline();
}

Outline imagine_hosts(const Blueprint& blueprint, const RankFacts& each, double gigabits) {
  std::vector ranks(blueprint.options.layout.ranks(), each);
  for (int machine = 0; RankFacts & rank : ranks) {
    rank.machine = machine++;
    rank.links.assign(ranks.size(), Link::ethernet(gigabits));
  }
  Outline outline = outline_plan(blueprint, make_spread(blueprint, ranks));
  outline.alone = each;
  return outline;
}

const Candidate* best_for(LayoutGoal goal, const LayoutSurvey& survey) {
  if (goal == LayoutGoal::kOneStream) return survey.best_for_one_stream();
  return goal == LayoutGoal::kManyStreams ? survey.best_for_many_streams() : survey.best();
}

struct GoalName {
  LayoutGoal goal;
  const char* flag;
  const char* title;
};

constexpr GoalName kGoals[] = {{LayoutGoal::kOneStream, "latency", "best for one stream"},
                               {LayoutGoal::kManyStreams, "throughput", "best for many"},
                               {LayoutGoal::kBalanced, "auto", "best overall"}};

void write_speeds(JsonWriter& json, const SpreadForecast& speeds) {
  json.key("prefill_tokens_per_second").number(static_cast<float>(speeds.prefill));
  json.key("decode_tokens_per_second").number(static_cast<float>(speeds.decode));
  json.key("concurrent_tokens_per_second").number(static_cast<float>(speeds.streams));
}

}  // namespace

Layout choose_layout(const ModelFlags& flags) {
  const FoundModel found = find_config(flags);
  const Outline measured = measure_hosts(flags, found);
  const LayoutSurvey survey({Checkpoint(found.folder), found.engine}, measured.spread.ranks,
                            measured.alone);
  const Candidate* best = best_for(*flags.layout_goal, survey);
  if (best == nullptr) fail("the model fits these hosts in no layout: {}", measured.misfit);
  log_info(
      "taking {}; expect {:.0f} tokens/s of prefill, {:.1f} of decode, and {:.0f} for {} streams",
      describe_layout(best->layout), best->speeds.prefill, best->speeds.decode,
      best->speeds.streams, SampleLoad::kStreams);
  return best->layout;
}

RankPlan::RankPlan(const ModelFlags& flags, const FoundModel& found, const Blueprint& blueprint,
                   const SampleLoad& load)
    : RankPlan(blueprint, measure_hosts(flags, found), flags.layout_goal, load) {}

RankPlan::RankPlan(const Blueprint& blueprint, const RankFacts& each, double gigabits,
                   const SampleLoad& load)
    : RankPlan(blueprint, imagine_hosts(blueprint, each, gigabits), std::nullopt, load) {}

RankPlan::RankPlan(Blueprint blueprint, Outline measured, std::optional<LayoutGoal> goal,
                   const SampleLoad& load)
    : load_(load),
      survey_(blueprint, measured.spread.ranks, measured.alone, load),
      outline_(std::move(measured)) {
  Blueprint single = blueprint;
  single.options.layout = {};
  alone_ = forecast_spread(single, make_spread(single, {outline_.alone}), load);
  if (const Candidate* best = goal ? best_for(*goal, survey_) : nullptr) {
    blueprint.options.layout = best->layout;
    outline_ = outline_plan(blueprint, best->spread);
  }
  const Spread& spread = outline_.spread;
  const int rows = plan_steps(blueprint).max_rows();
  for (int rank = 0; rank < std::ssize(spread.ranks); ++rank) {
    needs_.push_back(
        footprint_of(blueprint, spread.part_of(rank), rows, spread.ranks[rank].threads));
  }
  forecast_ = forecast_spread(blueprint, spread, load);
}

void RankPlan::print_ranks() const {
  constexpr const char* kColumns = "{:<6}{:<16}{:<10}{:>11}{:>14}{:>13}{:>9}{:>8}{:>8}\n";
  fmt::print(kColumns, "rank", "host", "layers", "weights", "KV per token", "host's free",
             "threads", "GB/s", "G op/s");
  for (int rank = 0; const RankFacts& facts : outline_.spread.ranks) {
    const LayerRange layers = outline_.spread.part_of(rank).layers;
    fmt::print(
        kColumns, rank, printable(facts.host) + (facts.is_on_gpu() ? " " + facts.device : ""),
        fmt::format("{}-{}", layers.first, layers.end - 1), format_bytes(needs_[rank].weight_bytes),
        format_bytes(needs_[rank].all_page_bytes() / kPageTokens), format_bytes(facts.memory),
        facts.threads, fmt::format("{:.1f}", facts.rates.bytes_per_second / 1e9),
        fmt::format("{:.0f}", facts.rates.matrix_operations_per_second / 1e9));
    ++rank;
  }
}

void RankPlan::print() const {
  print_ranks();
  fmt::print("\n{:<22}{}\n", "layout", describe_layout(outline_.spread.layout));
  if (const Link link = slowest_link(); link.latency > 0) {
    fmt::print("{:<22}with links of {:.3g} Gbit/s and {:.0f} µs for an exchange, at the slowest\n",
               "", link.bytes_per_second * 8 / 1e9, link.latency * 1e6);
  }
  fmt::print("{:<22}{}\n", "fits on the ranks",
             outline_.misfit.empty()
                 ? fmt::format("yes: a context of {} tokens, and a KV cache that grows to {}",
                               outline_.limits.max_total_tokens, outline_.limits.kv_cache_tokens)
                 : "no: " + outline_.misfit);
  fmt::print(
      "{:<22}{:.0f} tokens/s to read {} tokens, {:.1f} to decode one stream, {:.0f} for {} "
      "streams\n",
      "predicted speed", forecast_.prefill, load_.prompt_tokens, forecast_.decode,
      forecast_.streams, SampleLoad::kStreams);
  fmt::print("{:<22}{:.2f}, {:.2f} and {:.2f} times the speed of rank 0 alone\n", "",
             forecast_.prefill / alone_.prefill, forecast_.decode / alone_.decode,
             forecast_.streams / alone_.streams);
  if (survey_.candidates().size() > 1) print_survey();
}

void RankPlan::print_survey() const {
  constexpr const char* kColumns = "{:>8}{:>12}{:>12}{:>10}{:>12}  {}\n";
  fmt::print("\n");
  fmt::print(kColumns, "prefill", "one stream", "64 streams", "context", "KV tokens", "layout");
  for (const auto& [layout, spread, speeds, context, kv_cache_tokens] : survey_.candidates()) {
    fmt::print(kColumns, fmt::format("{:.0f}", speeds.prefill),
               fmt::format("{:.1f}", speeds.decode), fmt::format("{:.0f}", speeds.streams),
               context > 0 ? std::to_string(context) : "no room", kv_cache_tokens,
               describe_layout(layout));
  }
  fmt::print("\n");
  for (const auto& [goal, flag, title] : kGoals) {
    if (const Candidate* best = best_for(goal, survey_))
      fmt::print("{:<22}{}, which --layout {} takes\n", title, describe_layout(best->layout), flag);
  }
}

void RankPlan::write(JsonWriter& json) const {
  json.key("ranks").begin_array();
  for (int rank = 0; const RankFacts& facts : outline_.spread.ranks) {
    const LayerRange layers = outline_.spread.part_of(rank).layers;
    json.begin_object().key("host").string(facts.host).key("device").string(facts.device);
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
    write_speeds(json.key(name).begin_object(), speeds);
    json.end_object();
  }
  json.key("layout").string(describe_layout(outline_.spread.layout)).key("slowest_link");
  if (const Link link = slowest_link(); link.latency > 0) {
    json.begin_object().key("bytes_per_second").number(static_cast<float>(link.bytes_per_second));
    json.key("latency_seconds").number(static_cast<float>(link.latency)).end_object();
  } else {
    json.null();
  }
  json.key("layouts").begin_array();
  for (const auto& [layout, spread, speeds, context, kv_cache_tokens] : survey_.candidates()) {
    write_speeds(json.begin_object().key("layout").string(describe_layout(layout)), speeds);
    json.key("fits").boolean(context > 0).key("max_total_tokens").integer(context);
    json.key("kv_cache_tokens").integer(kv_cache_tokens).end_object();
  }
  json.end_array().key("best_layouts").begin_object();
  for (const auto& [goal, flag, title] : kGoals) {
    const Candidate* best = best_for(goal, survey_);
    json.key(flag).string_or_null(best != nullptr ? describe_layout(best->layout) : "");
  }
  json.end_object();
}

}  // namespace tandem
