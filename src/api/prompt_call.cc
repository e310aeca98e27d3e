#include "api/prompt_call.h"

namespace tandem {
namespace {

class HttpCaller final : public Caller {
 public:
  explicit HttpCaller(std::shared_ptr<Exchange> exchange) : exchange_(std::move(exchange)) {}

  void post(Work work, std::function<void()> task) override {
    exchange_->post(work == Work::kLight ? Lane::kNetwork : Lane::kWorker, std::move(task));
  }
  void on_abandoned(std::function<void()> callback) override {
    exchange_->on_abandoned(std::move(callback));
  }
  bool abandoned() const override { return exchange_->abandoned(); }

 private:
  std::shared_ptr<Exchange> exchange_;
};

}  // namespace

void PromptCall::generate(GenerationPlan plan, std::unique_ptr<ReplyListener> listener) const {
  tandem::generate(std::move(plan), std::make_shared<HttpCaller>(exchange), record,
                   std::move(listener));
}

}  // namespace tandem
