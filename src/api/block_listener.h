#pragma once

#include <memory>

#include "api/json_writer.h"
#include "api/reply_block.h"
#include "http/exchange.h"
#include "service/reply_listener.h"

namespace tandem {

// Cuts one reply into blocks, for the wire formats that open, fill and close them by named events.
class BlockListener : public ReplyListener {
 public:
  BlockListener(std::shared_ptr<Exchange> exchange, bool streamed)
      : exchange_(std::move(exchange)), streamed_(streamed) {}

  void on_start() final;
  void on_delta(std::size_t choice, Reply delta) final;
  void on_pause() final { exchange_->send_events(std::exchange(events_, {})); }

 protected:
  // These are called only for a stream. The last three concern the last block.
  virtual void on_stream_start() = 0;
  virtual void on_block_start() = 0;
  virtual void on_block_text(std::string_view text) = 0;
  virtual void on_block_end() = 0;

  void open_block(ReplyBlock block);
  bool has_open_block() const { return open_; }
  const std::vector<ReplyBlock>& blocks() const { return blocks_; }
  // Known once the last block has no more text to come.
  const std::optional<ReplyEnd>& reply_end() const { return end_; }
  const std::string& stop_string() const { return stop_string_; }
  // The tokens up to the last that gave any reasoning.
  std::int64_t reasoning_tokens() const { return reasoning_tokens_; }

  bool streamed() const { return streamed_; }
  // Adds an event that has its name as its `type` too. `write` adds the other members.
  template <typename Write>
  void add_event(std::string_view type, Write write) {
    JsonWriter json;
    write(json.begin_object().key("type").string(type));
    append_named_event(events_, type, json.end_object().text());
  }
  void end_stream() { exchange_->end_events(std::exchange(events_, {})); }
  void respond(HttpResponse response) { exchange_->respond(std::move(response)); }

 private:
  void add_text(ReplyBlock::Kind kind, std::string_view text);
  void close_block();

  std::shared_ptr<Exchange> exchange_;
  bool streamed_;
  std::string events_;
  std::vector<ReplyBlock> blocks_;
  bool open_ = false;
  std::optional<ReplyEnd> end_;
  std::string stop_string_;
  std::int64_t tokens_ = 0;
  std::int64_t reasoning_tokens_ = 0;
};

}  // namespace tandem
