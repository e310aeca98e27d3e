// Lets Python play a model's part. Each line of the input is a JSON object, and gets one in return:
//
//   {"op": "load", "folder": ...}              a tokenizer and a chat template
//   {"op": "reply", "body": ..., "text": ...}  a chat request, and what the model would like to
//   write

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "api/openai/conversation.h"
#include "base/log.h"
#include "grammar/compile.h"
#include "grammar/constraint.h"
#include "service/chat_plan.h"
#include "service/scripted_engine.h"

namespace tandem {
namespace {

class Probe {
 public:
  explicit Probe(const Checkpoint& checkpoint)
      : shared_(checkpoint), model_(checkpoint, shared_, engine_, {.id = "probe"}) {}

  Json reply(const Json& body, const std::string& text) {
    const GenerationPlan plan = plan_of(body);
    const Request& request = plan.requests().front();
    const auto constraint = grammars_.constrain(request.rules, request.stop_tokens);
    ReplyStream stream(tokenizer_, plan.text());
    Reply whole;
    bool admitted = true;
    for (const TokenId token : tokenizer_.encode(text, false)) {
      const bool stops = std::ranges::count(request.stop_tokens, token) > 0;
      admitted = admitted && constraint->allowed().value().allows(token);
      if (admitted && !stops) constraint->accept(token);
      Event event{.tokens = {{token}}};
      if (stops) event.finish = FinishReason::kStopToken;
      whole.append(stream.push(std::move(event)));
      if (stops) break;
    }
    Json calls = Json::array();
    for (const ReplyCall& call : whole.calls)
      calls.push_back(Json::array({call.name, call.arguments}));
    return {
        {"prompt", request.prompt},     {"admitted", admitted}, {"ended", whole.end.has_value()},
        {"reasoning", whole.reasoning}, {"text", whole.text},   {"calls", calls}};
  }

 private:
  GenerationPlan plan_of(const Json& body) const {
    GenerationOptions options{model_.default_request()};
    for (const auto& [key, kind] : {std::pair("json_schema", AnswerFormat::kJsonSchema),
                                    std::pair("guided_regex", AnswerFormat::kRegex)}) {
      if (body.contains(key))
        options.grammar.answer = {kind, std::make_shared<const Json>(body[key]), key};
    }
    if (body.contains("thinking_budget"))
      options.thinking_budget = body["thinking_budget"].get<int>();
    GenerationPlan plan = plan_chat(model_, openai::read_conversation({&body, ""}), options);
    if (!plan.grammar().empty()) plan.constrain(compile_grammar(plan.grammar()).value());
    return plan;
  }

  LazyTokenizer shared_;
  const Tokenizer& tokenizer_ = shared_.get();
  ScriptedEngine engine_{{.max_total_tokens = 1 << 16, .vocab_size = tokenizer_.vocab_size()}};
  ServedModel model_;
  Grammars grammars_{shared_, tokenizer_.vocab_size()};
};

}  // namespace
}  // namespace tandem

int main() {
  using namespace tandem;
  start_log(LogLevel::kError);
  std::optional<Probe> probe;
  for (std::string line; std::getline(std::cin, line);) {
    const Json question = Json::parse(line);
    Json answer = {{"result", nullptr}};
    try {
      if (question["op"] == "load") {
        probe.emplace(Checkpoint(question["folder"].get<std::string>()));
      } else {
        answer["result"] = probe.value().reply(question["body"], question["text"]);
      }
    } catch (const std::exception& error) {
      answer = {{"error", error.what()}};
    }
    std::cout << answer << '\n' << std::flush;
  }
}
