#include "cluster/ring/worker.h"

#include "base/clock.h"

namespace tandem {

Worker::Worker(const Ring& ring, Backend& backend, const ModelSpec& spec,
               const ModelOptions& options, LayerRange range, Trunk& layers, DraftLayer* drafter)
    : ring_(ring),
      backend_(backend),
      wanted_states_(options.hidden_states),
      range_(range),
      layers_(layers),
      drafter_(drafter),
      hidden_(backend.tensor(options.max_rows, spec.row_size())),
      entering_(backend.tensor(options.max_rows, options.hidden_states.width(spec.hidden_size))) {}

void Worker::run() {
  Bytes message;
  do {
    ring_.network.receive(ring_.source(), message);
  } while (take(message));
}

bool Worker::take(const Bytes& message) {
  ByteReader in(message);
  const auto header = in.get<StepHeader>();
  if (header.task == StepHeader::kLeave) {
    ByteWriter(outgoing_).put(header);
    if (!ring_.is_last_stage()) ring_.network.send(ring_.destination(), outgoing_);
    return false;
  }
  get_step(in, step_);
  header.task == StepHeader::kLayers ? run_layers(header, in) : fill_drafter(header, in);
  return true;
}

void Worker::run_layers(StepHeader header, ByteReader& in) {
  const double start = steady_seconds();
  get_rows(in, backend_, hidden_.first_rows(header.rows));
  for_each_entering(wanted_states_, range_.first, entering_.first_rows(header.rows),
                    [&](const Tensor& state) { get_rows(in, backend_, state); });
  layers_.start(step_, hidden_, entering_);
  const Trunk::Output output = *layers_.finish(step_);
  layer_rows_ += header.rows;
  // The first stage's time is rank 0's own.
  if (ring_.stage() > 0) header.cost.seconds += steady_seconds() - start;
  header.cost.sent_bytes += ring_.network.take_sent_bytes();

  ByteWriter out(outgoing_);
  out.put(header);
  if (!ring_.is_last_stage()) put_step(out, step_);
  // Rank 0 needs one copy of a step that was not dealt out, and word from all, so that none lags.
  if (!ring_.is_last_stage() || header.dealt || ring_.member() == 0) {
    put_rows(out, backend_, output.hidden);
    for_each_entering(wanted_states_, range_.end, output.entering,
                      [&](const Tensor& state) { put_rows(out, backend_, state); });
  }
  ring_.network.send(ring_.destination(), outgoing_);
}

void Worker::fill_drafter(const StepHeader& header, ByteReader& in) {
  drafter_->begin(step_);
  get_rows(in, backend_, drafter_->inputs(true).first_rows(header.rows));
  drafter_->run(true);
  drafter_rows_ += header.rows;
}

std::unique_ptr<DraftLayer> load_drafter_share(const Ring& ring, const DraftTarget& target,
                                               const std::optional<DrafterSpec>& drafter) {
  if (ring.stage() > 0 || ring.member() == 0 || !drafter || !drafter->is_autoregressive_layer())
    return nullptr;
  return std::make_unique<DraftLayer>(target, *drafter, target.options.max_rows, 0);
}

}  // namespace tandem
