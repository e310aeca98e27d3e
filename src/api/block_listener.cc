#include "api/block_listener.h"

namespace tandem {

void BlockListener::on_start() {
  if (!streamed_) return;
  exchange_->begin_events({});
  on_stream_start();
  on_pause();
}

void BlockListener::on_delta(std::size_t /*choice*/, Reply delta) {
  tokens_ += std::ssize(delta.tokens);
  if (!delta.reasoning.empty()) reasoning_tokens_ = tokens_;
  // One token can end a call and start the text behind it.
  auto call = delta.calls.begin();
  if (call != delta.calls.end() && call->name.empty())
    add_text(ReplyBlock::kCall, call++->arguments);
  add_text(ReplyBlock::kReasoning, delta.reasoning);
  add_text(ReplyBlock::kText, delta.text);
  for (; call != delta.calls.end(); ++call) {
    open_block({.kind = ReplyBlock::kCall, .call_id = call->id, .name = call->name});
    add_text(ReplyBlock::kCall, call->arguments);
  }
  if (!delta.end) return;
  if (blocks_.empty()) open_block({.kind = ReplyBlock::kText});
  end_ = delta.end;
  stop_string_ = std::move(delta.stop_string);
  close_block();
}

void BlockListener::open_block(ReplyBlock block) {
  close_block();
  blocks_.push_back(std::move(block));
  open_ = true;
  if (streamed_) on_block_start();
}

void BlockListener::add_text(ReplyBlock::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (!open_ || blocks_.back().kind != kind) open_block({.kind = kind});
  blocks_.back().text += text;
  if (streamed_) on_block_text(text);
}

void BlockListener::close_block() {
  if (std::exchange(open_, false) && streamed_) on_block_end();
}

}  // namespace tandem
