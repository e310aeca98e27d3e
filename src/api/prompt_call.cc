#include "api/prompt_call.h"

namespace tandem {
namespace {

class HttpCaller final : public Caller {
 public:
  explicit HttpCaller(PromptCall call) : call_(std::move(call)) {}

  void post(Work work, std::function<void()> task) override {
    call_.exchange->post(work == Work::kLight ? Lane::kNetwork : Lane::kWorker, std::move(task));
  }
  void prepare(std::function<void()> task) override { call_.prepare(std::move(task)); }
  void on_abandoned(std::function<void()> callback) override {
    call_.exchange->on_abandoned(std::move(callback));
  }
  void on_silence(const std::function<void()>& callback) override {
    call_.exchange->on_silence(callback);
  }
  bool abandoned() const override { return call_.exchange->abandoned(); }

 private:
  PromptCall call_;
};

Outcome outcome_of(Refusal refusal) {
  switch (refusal) {
    case Refusal::kUnauthorized:
      return Outcome::kUnauthorized;
    case Refusal::kOverloaded:
      return Outcome::kOverloaded;
    case Refusal::kUnavailable:
      return Outcome::kUnavailable;
    case Refusal::kTemplate:
      return Outcome::kTemplate;
    default:
      return Outcome::kValidation;
  }
}

}  // namespace

void PromptCall::generate(GenerationPlan plan, std::unique_ptr<ReplyListener> listener) const {
  for (Request& request : plan.requests()) {
    request.cache_salt = cache_salt;
    request.priority = priority;
  }
  tandem::generate(std::move(plan), std::make_shared<HttpCaller>(*this), record,
                   std::move(listener));
}

void PromptCall::answer(std::string json, std::int64_t prompt_tokens) const {
  const TokenUsage usage{.prompt = prompt_tokens};
  record->end(Outcome::kSuccess, &usage);
  exchange->respond({.body = std::move(json)});
}

void ApiCall::prepare(std::function<void()> task) const {
  exchange->post(Lane::kWorker, [call = *this, task = std::move(task)] {
    if (call.exchange->abandoned()) return;
    try {
      task();
    } catch (const RequestError& error) {
      call.refuse(error);
    } catch (const FieldError& error) {
      call.refuse({Refusal::kInvalid, error});
    } catch (const Error& error) {
      call.refuse({Refusal::kInvalid, error.what()});
    }
  });
}

void ApiCall::refuse(const RequestError& error) const {
  HttpResponse response = error_response(error);
  const Refusal refusal = error.refusal();
  if (refusal == Refusal::kUnauthorized)
    response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (refusal == Refusal::kOverloaded) response.headers.emplace_back("Retry-After", "1");
  record->end_in_failure(outcome_of(refusal), error.what());
  exchange->respond(std::move(response));
}

}  // namespace tandem
