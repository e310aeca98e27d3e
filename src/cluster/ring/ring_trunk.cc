#include "cluster/ring/ring_trunk.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace tandem {

RingTrunk::RingTrunk(const Ring& ring, Backend& backend, const ModelSpec& spec,
                     const ModelOptions& options, Worker& own)
    : ring_(ring),
      backend_(backend),
      own_(own),
      wanted_states_(options.hidden_states),
      layers_(LayerRange::all(spec).size()),
      deal_(ring.context_group(), options.max_rows),
      returned_(ring.layout().stage_ranks()),
      owed_(ring.layout().stage_ranks()),
      hidden_(backend.tensor(options.max_rows, spec.row_size())),
      entering_(backend.tensor(options.max_rows, options.hidden_states.width(spec.hidden_size))) {
  output_rows_.reserve(options.max_rows);
}

RingTrunk::~RingTrunk() {
  for (int place = 0; place < ring_.layout().stage_ranks(); ++place) {
    Bytes message;
    for (; owed_[place] > 0; --owed_[place])
      ring_.network().receive(ring_.in_last_stage(place), message);
    ByteWriter(message).put(StepHeader{StepHeader::kLeave});
    place == 0 ? void(own_.take(message)) : ring_.network().send(place, message);
  }
}

void RingTrunk::compose(StepHeader::Task task, const Step& step, const RowDeal& deal, int member,
                        const HostTensor& rows) {
  ByteWriter out(outgoing_);
  out.put(StepHeader{task, static_cast<int>(deal.rows_of(member).size()), deal.dealt()});
  put_step(out, step);
  for (const int row : deal.rows_of(member)) out.put_all(rows.row(row));
}

void RingTrunk::start(const Step& step, const Tensor& hidden, const Tensor& /*entering*/) {
  deal_.deal(step);
  const HostTensor rows = backend_.read(hidden);
  for (int rank = 1; rank < ring_.layout().stage_ranks(); ++rank) {
    compose(StepHeader::kLayers, step, deal_, ring_.layout().member_of(rank), rows);
    ring_.network().send(rank, outgoing_);
  }
  compose(StepHeader::kLayers, step, deal_, 0, rows);
  own_.take(outgoing_);
  backoff_ = {};
}

void RingTrunk::hand_out_draft(const Step& step, const RowDeal& deal, const Tensor& inputs) {
  const HostTensor rows = backend_.read(inputs);
  for (int member = 1; member < ring_.layout().group_size; ++member) {
    compose(StepHeader::kDrafter, step, deal, member, rows);
    ring_.network().send(member * ring_.layout().tensor_size, outgoing_);
  }
}

void RingTrunk::hand_out_head(const Tensor& states, std::span<const LogitRow> rows) {
  for (int rank = 1; rank < ring_.layout().tensor_size; ++rank) {
    ByteWriter out(outgoing_);
    out.put(StepHeader{StepHeader::kHead, states.rows});
    out.put_all(rows);
    put_rows(out, backend_, states);
    ring_.network().send(rank, outgoing_);
  }
}

std::optional<Trunk::Output> RingTrunk::finish(const Step& step) {
  deal_.deal(step);
  for (; places_back_ < std::ssize(returned_); ++places_back_) {
    if (!collect(places_back_)) return std::nullopt;
  }
  places_back_ = 0;
  backoff_ = {};
  return put_in_order(step);
}

// Ranks that return no rows may lag a few steps behind.
bool RingTrunk::collect(int place) {
  constexpr int kMostOwed = 4;
  const auto receive = [&] {
    if (!ring_.network().try_receive(ring_.in_last_stage(place), returned_[place])) return false;
    const RemoteCost cost = ByteReader(returned_[place]).get<StepHeader>().cost;
    if (owed_[place] == 0) cost_.seconds = std::max(cost_.seconds, cost.seconds);
    cost_.sent_bytes += cost.sent_bytes;
    return true;
  };
  while (owed_[place] > 0 && receive()) --owed_[place];
  if (ring_.returns_rows(place, deal_.dealt())) return owed_[place] == 0 && receive();
  if (owed_[place] == kMostOwed) return false;
  ++owed_[place];
  return true;
}

Trunk::Output RingTrunk::put_in_order(const Step& step) {
  int count = 0;
  output_rows_.clear();
  for (const Step::Row& row : step.rows) {
    output_rows_.push_back(
        row.read || wanted_states_.final == HiddenStateRequest::kOfAllRows ? count++ : -1);
  }
  Output output{hidden_.first_rows(count),
                entering_.first_rows(static_cast<int>(step.rows.size()))};
  output.cost = std::exchange(cost_, {});
  for (int member = 0; member < (deal_.dealt() ? ring_.layout().group_size : 1); ++member) {
    ByteReader in(returned_[member * ring_.layout().tensor_size]);
    in.take(sizeof(StepHeader));
    for (const int row : deal_.rows_of(member)) {
      if (output_rows_[row] >= 0) get_rows(in, backend_, hidden_.slice_rows(output_rows_[row], 1));
    }
    for_each_entering(wanted_states_, layers_, entering_, [&](const Tensor& state) {
      for (const int row : deal_.rows_of(member)) get_rows(in, backend_, state.slice_rows(row, 1));
    });
  }
  return output;
}

Wiring wire_ring(const Ring& ring, Backend& backend, const ModelSpec& spec,
                 const ModelOptions& options, const TensorShare& share, Worker& own) {
  auto trunk = std::make_unique<RingTrunk>(ring, backend, spec, options, own);
  RingTrunk* hub = trunk.get();
  return {.trunk = std::move(trunk),
          .group = ring.context_group(),
          .hand_out = std::bind_front(&RingTrunk::hand_out_draft, hub),
          .head = {ring.groups(share).tensor, std::bind_front(&RingTrunk::hand_out_head, hub)}};
}

}  // namespace tandem
