// The first half of `tandem train-drafter`: the model answers prompts, and its hidden states are
// kept as it goes.

#include <fmt/ranges.h>

#include <condition_variable>
#include <nlohmann/json.hpp>

#include "api/openai/conversation.h"
#include "assembly/runtime.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/recording.h"
#include "cluster/digests.h"
#include "ops/scalar/float_bits.h"
#include "service/prompt.h"

namespace tandem {
namespace {

constexpr int kRecordedStreams = 48;
constexpr double kSecondsBetweenReports = 10;

// Stands where drafters do, and so sees what they will. A request's seed is its prompt's index.
class StateRecorder final : public Speculator {
 public:
  StateRecorder(Backend& backend, Recording& recording)
      : backend_(backend), recording_(recording) {}

  void open(const Sequence& sequence, const Request& request) override {
    replies_[&sequence].header = {static_cast<int>(request.seed),
                                  static_cast<int>(request.prompt.size()), 0};
  }

  void propose(std::span<const KeptRows> kept, const Tensor& hidden_states,
               const CostModel& /*costs*/, const StepRoom& /*room*/) override {
    int rows = 0;
    for (const KeptRows& each : kept) rows = std::max(rows, each.rows.back() + 1);
    const HostTensor states = backend_.read(hidden_states.first_rows(rows));
    for (const KeptRows& each : kept) {
      std::vector<std::uint16_t>& own = replies_.at(each.sequence).states;
      own.resize(std::size_t{1} * each.position * states.columns);  // a preempted one starts again
      for (const int row : each.rows)
        std::ranges::transform(states.row(row), std::back_inserter(own), to_bf16);
    }
    width_ = states.columns;
  }

  void close(const Sequence& sequence) override {
    auto [header, states] = std::move(replies_.extract(&sequence).mapped());
    header.tokens = sequence.known();
    if (header.tokens > header.prompt_tokens &&
        std::ssize(states) == (header.tokens - 1LL) * width_) {
      recording_.add(header, sequence.tokens, states);
    }
  }

 private:
  struct OpenReply {
    Recording::ReplyHeader header{};
    std::vector<std::uint16_t> states;
  };

  Backend& backend_;
  Recording& recording_;
  std::map<const Sequence*, OpenReply> replies_;
  int width_ = 0;
};

// Counts what the engine has done, for another thread to wait on.
class Replies {
 public:
  explicit Replies(std::int64_t tokens) : tokens_(tokens) {}

  EventSink open() {
    const std::scoped_lock lock(mutex_);
    ++open_;
    return [this](const Event& event) {
      const std::scoped_lock sink_lock(mutex_);
      tokens_ += std::ssize(event.tokens);
      if (event.finish == FinishReason::kError) error_ = event.error;
      if (!event.finish) return;
      --open_;
      ended_.notify_one();
    };
  }

  // Returns the tokens so far.
  std::int64_t wait_until_fewer_than(int count) {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return open_ < count; });
    if (!error_.empty()) throw Error(error_);
    return tokens_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  int open_ = 0;
  std::int64_t tokens_;
  std::string error_;
};

// Half of the replies are sampled, so that a drafter meets both kinds of text.
std::optional<Request> request_for(const ServedModel& model, const Json& prompt, int index,
                                   int reply_tokens) {
  Request request = model.default_request();
  try {
    request.prompt = render_prompt(model, openai::read_conversation({&prompt, ""})).tokens;
    request.max_tokens = reply_tokens;
    request.seed = index;
    request.sampling = {.temperature = index % 2 == 0 ? 0 : 0.7F};
    check_request(request, model.engine().limits());
  } catch (const std::runtime_error& error) {
    log_warning("leaving out prompt {}: {}", index + 1, printable(error.what()));
    return std::nullopt;
  }
  return request;
}

// Of all that decides the replies.
std::string digest_source(const Blueprint& model, const RecordFlags& record) {
  const std::filesystem::path& folder = model.checkpoint.path();
  std::string text =
      fmt::format("{} {}", precision_name(model.options.precision), record.reply_tokens);
  for (const FileDigest& each : digest_weights(folder, any_tensor, ""))
    text += fmt::format(" {}", each.hash);
  for (const char* name : {"config.json", "tokenizer_config.json", "chat_template.jinja"}) {
    text += model.checkpoint.document(name).value_or(Document()).text;
  }
  return fmt::format("{:02x}", fmt::join(sha256_of({text, read_file(record.prompts)}), ""));
}

}  // namespace

void run_record_states(const ModelFlags& flags, const RecordFlags& record) {
  if (flags.has_ranks()) fail("states are recorded in one process");
  FoundModel found = find_checkpoint(flags);
  found.engine.prefix_cache = false;  // every row's state is needed
  found.engine.draft.enabled = false;
  const Checkpoint checkpoint(found.folder);
  const Blueprint blueprint(checkpoint, found.engine);
  const Json prompts = read_json_file(record.prompts).at("prompts");
  Recording recording(record.data, blueprint, digest_source(blueprint, record));
  if (recording.earlier_tokens() >= record.tokens) return;

  Replies replies(recording.earlier_tokens());
  const LazyTokenizer tokenizer(checkpoint);
  Runtime runtime(blueprint, tokenizer, {recording.states(), [&](Backend& backend) {
                                           return std::make_unique<StateRecorder>(backend,
                                                                                  recording);
                                         }});
  const ServedModel model(checkpoint, tokenizer, runtime.engine(), {.id = flags.model});
  model.chat_template();  // fails now, if there is none
  std::vector<std::unique_ptr<Generation>> generations;
  double reported = steady_seconds();
  for (int index = 0; index < std::ssize(prompts); ++index) {
    if (recording.has_reply_to(index)) continue;
    const std::int64_t tokens = replies.wait_until_fewer_than(kRecordedStreams);
    if (tokens >= record.tokens) break;
    if (steady_seconds() > reported + kSecondsBetweenReports) {
      log_info("generated {} of {} tokens", tokens, record.tokens);
      reported = steady_seconds();
    }
    if (auto request = request_for(model, prompts[index], index, record.reply_tokens)) {
      generations.push_back(runtime.engine().generate(std::move(*request), replies.open()));
    }
  }
  log_info("generated {} tokens", replies.wait_until_fewer_than(1));
}

}  // namespace tandem
