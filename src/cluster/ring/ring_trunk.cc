#include "cluster/ring/ring_trunk.h"

#include <algorithm>
#include <utility>

namespace tandem {

RingTrunk::RingTrunk(const Ring& ring, Backend& backend, const ModelSpec& spec,
                     const ModelOptions& options, Worker& own)
    : ring_(ring),
      backend_(backend),
      own_(own),
      wanted_states_(options.hidden_states),
      layers_(LayerRange::all(spec).size()),
      deal_(ring.group(), options.max_rows),
      returned_(ring.layout.group_size),
      owed_(ring.layout.group_size),
      hidden_(backend.tensor(options.max_rows, spec.row_size())),
      entering_(backend.tensor(options.max_rows, options.hidden_states.width(spec.hidden_size))) {
  output_rows_.reserve(options.max_rows);
}

RingTrunk::~RingTrunk() {
  for (int member = 0; member < ring_.layout.group_size; ++member) {
    Bytes message;
    for (; owed_[member] > 0; --owed_[member])
      ring_.network.receive(ring_.in_last_stage(member), message);
    ByteWriter(message).put(StepHeader{StepHeader::kLeave});
    member == 0 ? void(own_.take(message)) : ring_.network.send(member, message);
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
  for (int member = 1; member < ring_.layout.group_size; ++member) {
    compose(StepHeader::kLayers, step, deal_, member, rows);
    ring_.network.send(member, outgoing_);
  }
  compose(StepHeader::kLayers, step, deal_, 0, rows);
  own_.take(outgoing_);
  backoff_ = {};
}

HandOut RingTrunk::drafter_hand_out() {
  return [this](const Step& step, const RowDeal& deal, const Tensor& inputs) {
    const HostTensor rows = backend_.read(inputs);
    for (int member = 1; member < ring_.layout.group_size; ++member) {
      compose(StepHeader::kDrafter, step, deal, member, rows);
      ring_.network.send(member, outgoing_);
    }
  };
}

std::optional<Trunk::Output> RingTrunk::finish(const Step& step) {
  deal_.deal(step);
  for (; members_back_ < std::ssize(returned_); ++members_back_) {
    if (!collect(members_back_)) return std::nullopt;
  }
  members_back_ = 0;
  backoff_ = {};
  return put_in_order(step);
}

// A step that was not dealt out needs only the first member. The others may lag a few behind.
bool RingTrunk::collect(int member) {
  constexpr int kMostOwed = 4;
  const auto receive = [&] {
    if (!ring_.network.try_receive(ring_.in_last_stage(member), returned_[member])) return false;
    const RemoteCost cost = ByteReader(returned_[member]).get<StepHeader>().cost;
    if (owed_[member] == 0) cost_.seconds = std::max(cost_.seconds, cost.seconds);
    cost_.sent_bytes += cost.sent_bytes;
    return true;
  };
  while (owed_[member] > 0 && receive()) --owed_[member];
  if (member == 0 || deal_.dealt()) return owed_[member] == 0 && receive();
  if (owed_[member] == kMostOwed) return false;
  ++owed_[member];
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
  for (int member = 0; member < (deal_.dealt() ? std::ssize(returned_) : 1); ++member) {
    ByteReader in(returned_[member]);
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
                 const ModelOptions& options, Worker& own) {
  auto trunk = std::make_unique<RingTrunk>(ring, backend, spec, options, own);
  HandOut hand_out = trunk->drafter_hand_out();
  return {std::move(trunk), ring.group(), std::move(hand_out)};
}

}  // namespace tandem
