#include "cluster/ring/worker.h"

#include "base/clock.h"
#include "model/model.h"

namespace tandem {

Worker::Worker(const Ring& ring, Backend& backend, const ModelSpec& spec,
               const ModelOptions& options, LayerRange range, Trunk& layers, Assistance assistance)
    : ring_(ring),
      backend_(backend),
      wanted_states_(options.hidden_states),
      range_(range),
      layers_(layers),
      assistance_(std::move(assistance)),
      hidden_size_(spec.hidden_size),
      hidden_(backend.tensor(options.max_rows, spec.row_size())),
      entering_(backend.tensor(options.max_rows, options.hidden_states.width(spec.hidden_size))) {}

void Worker::run() {
  Bytes message;
  do {
    ring_.network().receive(ring_.source(), message);
  } while (take(message));
}

bool Worker::take(const Bytes& message) {
  ByteReader in(message);
  const auto header = in.get<StepHeader>();
  if (header.task == StepHeader::kLeave) {
    ByteWriter(outgoing_).put(header);
    if (!ring_.is_last_stage()) ring_.network().send(ring_.destination(), outgoing_);
    return false;
  }
  if (header.task == StepHeader::kLayers) run_layers(header, in);
  if (header.task == StepHeader::kDrafter) fill_drafter(header, in);
  if (header.task == StepHeader::kHead) run_head(header, in);
  return true;
}

void Worker::run_layers(StepHeader header, ByteReader& in) {
  const double start = steady_seconds();
  get_step(in, step_);
  get_rows(in, backend_, hidden_.first_rows(header.rows));
  for_each_entering(wanted_states_, range_.first, entering_.first_rows(header.rows),
                    [&](const Tensor& state) { get_rows(in, backend_, state); });
  layers_.start(step_, hidden_, entering_);
  const Trunk::Output output = *layers_.finish(step_);
  layer_rows_ += header.rows;
  // The first stage's time is rank 0's own.
  if (ring_.stage() > 0) header.cost.seconds += steady_seconds() - start;
  header.cost.sent_bytes += ring_.network().take_sent_bytes();

  ByteWriter out(outgoing_);
  out.put(header);
  if (!ring_.is_last_stage()) put_step(out, step_);
  // Rank 0 needs one copy of each row, and word from all, so that none lags.
  if (!ring_.is_last_stage() || ring_.returns_rows(ring_.network().rank(), header.dealt)) {
    put_rows(out, backend_, output.hidden);
    for_each_entering(wanted_states_, range_.end, output.entering,
                      [&](const Tensor& state) { put_rows(out, backend_, state); });
  }
  ring_.network().send(ring_.destination(), outgoing_);
}

void Worker::fill_drafter(const StepHeader& header, ByteReader& in) {
  DraftLayer& drafter = *assistance_.drafter;
  get_step(in, step_);
  drafter.begin(step_);
  get_rows(in, backend_, drafter.inputs(true).first_rows(header.rows));
  drafter.run(true);
  drafter_rows_ += header.rows;
}

void Worker::run_head(const StepHeader& header, ByteReader& in) {
  std::array<LogitRow, Model::kLogitRows> room;
  const auto rows = std::span(room).first(header.rows);
  const Tensor states = hidden_.first_rows(header.rows).slice_columns(0, hidden_size_);
  in.get_all(rows);
  get_rows(in, backend_, states);
  assistance_.head->read_logits(states, rows);
}

Assistance Assistance::load(const Ring& ring, const Blueprint& blueprint,
                            const ModelOptions& options, const ModelPart& part, Host& host,
                            Backend& backend) {
  Assistance loaded;
  const std::optional<DrafterSpec>& drafter = blueprint.speculation.learned();
  if (ring.stage() == 0 && ring.share() == 0 && drafter && drafter->is_autoregressive_layer()) {
    const DraftTarget target{host,           backend, blueprint.checkpoint,
                             blueprint.spec, options, ring.context_group()};
    loaded.drafter = std::make_unique<DraftLayer>(target, *drafter, options.max_rows, 0);
  }
  if (part.ends) {
    loaded.head =
        std::make_unique<HeadShare>(backend, blueprint.checkpoint, blueprint.spec,
                                    options.formats.weights, ring.groups(part.share).tensor);
  }
  return loaded;
}

}  // namespace tandem
