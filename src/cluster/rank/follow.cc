#include "cluster/rank/plan_measurements.h"
#include "cluster/rank/roles.h"
#include "cluster/ring/worker.h"
#include "model/stage.h"

namespace tandem {

void follow(Network& network) {
  const Setup setup = receive_message<Setup>(network, 0);
  Rank rank(network, setup);
  Introduction own = rank.introduce();
  if (setup.plan_only) measure_for_plan(rank, own.offer.cpu);
  send_message(network, 0, own);
  const auto [part, model, on_gpu] = receive_message<Assignment>(network, 0);
  rank.open_backend(on_gpu);
  send_message(network, 0, rank.fetch(part));

  const Ring& ring = rank.ring();
  const Blueprint& blueprint = rank.blueprint();
  Stage stage(rank.backend(), blueprint.checkpoint, blueprint.spec, model, part.layers,
              ring.groups(part.share));
  rank.keep_weights();
  Worker worker(ring, rank.backend(), blueprint.spec, model, part.layers, stage,
                Assistance::load(ring, blueprint, model, part, rank.host(), rank.backend()));
  rank.keep_weights();
  Bytes loaded;
  network.send(0, loaded);
  rank.host().pool().adopt_caller();
  worker.run();
}

}  // namespace tandem
