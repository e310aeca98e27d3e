#include "assembly/assembly.h"

#include "assembly/open_disk_tier.h"

namespace tandem {

Assembly::Assembly(const Blueprint& blueprint, const Plan& plan, Host& host, Backend& backend,
                   CostModel costs, Wiring wiring)
    : model_(backend, blueprint.checkpoint, blueprint.spec, plan.model, std::move(wiring.trunk),
             std::move(wiring.head)),
      speculator_(wiring.speculator
                      ? std::move(wiring.speculator)
                      : blueprint.speculation.load(
                            {host, backend, blueprint.checkpoint, blueprint.spec, plan.model,
                             wiring.group, wiring.hand_out, plan.scheduler.cache.prefix_cache},
                            plan.scheduler)),
      runner_(host, wiring.watch ? wiring.watch(model_) : model_, *speculator_, plan.scheduler,
              std::move(costs), std::move(wiring.clock),
              open_disk_tier(blueprint, plan, host.pool(), model_, *speculator_)) {}

}  // namespace tandem
