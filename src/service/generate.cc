#include "service/generate.h"

#include <algorithm>
#include <mutex>

#include "service/reply_check.h"

namespace tandem {
namespace {

// Turns the engine's events into deltas for one request's listener. The engine's thread only drops
// them into a mailbox. One task at a time empties it, so tokens that arrive together are written
// together.
class OutputProcessor : public std::enable_shared_from_this<OutputProcessor> {
 public:
  OutputProcessor(const GenerationPlan& plan, std::shared_ptr<Caller> caller,
                  std::shared_ptr<RequestRecord> record, std::unique_ptr<ReplyListener> listener)
      : caller_(std::move(caller)),
        record_(std::move(record)),
        listener_(std::move(listener)),
        needs_every_token_(plan.streamed() || !plan.text().stop.empty() ||
                           !plan.text().endings.empty() || plan.text().lines.any()),
        shows_stop_token_(plan.text().include_stop),
        tokenizer_(plan.model().tokenizer()),
        checks_(plan.checks()),
        unfinished_(plan.requests().size()),
        generations_(plan.requests().size()) {
    for (const Request& request : plan.requests()) {
      const bool counts_prompt = choices_.size() % plan.choices_per_prompt() == 0;
      choices_.push_back(
          {.stream = {plan.model().tokenizer(), plan.text()}, .counts_prompt = counts_prompt});
      if (counts_prompt) usage_.prompt += std::ssize(request.prompt);
      // Logprobs can run to megabytes, and a check to a second. Text, or one logprob, is not worth
      // waking a second thread for.
      if (request.prompt_logprobs || request.logprobs >= (plan.streamed() ? 1 : 0) ||
          !checks_.empty())
        work_ = Caller::Work::kHeavy;
    }
  }

  void start(Engine& engine, std::vector<Request> requests) {
    const auto self = shared_from_this();
    try {
      for (std::size_t i = 0; i < requests.size(); ++i) {
        generations_[i] = engine.generate(
            std::move(requests[i]), [self, i](Event event) { self->deliver(i, std::move(event)); });
      }
      listener_->on_start();
    } catch (...) {
      cancel_all();
      throw;
    }
    caller_->on_abandoned([self] {
      // Its place is free by the time that anyone can see its work stop.
      self->record_->end(Outcome::kDropped);
      self->cancel_all();
    });
    caller_->on_silence([self] { self->note_silence(); });
    end_turn();
  }

 private:
  struct Choice {
    ReplyStream stream;
    bool counts_prompt = false;
    bool finished = false;
    int cached_tokens = 0;
    ReplyCheck check;
  };

  struct Mail {
    std::size_t choice;
    Event event;
  };

  void deliver(std::size_t choice, Event event) {
    record_->add_event(choice, event);
    {
      const std::scoped_lock lock(mutex_);
      if (cancelled_) return;
      const bool urgent = needs_every_token_ || event.finish.has_value();
      mailbox_.push_back({choice, std::move(event)});
      has_urgent_mail_ = has_urgent_mail_ || urgent;
      if (!urgent || std::exchange(turn_taken_, true)) return;
    }
    post_turn();
  }

  void note_silence() {
    {
      const std::scoped_lock lock(mutex_);
      if (cancelled_) return;
      silent_ = has_urgent_mail_ = true;
      if (std::exchange(turn_taken_, true)) return;
    }
    post_turn();
  }

  void post_turn() {
    caller_->post(work_, [self = shared_from_this()] { self->take_turn(); });
  }

  void take_turn() {
    bool silent = false;
    {
      const std::scoped_lock lock(mutex_);
      opened_.swap(mailbox_);
      has_urgent_mail_ = false;
      silent = std::exchange(silent_, false);
    }
    if (silent) listener_->on_silence();
    for (Mail& mail : opened_) {
      Choice& choice = choices_[mail.choice];
      if (choice.finished) continue;
      if (mail.event.finish == FinishReason::kError) return fail_with(mail.event.error);
      advance(mail.choice, std::move(mail.event));
      if (fault_) return fail_with(*fault_);
    }
    opened_.clear();
    if (unfinished_ == 0) return listener_->on_finish(record_->end(Outcome::kSuccess, &usage_));
    listener_->on_pause();
    end_turn();
  }

  void fail_with(std::string_view message) {
    cancel_all();
    record_->end_in_failure(Outcome::kGeneration, message);
    listener_->on_failure(message);
  }

  void end_turn() {
    {
      const std::scoped_lock lock(mutex_);
      turn_taken_ = has_urgent_mail_ && !cancelled_;
      if (!turn_taken_) return;
    }
    post_turn();
  }

