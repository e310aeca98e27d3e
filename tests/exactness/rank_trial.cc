#include "exactness/rank_trial.h"

#include <numeric>

#include "assembly/open_cpu.h"
#include "cluster/ring/control.h"

namespace tandem {

RankTrial::RankTrial(Network& network, Backend& backend, const Blueprint& blueprint,
                     const ModelOptions& options, Coverage& coverage)
    : ring_{network, blueprint.options.layout},
      part_(ring_.layout().part_of(0)),
      coverage_(coverage),
      stage_(backend, blueprint, options, part_.layers, ring_.groups(part_.share)),
      worker_(ring_, backend, blueprint.spec, options, part_.layers, stage_) {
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
    send_message(ring_.network(), rank, Assignment{ring_.layout().part_of(rank), options});
  }
}

RankTrial::~RankTrial() {
  for (int rank = 1; rank < ring_.network().size(); ++rank) {
    Bytes message;
    ring_.network().receive(rank, message);
    ByteReader in(message);
    coverage_[fmt::format("rows of rank {}", rank)] += in.get<std::uint64_t>();
    coverage_[fmt::format("drafter's rows of rank {}", rank)] += in.get<std::uint64_t>();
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
    const auto [part, model] = receive_message<Assignment>(network, 0);
    const std::vector<int>& split = setup.engine.layout.layer_split;
    const Checkpoint checkpoint(setup.model.id_or_folder);
    const ModelSpec spec = first_layers(
        without_lost_mtp(read_model_spec(checkpoint, setup.engine.spec_options()), checkpoint),
        std::reduce(split.begin(), split.end()));
    const Blueprint blueprint(checkpoint, setup.engine, spec);
    const Ring ring{network, setup.engine.layout};
    const std::unique_ptr<Device> device = open_cpu(setup.engine);
    const std::unique_ptr<Backend> backend = device->open();
    SpoiledStage stage(*backend, blueprint, model, part.layers, ring.groups(part.share));
    Worker worker(ring, *backend, spec, model, part.layers, stage,
                  Assistance::load(ring, blueprint, model, part, device->host(), *backend));
    worker.run();
    Bytes message;
    ByteWriter out(message);
    out.put(worker.layer_rows());
    out.put(worker.drafter_rows());
    network.send(0, message);
  }
}

void end_trials(Network& network) {
  Setup last;
  last.plan_only = true;
  for (int rank = 1; rank < network.size(); ++rank) send_message(network, rank, last);
}

}  // namespace tandem
