#include "cluster/rank/rank.h"
#include "cluster/rank/roles.h"
#include "cluster/ring/worker.h"
#include "model/stage.h"

namespace tandem {

void follow(Network& network) {
  Rank rank(network, receive_message<Setup>(network, 0));
  send_message(network, 0, rank.introduce());
  const auto [part, model] = receive_message<Assignment>(network, 0);
  send_message(network, 0, rank.fetch(part));

  const ContextGroup group = rank.ring().group();
  const Blueprint& blueprint = rank.blueprint();
  Stage stage(rank.backend(), blueprint.checkpoint, blueprint.spec, model, part.layers, group);
  rank.keep_weights();
  const auto drafter = load_drafter_share(
      rank.ring(),
      {rank.host(), rank.backend(), blueprint.checkpoint, blueprint.spec, model, group},
      blueprint.speculation.learned());
  Worker worker(rank.ring(), rank.backend(), blueprint.spec, model, part.layers, stage,
                drafter.get());
  rank.keep_weights();
  Bytes loaded;
  network.send(0, loaded);
  rank.host().pool().adopt_caller();
  worker.run();
}

}  // namespace tandem
