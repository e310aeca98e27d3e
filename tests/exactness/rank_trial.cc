#include "exactness/rank_trial.h"

#include <numeric>

#include "assembly/open_cpu.h"
#include "backends/cuda/gpu.h"
#include "cluster/ring/control.h"

namespace tandem {
namespace {

bool is_on_gpu(const Blueprint& blueprint, int rank) {
  return blueprint.options.device.of_rank(rank).kind == DeviceName::kCuda;
}

}  // namespace

RankTrial::RankTrial(Network& network, Backend& backend, const Blueprint& blueprint,
                     const ModelOptions& options, Coverage& coverage)
    : ring_{network, blueprint.options.layout},
      part_(ring_.layout().part_of(0)),
      coverage_(coverage),
      stage_(backend, blueprint, options, part_.layers, ring_.groups(part_.share), {},
             !is_on_gpu(blueprint, 0)),
      worker_(ring_, backend, blueprint.spec, options, part_.layers, stage_) {
  coverage["trials with rank 0 on a GPU"] += is_on_gpu(blueprint, 0);
  Setup setup;
  setup.model.id_or_folder = blueprint.checkpoint.path();
  setup.engine = blueprint.options;
  const int threads = *setup.engine.threads;
  for (int rank = 1; rank < ring_.network().size(); ++rank) {
    // Ranks differ in their kernels and threads. The scalar ones are too slow for more than a few.
    std::vector<Isa> isas = supported_isas();
    if (isas.size() > 1 && (rank > 1 || threads > 1)) isas.erase(isas.begin());
    setup.engine.isa = isas[(threads + rank) % isas.size()];
    setup.engine.threads = 1 + (threads + rank) % 2;
    send_message(ring_.network(), rank, setup);
    send_message(ring_.network(), rank,
                 Assignment{ring_.layout().part_of(rank), options, is_on_gpu(blueprint, rank)});
  }
}

RankTrial::~RankTrial() {
  for (int rank = 1; rank < ring_.network().size(); ++rank) {
    Bytes message;
    ring_.network().receive(rank, message);
    ByteReader in(message);
    coverage_[fmt::format("rows of rank {}", rank)] += in.get<std::uint64_t>();
    coverage_[fmt::format("drafter's rows of rank {}", rank)] += in.get<std::uint64_t>();
    coverage_["bytes from the GPUs of other ranks"] += in.get<std::uint64_t>();
  }
  coverage_["rows of rank 0"] += worker_.layer_rows();
  if (const std::optional<ShardedCache>& shards = stage_.context().shards()) {
    coverage_["partials of a shard"] += shards->counters().partials;
    coverage_["pages fetched from shards"] += shards->counters().fetched_pages;
  }
}

Wiring RankTrial::wire(Backend& backend, const ModelSpec& spec, const ModelOptions& options) {
  Wiring wiring = wire_ring(ring_, backend, spec, options, part_.share, worker_);
  wiring.hand_out = [this, send = wiring.hand_out](const Step& step, const RowDeal& deal,
                                                   const Tensor& inputs) {
    coverage_["drafter's rows of rank 0"] += deal.own_rows().size();
    send(step, deal, inputs);
  };
  return wiring;
}

void follow_trials(Network& network) {
  for (Setup setup; !(setup = receive_message<Setup>(network, 0)).plan_only;) {
    const auto [part, model, on_gpu] = receive_message<Assignment>(network, 0);
    const std::vector<int>& split = setup.engine.layout.layer_split;
    const Checkpoint checkpoint(setup.model.id_or_folder);
    const ModelSpec spec = first_layers(
        without_lost_mtp(read_model_spec(checkpoint, setup.engine.spec_options()), checkpoint),
        std::reduce(split.begin(), split.end()));
    const Blueprint blueprint(checkpoint, setup.engine, spec);
    const Ring ring{network, setup.engine.layout};
    const std::unique_ptr<Cpu> cpu = open_cpu(setup.engine);
    std::optional<cuda::Gpu> gpu;
    if (on_gpu) gpu.emplace(0, *cpu);
    const std::unique_ptr<Backend> backend = gpu ? gpu->open() : cpu->open();
    SpoiledStage stage(*backend, blueprint, model, part.layers, ring.groups(part.share), {},
                       !on_gpu);
    Worker worker(ring, *backend, spec, model, part.layers, stage,
                  Assistance::load(ring, blueprint, model, part, *cpu, *backend));
    worker.run();
    Bytes message;
    ByteWriter out(message);
    out.put(worker.layer_rows());
    out.put(worker.drafter_rows());
    out.put<std::uint64_t>(gpu ? gpu->counters().fetched_bytes.load() : 0);
    network.send(0, message);
  }
}

void end_trials(Network& network) {
  Setup last;
  last.plan_only = true;
  for (int rank = 1; rank < network.size(); ++rank) send_message(network, rank, last);
}

}  // namespace tandem
