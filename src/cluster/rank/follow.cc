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
  Stage stage(rank.cpu(), rank.folder(), rank.spec(), model, part.layers, group);
  const auto drafter =
      load_drafter_share(rank.ring(), {rank.cpu(), rank.folder(), rank.spec(), model, group},
                         read_drafter_spec(rank.spec(), rank.options().draft, model.precision));
  Worker worker(rank.ring(), rank.spec(), model, part.layers, stage, drafter.get());
  Bytes loaded;
  network.send(0, loaded);
  rank.cpu().pool().adopt_caller();
  worker.run();
}

}  // namespace tandem
