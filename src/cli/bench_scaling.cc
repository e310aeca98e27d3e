#include "cli/bench_scaling.h"

#include <cstdio>

#include "api/device_json.h"
#include "assembly/open_cpu.h"
#include "base/topology.h"
#include "cli/bench_workload.h"
#include "cli/loaded_model.h"

namespace tandem {
namespace {

struct ScalingRow {
  int threads = 0;
  int streams = 0;
  double prefill = 0;
  double decode = 0;
  double batched = 0;
  std::optional<double> serial_share;  // unless a GPU or ranks do some of the work
  DeviceStatus device;
};

struct ScalingSubject {
  std::string_view model;
  std::string_view precision;
  std::string_view cache_type;
  std::string_view isa;
  int ranks = 1;
  ProcessorSummary processor = summarize_processor();
};

ScalingRow measure_row(const ModelFlags& model, const FoundModel& found, BenchFlags flags) {
  const auto pool = model.has_ranks() ? nullptr : start_threads(found.engine);
  if (pool) pool->start_timing();
  LoadedModel loaded(model, found, pool);
  flags.streams = streams_that_fit(flags, loaded.engine().limits());
  Workload workload(loaded.engine(), flags, pool.get());
  ScalingRow row{.threads = *model.engine.threads,
                 .streams = flags.streams,
                 .prefill = workload.prefill_rate(),
                 .decode = workload.decode(1).rate,
                 .device = loaded.engine().device()};
  const Workload::Decoding batched = workload.decode(flags.streams);
  row.batched = batched.rate;
  if (pool && row.device.layers == 0) row.serial_share = batched.serial_share;
  return row;
}

void print_scaling_head(const ScalingSubject& subject, const ScalingRow& first,
                        const BenchFlags& flags) {
  const auto& [name, cores, numa_nodes] = subject.processor;
  fmt::print("Tandem {}: {} at {} with an {} cache, in {} process(es)\n", TANDEM_VERSION,
             subject.model, subject.precision, subject.cache_type, subject.ranks);
  fmt::print("{}: {} core(s), {} NUMA node(s), {} kernels\n", name, cores, numa_nodes, subject.isa);
  const DeviceStatus& device = first.device;
  if (device.layers > 0) fmt::print("{} layers on {}, {}\n", device.layers, device.id, device.name);
  fmt::print("Tokens a second, and the speed-up over {} thread(s):\n\n", first.threads);
  fmt::print("| threads | {:>18} | {:>18} | {:>18} | serial share |\n",
             fmt::format("prefill of {}", flags.prompt_tokens), "decode, 1 stream",
             fmt::format("{} streams", first.streams));
  fmt::print("|{0:->9}|{0:->20}|{0:->20}|{0:->20}|{0:->14}|\n", ':');
}

void print_scaling_row(const ScalingRow& row, const ScalingRow& first) {
  fmt::print("| {:>7} |", row.threads);
  for (const auto rate : {&ScalingRow::prefill, &ScalingRow::decode, &ScalingRow::batched}) {
    fmt::print(" {:>10.1f} {:>6.2f}x |", row.*rate, row.*rate / first.*rate);
  }
  fmt::print(" {:>12} |\n",
             row.serial_share ? fmt::format("{:.2f}%", 100 * *row.serial_share) : "-");
  std::fflush(stdout);
}

void print_scaling_json(const ScalingSubject& subject, std::span<const ScalingRow> rows,
                        const BenchFlags& flags) {
  JsonWriter json;
  json.begin_object().key("version").string(TANDEM_VERSION).key("model").string(subject.model);
  json.key("precision").string(subject.precision).key("isa").string(subject.isa);
  json.key("kv_cache_type").string(subject.cache_type);
  json.key("processor").string(subject.processor.name);
  json.key("cores").integer(subject.processor.cores);
  json.key("numa_nodes").integer(subject.processor.numa_nodes);
  write_device(json, rows.front().device);
  json.key("ranks").integer(subject.ranks).key("prompt_tokens").integer(flags.prompt_tokens);
  json.key("output_tokens").integer(flags.output_tokens).key("scaling").begin_array();
  for (const ScalingRow& row : rows) {
    json.begin_object().key("threads").integer(row.threads).key("streams").integer(row.streams);
    json.key("prefill_tokens_per_second").number(static_cast<float>(row.prefill));
    json.key("decode_tokens_per_second").number(static_cast<float>(row.decode));
    json.key("batched_decode_tokens_per_second").number(static_cast<float>(row.batched));
    json.key("serial_share");
    row.serial_share ? json.number(static_cast<float>(*row.serial_share)) : json.null();
    json.end_object();
  }
  fmt::print("{}\n", json.end_array().end_object().text());
}

}  // namespace

void run_scaling_bench(ModelFlags model, const BenchFlags& flags) {
  FoundModel found = find_checkpoint(model);
  const Blueprint blueprint(Checkpoint(found.folder), found.engine);
  const ScalingSubject subject{model.model, precision_name(blueprint.options.precision),
                               cache_type_name(blueprint.profile.formats.cache),
                               isa_name(found.engine.isa.value_or(supported_isas().back())),
                               model.engine.layout.ranks()};
  std::vector<ScalingRow> rows;
  for (const int threads : flags.thread_counts) {
    model.engine.threads = found.engine.threads = threads;
    rows.push_back(measure_row(model, found, flags));
    if (flags.json) continue;
    if (rows.size() == 1) print_scaling_head(subject, rows.front(), flags);
    print_scaling_row(rows.back(), rows.front());
  }
  if (flags.json) print_scaling_json(subject, rows, flags);
}

}  // namespace tandem