  // A stream has an event for each token, however many a step gave. Those behind a stop string
  // count as rejected.
  void advance(std::size_t index, Event event) {
    std::vector<ScoredToken> tokens = std::exchange(event.tokens, {});
    const auto finish = std::exchange(event.finish, std::nullopt);
    int taken = 0;
    do {
      Event one{.prompt_scores = std::exchange(event.prompt_scores, {}),
                .cached_tokens = event.cached_tokens};
      one.draft.accepted = taken < event.draft.accepted ? 1 : 0;
      if (taken < std::ssize(tokens)) one.tokens.push_back(std::move(tokens[taken++]));
      if (taken == std::ssize(tokens)) one.finish = finish;
      add_token(index, std::move(one));
    } while (taken < std::ssize(tokens) && !choices_[index].finished);
    const int accepted = std::min(taken, event.draft.accepted);
    usage_.accepted_drafts += accepted;
    usage_.rejected_drafts += event.draft.drafted - accepted;
  }

  void add_token(std::size_t index, Event event) {
    Choice& choice = choices_[index];
    choice.cached_tokens = std::max(choice.cached_tokens, event.cached_tokens);
    std::optional<std::string_view> stop_token;
    if (event.finish == FinishReason::kStopToken)
      stop_token = shows_stop_token_ ? tokenizer_.token_bytes(event.tokens.back().token) : "";
    Reply delta = choice.stream.push(std::move(event));
    fault_ = choice.check.add(delta, stop_token, checks_);
    if (fault_) return;
    if (delta.end) {
      choice.finished = true;
      --unfinished_;
      usage_.completion += choice.stream.token_count();
      if (choice.counts_prompt) usage_.cached += choice.cached_tokens;
      cancel(index);
    }
    listener_->on_delta(index, std::move(delta));
  }

  // Generations are destroyed outside the lock: the engine may hold its own while it delivers.
  void cancel(std::size_t index) {
    std::unique_ptr<Generation> doomed;
    const std::scoped_lock lock(mutex_);
    if (!cancelled_) doomed.swap(generations_[index]);
  }

  void cancel_all() {
    std::vector<std::unique_ptr<Generation>> doomed;
    const std::scoped_lock lock(mutex_);
    cancelled_ = true;
    doomed.swap(generations_);
  }

  std::shared_ptr<Caller> caller_;
  std::shared_ptr<RequestRecord> record_;
  std::unique_ptr<ReplyListener> listener_;
  Caller::Work work_ = Caller::Work::kLight;
  bool needs_every_token_;
  bool shows_stop_token_;
  const Tokenizer& tokenizer_;
  OutputChecks checks_;

  // For whoever has the turn.
  std::vector<Choice> choices_;
  std::size_t unfinished_;
  TokenUsage usage_;
  std::optional<std::string> fault_;  // that a check has found
  std::vector<Mail> opened_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Generation>> generations_;
  std::vector<Mail> mailbox_;
  bool has_urgent_mail_ = false;
  bool silent_ = false;
  bool turn_taken_ = true;  // at first by start()
  bool cancelled_ = false;
};

struct PendingGeneration {
  GenerationPlan plan;
  std::shared_ptr<Caller> caller;
  std::shared_ptr<RequestRecord> record;
  std::unique_ptr<ReplyListener> listener;

  void start(const GrammarCompiler::Result& grammar) {
    if (grammar) plan.constrain(*grammar);
    record->begin(plan.requests(), plan.choices_per_prompt());
    const auto processor =
        std::make_shared<OutputProcessor>(plan, caller, std::move(record), std::move(listener));
    processor->start(plan.model().engine(), std::move(plan.requests()));
  }
};

}  // namespace

void generate(GenerationPlan plan, std::shared_ptr<Caller> caller,
              std::shared_ptr<RequestRecord> record, std::unique_ptr<ReplyListener> listener) {
  if (caller->abandoned()) return;
  const auto pending = std::make_shared<PendingGeneration>(PendingGeneration{
      std::move(plan), std::move(caller), std::move(record), std::move(listener)});
  const GrammarSource& source = pending->plan.grammar();
  if (source.empty()) return pending->start(nullptr);
  GrammarCompiler& compiler = pending->plan.model().grammar_compiler();
  if (const auto grammar = compiler.compile_quickly(source)) return pending->start(grammar);
  compiler.compile_later(
      source, [pending] { return pending->caller->abandoned(); },
      [pending](const std::shared_future<GrammarCompiler::Result>& grammar) {
        pending->caller->prepare([pending, grammar] { pending->start(grammar.get()); });
      });
}

}  // namespace tandem
