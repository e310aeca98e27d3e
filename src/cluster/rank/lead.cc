#include <cstdlib>
#include <map>

#include "assembly/runtime.h"
#include "base/log.h"
#include "cluster/rank/plan_measurements.h"
#include "cluster/rank/roles.h"
#include "cluster/ring/ring_trunk.h"
#include "model/stage.h"

namespace tandem {
namespace {

Spread meet_ranks(Rank& rank, const Introduction& own, Digests& digests) {
  Network& network = rank.ring().network();
  std::vector<RankOffer> offers;
  for (int other = 0; other < network.size(); ++other) {
    const Introduction each = other == 0 ? own : receive_message<Introduction>(network, other);
    merge_digests(digests, each.digests);
    offers.push_back(each.offer);
  }
  return spread_over_devices(rank.blueprint(), offers);
}

void assign_layers(Rank& rank, const Spread& spread, const Plan& plan, Digests& digests) {
  Network& network = rank.ring().network();
  for (int other = 1; other < network.size(); ++other) {
    send_message(network, other,
                 Assignment{spread.part_of(other), plan.model, spread.ranks[other].is_on_gpu()});
  }
  rank.open_backend(spread.ranks[0].is_on_gpu());
  merge_digests(digests, rank.fetch(spread.part_of(0)));
  for (int other = 1; other < network.size(); ++other) {
    merge_digests(digests, receive_message<Digests>(network, other));
  }
}

[[noreturn]] void tell_plan(Rank& rank, Introduction own, Digests digests, FrontLink& front) {
  const KernelRates alone = measure_for_plan(rank, own.offer.cpu);
  Outline outline = outline_plan(rank.blueprint(), meet_ranks(rank, own, digests));
  outline.alone = outline.spread.ranks.front();
  if (!outline.alone.is_on_gpu()) outline.alone.rates = alone;
  front.outbox().send(outline);
  while (true) front.receive();
}

std::unique_ptr<Generation> submit(Engine& engine, Submission submission, Outbox<Notice>& outbox) {
  const auto sink = [&outbox, id = submission.id](Event event) {
    // An error may come between steps.
    const bool failed = event.finish == FinishReason::kError;
    outbox.hold(Delivery{id, std::move(event)});
    if (failed) outbox.wake();
  };
  try {
    return engine.generate(std::move(submission.request), sink);
  } catch (const Error& error) {
    // The front has checked it, but the context may have shrunk with the job.
    sink({.finish = FinishReason::kError, .error = error.what()});
    return nullptr;
  }
}

[[noreturn]] void take_orders(Engine& engine, FrontLink& front) {
  Outbox<Notice>& outbox = front.outbox();
  front.watch(engine);
  engine.observe([&outbox](const StepReport& step) {
    // The cause is logged. Requests must not end with it, since another job will resume them.
    if (step.failed) std::_Exit(EXIT_FAILURE);
    outbox.send(step);
  });
  std::map<std::uint64_t, std::unique_ptr<Generation>> generations;
  while (true) {
    for (Order& order : front.receive()) {
      if (auto* submission = std::get_if<Submission>(&order)) {
        generations[submission->id] = submit(engine, std::move(*submission), outbox);
      } else {
        generations.erase(std::get<Closure>(order).id);
      }
    }
  }
}

}  // namespace

void lead(Network& network, FrontLink& front) {
  const Setup setup = std::get<Setup>(front.receive().at(0));
  for (int other = 1; other < network.size(); ++other) send_message(network, other, setup);
  Rank rank(network, setup);
  const Introduction own = rank.introduce();
  if (setup.plan_only) tell_plan(rank, own, setup.digests, front);
  Outline outline;
  outline.digests = setup.digests;
  const Spread& spread = outline.spread = meet_ranks(rank, own, outline.digests);
  const Blueprint& blueprint = rank.blueprint();
  const Plan plan = make_plan(blueprint, spread.machines());
  outline.limits = plan.limits;
  outline.most_stages = static_cast<int>(smallest_stages(blueprint.spec).size());
  assign_layers(rank, spread, plan, outline.digests);

  log_info("loading {} layers on {} rank(s)", blueprint.spec.layers.size(), network.size());
  const Ring& ring = rank.ring();
  const auto [layers, ends, share] = spread.part_of(0);
  Stage stage(rank.backend(), blueprint.checkpoint, blueprint.spec, plan.model, layers,
              ring.groups(share));
  rank.keep_weights();
  Worker worker(ring, rank.backend(), blueprint.spec, plan.model, layers, stage);
  Assembly assembly(blueprint, plan, rank.host(), rank.backend(), spread_costs(blueprint, spread),
                    wire_ring(ring, rank.backend(), blueprint.spec, plan.model, share, worker));
  rank.keep_weights();
  Bytes loaded;
  for (int other = 1; other < network.size(); ++other) network.receive(other, loaded);

  LocalEngine engine(assembly.runner(), LazyTokenizer(blueprint.checkpoint), plan.limits);
  log_plan(blueprint, plan);
  front.outbox().send(outline);
  take_orders(engine, front);
}

}  // namespace tandem
