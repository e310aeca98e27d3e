#include <vector>

#include "api/device_json.h"
#include "assembly/cache_advice.h"
#include "assembly/deployment.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/rank_plan.h"
#include "engine/forecast.h"

namespace tandem {
namespace {

// What `serve` would do with these flags on this machine.
struct Outlook {
  ModelSpec spec;
  Precision precision = Precision::kInt8;
  CacheType cache_type = CacheType::kF16;
  ModelCost cost;
  FormatCensus census;
  std::int64_t memory = 0;
  std::optional<Plan> plan;
  std::string misfit;  // why there is no plan
  std::optional<std::string> cache_advice;
  std::string speculation;
  DeviceStatus device;
  std::string device_text;
  std::int64_t gpu_memory = 0;
  std::string kernels;  // of that device
  std::string isa;
  int threads = 0;
  std::vector<NodeThreads> nodes;  // none, unless there are several
  std::vector<KindThreads> kinds;
  KernelRates rates;
  Forecast forecast;  // like all above, of one process here
  std::optional<RankPlan> ranks;

  double flops_per_token() const { return cost.trunk(1).operations + cost.readout(1).operations; }
  double flops_per_context_token() const {
    return cost.attention({.position = 1, .rows = 1}).operations -
           cost.attention({.rows = 1}).operations;
  }
  // Each matrix is cut between the nodes as the threads are.
  std::int64_t weight_bytes_on(const NodeThreads& node) const {
    return cost.weight_bytes() * (node.end - node.first) / threads;
  }
  std::vector<Precision> precisions() const {
    std::vector all{Precision::kF32, Precision::kBf16, Precision::kInt8, Precision::kInt4};
    if (spec.quantized) all.push_back(Precision::kStored);
    return all;
  }
  bool fits_at(Precision other) const { return least_memory(spec, other) < memory + gpu_memory; }
};

Outlook make_outlook(const ModelFlags& flags, const PlanFlags& plan_flags) {
  const std::optional<double> link_gigabits = plan_flags.link_gigabits;
  const FoundModel found = find_config(flags);
  const Blueprint blueprint(Checkpoint(found.folder), found.engine);
  Blueprint alone = blueprint;
  alone.options.layout = {};
  // Ranks open their GPUs themselves.
  if (link_gigabits || flags.has_ranks()) alone.options.device.names = {{DeviceName::kCpu}};
  const Deployment deployment(alone);
  Outlook outlook{.spec = blueprint.spec,
                  .precision = blueprint.options.precision,
                  .cache_type = blueprint.profile.formats.cache,
                  .cost = ModelCost(blueprint.profile),
                  .census = blueprint.profile.census,
                  .memory = deployment.host_memory(),
                  .speculation = blueprint.speculation.describe()};
  for (const std::string& warning : outlook.spec.warnings) log_warning("{}", warning);
  if (const auto line = outlook.census.describe_widened()) log_warning("{}", *line);
  try {
    outlook.plan = deployment.plan();
  } catch (const Error& error) {
    outlook.misfit = error.what();
  }
  outlook.device = deployment.status(outlook.plan ? &*outlook.plan : nullptr);
  outlook.device_text = deployment.describe();
  if (!deployment.gpu_trouble().empty())
    outlook.device_text += ", since " + deployment.gpu_trouble();
  if (deployment.has_gpu()) outlook.gpu_memory = deployment.gpu_memory();
  outlook.kernels = deployment.device().kernels_name();
  outlook.isa = deployment.cpu().kernels_name();
  outlook.threads = deployment.cpu().threads();
  const auto nodes = deployment.cpu().pool().placement().nodes();
  if (nodes.size() > 1) outlook.nodes.assign(nodes.begin(), nodes.end());
  const auto kinds = deployment.cpu().pool().placement().kinds();
  outlook.kinds.assign(kinds.begin(), kinds.end());
  outlook.rates = deployment.measure_rates();
  if (outlook.plan)
    outlook.cache_advice = advise_int8_cache(blueprint, *outlook.plan, outlook.rates);
  outlook.forecast =
      make_forecast({outlook.cost, outlook.rates}, plan_steps(deployment.blueprint()));
  if (link_gigabits) {
    const RankFacts each{"like this one", 0, outlook.memory, outlook.threads, outlook.rates};
    outlook.ranks.emplace(blueprint, each, *link_gigabits, plan_flags.load);
  } else if (flags.has_ranks()) {
    outlook.ranks.emplace(flags, found, blueprint, plan_flags.load);
  }
  return outlook;
}

template <typename... Args>
void print_row(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{:<22}{}\n", label, fmt::format(format, std::forward<Args>(args)...));
}

void print_memory(const Outlook& outlook) {
  print_row("device", "{}", outlook.device_text);
  print_row("memory available", "{}{}", format_bytes(outlook.memory),
            outlook.gpu_memory > 0 ? ", and the GPU's" : "");
  for (const Precision precision : outlook.precisions()) {
    print_row(fmt::format("  needed at {}", precision_name(precision)), "{}{}",
              format_bytes(least_memory(outlook.spec, precision)),
              outlook.fits_at(precision) ? "" : ", too much");
  }
  const std::string label = fmt::format("fits at {}", precision_name(outlook.precision));
  if (const auto& plan = outlook.plan) {
    print_row(label, "yes: a context of {} tokens, and a KV cache that grows to {} ({})",
              plan->limits.max_total_tokens, plan->limits.kv_cache_tokens,
              format_bytes(plan->cache_bytes));
    if (plan->paged_bytes > 0) print_row("", "{}", describe_paging(*plan));
    for (const CacheGroup& group : std::span(plan->model.cache).subspan(1)) {
      print_row("", "layers with a window of {} tokens keep {} of them", *group.window,
                group.pages * kPageTokens);
    }
    if (const StateCounts& states = plan->scheduler.cache.states; states.running > 0) {
      print_row("", "recurrent states for {} sequences and {} snapshots ({})", states.running,
                states.snapshots, format_bytes(plan->state_bytes));
    }
  } else {
    print_row(label, "no: {}", outlook.misfit);
  }
}

void print_text(const Outlook& outlook, const std::string& model) {
  const auto& [prompts_only, beside_a_stream, prefill, decode] = outlook.forecast;
  print_row("model", "{} ({}, {} layers)", printable(model), outlook.spec.family,
            outlook.cost.layers());
  print_row("parameters", "{}, of which {} are active for a token",
            format_count(outlook.cost.parameters()),
            format_count(outlook.cost.active_parameters()));
  if (outlook.precision == Precision::kStored) {
    print_row("stored as", "{}: {}", printable(outlook.spec.quantized->quantization.name),
              outlook.census.describe());
  }
  print_row("FLOPs per token", "{}, and {} for each token of context",
            format_count(outlook.flops_per_token()),
            format_count(outlook.flops_per_context_token()));
  print_row("KV cache per token", "{}", format_bytes(outlook.cost.kv_bytes_per_token()));
  if (outlook.cost.state_bytes() > 0) {
    print_row("state per sequence", "{}", format_bytes(outlook.cost.state_bytes()));
  }
  fmt::print("\n");
  if (outlook.ranks) {
    outlook.ranks->print();
    return print_row("speculation", "{}", outlook.speculation);
  }
  print_memory(outlook);
  fmt::print("\n");
  print_row("measured here",
            "{:.1f} GB/s of weights, {:.0f} G op/s in matrices, {:.0f} in attention",
            outlook.rates.bytes_per_second / 1e9, outlook.rates.matrix_operations_per_second / 1e9,
            outlook.rates.attention_operations_per_second / 1e9);
  print_row("", "{} kernels, {} thread(s)", outlook.kernels, outlook.threads);
  for (const NodeThreads& node : outlook.nodes) {
    print_row(fmt::format("NUMA node {}", node.node),
              "{} thread(s), and the {} of weights that they read", node.end - node.first,
              format_bytes(outlook.weight_bytes_on(node)));
  }
  for (const KindThreads& kind : outlook.kinds) {
    print_row(kind.first == 0 ? "fast cores" : "slower cores",
              "{} thread(s) on {} core(s), taken to run at {}% of the top speed",
              kind.end - kind.first, kind.cores, kind.speed);
  }
  print_row("prefill budget", "{} tokens a step ({:.0f} ms), or {} beside a stream ({:.0f} ms)",
            prompts_only.tokens, 1000 * prompts_only.seconds, beside_a_stream.tokens,
            1000 * beside_a_stream.seconds);
  print_row("speculation", "{}", outlook.speculation);
  print_row("expected speed",
            "{:.0f} tokens/s to read {} tokens, {:.1f} to decode one stream without drafts",
            prefill, Forecast::kPromptTokens, decode);
  if (outlook.cache_advice) print_row("for long contexts", "{}", *outlook.cache_advice);
}

void write_memory(JsonWriter& json, const Outlook& outlook) {
  json.key("available_memory_bytes")
      .integer(outlook.memory)
      .key("memory_by_precision")
      .begin_object();
  for (const Precision precision : outlook.precisions()) {
    json.key(precision_name(precision)).begin_object();
    json.key("weight_bytes")
        .integer(ModelCost(ModelProfile(outlook.spec, Formats::of(precision))).weight_bytes());
    json.key("needed_bytes").integer(least_memory(outlook.spec, precision));
    json.key("fits").boolean(outlook.fits_at(precision)).end_object();
  }
  const std::string& misfit = outlook.ranks ? outlook.ranks->outline().misfit : outlook.misfit;
  const bool fits = misfit.empty();
  const EngineLimits limits =
      outlook.ranks ? outlook.ranks->outline().limits : outlook.plan.value_or(Plan()).limits;
  json.end_object().key("fits").boolean(fits).key("misfit").string_or_null(misfit);
  json.key("paged_bytes").integer(outlook.plan && !outlook.ranks ? outlook.plan->paged_bytes : 0);
  json.key("max_total_tokens");
  fits ? json.integer(limits.max_total_tokens) : json.null();
  json.key("kv_cache_tokens");
  fits ? json.integer(limits.kv_cache_tokens) : json.null();
}

void write_nodes(JsonWriter& json, const Outlook& outlook) {
  json.key("numa_nodes").begin_array();
  for (const NodeThreads& node : outlook.nodes) {
    json.begin_object().key("node").integer(node.node).key("threads").integer(node.end -
                                                                              node.first);
    json.key("weight_bytes").integer(outlook.weight_bytes_on(node)).end_object();
  }
  json.end_array();
}

void write_core_kinds(JsonWriter& json, const Outlook& outlook) {
  json.key("core_kinds").begin_array();
  for (const KindThreads& kind : outlook.kinds) {
    json.begin_object().key("cores").integer(kind.cores);
    json.key("threads").integer(kind.end - kind.first);
    json.key("speed_percent").integer(kind.speed).end_object();
  }
  json.end_array();
}

void print_json(const Outlook& outlook, const std::string& model) {
  const auto& [prompts_only, beside_a_stream, prefill, decode] = outlook.forecast;
  JsonWriter json;
  json.begin_object().key("model").string(model).key("family").string(outlook.spec.family);
  json.key("speculation").string(outlook.speculation);
  json.key("precision").string(precision_name(outlook.precision));
  json.key("kv_cache_type").string(cache_type_name(outlook.cache_type));
  json.key("kv_cache_advice")
      .string_or_null(outlook.ranks ? "" : outlook.cache_advice.value_or(""));
  json.key("isa").string(outlook.isa);
  write_device(json, outlook.device);
  const std::pair<std::string_view, std::int64_t> counts[] = {
      {"threads", outlook.threads},
      {"parameters", outlook.cost.parameters()},
      {"active_parameters", outlook.cost.active_parameters()},
      {"flops_per_token", static_cast<std::int64_t>(outlook.flops_per_token())},
      {"flops_per_context_token", static_cast<std::int64_t>(outlook.flops_per_context_token())},
      {"kv_bytes_per_token", outlook.cost.kv_bytes_per_token()},
      {"state_bytes_per_sequence", outlook.cost.state_bytes()},
      {"max_batch_prefill_tokens", prompts_only.tokens},
      {"prefill_tokens_beside_a_stream", beside_a_stream.tokens}};
  for (const auto& [name, count] : counts) json.key(name).integer(count);
  write_memory(json, outlook);
  write_nodes(json, outlook);
  write_core_kinds(json, outlook);
  if (outlook.ranks) outlook.ranks->write(json);
  const std::pair<std::string_view, double> rates[] = {
      {"step_ms", 1000 * prompts_only.seconds},
      {"step_ms_beside_a_stream", 1000 * beside_a_stream.seconds},
      {"weight_bytes_per_second", outlook.rates.bytes_per_second},
      {"matrix_operations_per_second", outlook.rates.matrix_operations_per_second},
      {"attention_operations_per_second", outlook.rates.attention_operations_per_second},
      {"prefill_tokens_per_second", prefill},
      {"decode_tokens_per_second", decode}};
  for (const auto& [name, rate] : rates) json.key(name).number(static_cast<float>(rate));
  fmt::print("{}\n", json.end_object().text());
}

}  // namespace

void run_plan(const ModelFlags& model, const PlanFlags& flags) {
  (flags.json ? print_json : print_text)(make_outlook(model, flags), model.model);
}

}  // namespace tandem
