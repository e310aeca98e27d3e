#include "exactness/rank_trial.h"

#include <numeric>

#include "cluster/ring/control.h"

namespace tandem {

RankTrial::RankTrial(const DraftTarget& target, const Setting& setting, Coverage& coverage)
    : ring_{*setting.network, setting.layout},
      coverage_(coverage),
      stage_(target.cpu, target.folder, target.spec, target.options,
             {0, setting.layout.layer_split[0]}, ring_.group()),
      worker_(ring_, target.spec, target.options, {0, setting.layout.layer_split[0]}, stage_) {
  Setup setup;
  setup.model.id_or_folder = target.folder;
  setup.engine.layout = setting.layout;
  setup.engine.draft.enabled = setting.drafter.has_value();
  if (setting.drafter) setup.engine.draft.drafter = setting.drafter->folder;
  for (const AdapterSpec& adapter : target.spec.adapters)
    setup.engine.adapters.push_back(adapter.source);
  const auto split = setting.layout.layer_split.begin();
  for (int rank = 1; rank < ring_.network.size(); ++rank) {
    // Ranks differ in their kernels and threads. The scalar ones are too slow for more than a few.
    std::vector<Isa> isas = supported_isas();
    if (isas.size() > 1 && (rank > 1 || setting.threads > 1)) isas.erase(isas.begin());
    setup.engine.isa = isas[(setting.threads + rank) % isas.size()];
    setup.engine.threads = 1 + (setting.threads + rank) % 2;
    const int stage = rank / setting.layout.group_size;
    const LayerRange layers{std::reduce(split, split + stage),
                            std::reduce(split, split + stage + 1)};
    send_message(ring_.network, rank, setup);
    send_message(ring_.network, rank, Assignment{{layers}, target.options});
  }
}

RankTrial::~RankTrial() {
  for (int rank = 1; rank < ring_.network.size(); ++rank) {
    Bytes message;
    ring_.network.receive(rank, message);
    ByteReader in(message);
    coverage_[fmt::format("rows of rank {}", rank)] += in.get<std::uint64_t>();
    coverage_[fmt::format("drafter's rows of rank {}", rank)] += in.get<std::uint64_t>();
  }
  coverage_["rows of rank 0"] += worker_.layer_rows();
}

std::unique_ptr<Trunk> RankTrial::make_trunk(DraftTarget& target) {
  auto trunk = std::make_unique<RingTrunk>(ring_, target.spec, target.options, worker_);
  target.group = ring_.group();
  target.hand_out = [this, send = trunk->drafter_hand_out()](const Step& step, const RowDeal& deal,
                                                             const Tensor& inputs) {
    coverage_["drafter's rows of rank 0"] += deal.own_rows().size();
    send(step, deal, inputs);
  };
  return trunk;
}

void follow_trials(Network& network) {
  for (Setup setup; !(setup = receive_message<Setup>(network, 0)).plan_only;) {
    const auto [part, model] = receive_message<Assignment>(network, 0);
    const std::vector<int>& split = setup.engine.layout.layer_split;
    const std::filesystem::path folder = setup.model.id_or_folder;
    const ModelSpec spec = first_layers(read_model_spec(folder, setup.engine.spec_options()),
                                        std::reduce(split.begin(), split.end()));
    const Ring ring{network, setup.engine.layout};
    Cpu cpu = make_cpu(setup.engine);
    SpoiledStage stage(cpu, folder, spec, model, part.layers, ring.group());
    const auto drafter =
        load_drafter_share(ring, {cpu, folder, spec, model, ring.group()},
                           read_drafter_spec(spec, setup.engine.draft, model.precision));
    Worker worker(ring, spec, model, part.layers, stage, drafter.get());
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
