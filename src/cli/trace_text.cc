// The first half of Tandem's side of `tandem verify`: what the checkpoint is, and what becomes of
// texts and chats. No weights are loaded.

#include <nlohmann/json.hpp>

#include "api/openai/conversation.h"
#include "base/resources.h"
#include "checkpoint/hub.h"
#include "checkpoint/hub/names.h"
#include "cli/commands.h"
#include "model/encoder/encoder_spec.h"
#include "model/read_spec.h"
#include "service/prompt.h"

namespace tandem {
namespace {

// Lets prompts take the path of a request, without a model behind it.
class AbsentEngine final : public Engine {
 public:
  explicit AbsentEngine(const ModelSpec& spec)
      : limits_{.max_total_tokens = spec.usual_context, .vocab_size = spec.vocab_size} {}

  std::unique_ptr<Generation> generate(Request /*request*/, EventSink /*sink*/) override {
    fail("no model is loaded");
  }
  const EngineLimits& limits() const override { return limits_; }
  bool healthy() const override { return false; }
  void observe(StepObserver /*observer*/) override {}

 private:
  EngineLimits limits_;
};

ModelSpec read_generator_spec(const Checkpoint& checkpoint) {
  if (is_encoder(checkpoint)) fail("this model embeds or reranks, and cannot be verified");
  return read_model_spec(checkpoint);
}

// Unlike find_checkpoint, it takes a model that is too large, since a part of it may be compared.
FoundModel find_any_size(const ModelFlags& flags, bool with_weights) {
  HubOptions hub = hub_options(flags);
  hub.revision = flags.revision;
  hub.content = with_weights ? HubContent::kModel : HubContent::kText;
  hub.check_config = [](const std::filesystem::path& path) {
    read_generator_spec(Checkpoint(path));
  };
  FoundModel found{.folder = resolve_model(flags.model, hub)};
  const Origin origin = origin_of(found.folder, hub);
  std::error_code ignored;
  if (!std::filesystem::exists(flags.model, ignored) && is_sha1(origin.revision))
    found.on_hub = origin;
  return found;
}

Json trace_encoding(const Tokenizer& tokenizer, const std::string& text) {
  return {{"text", text}, {"tokens", tokenizer.encode(text, true)}};
}

Json trace_chat(const ServedModel& model, const Json& request) {
  try {
    const ChatPrompt prompt = render_prompt(model, openai::read_conversation({&request, ""}));
    return {{"text", prompt.text}, {"tokens", prompt.tokens}};
  } catch (const std::runtime_error& error) {
    return {{"error", error.what()}};
  }
}

std::string spell_added_tokens(const Tokenizer& tokenizer) {
  std::string text;
  for (const AddedToken& token : tokenizer.added_tokens()) text += token.content + " a";
  return text;
}

}  // namespace

void run_trace_text(const ModelFlags& flags, const std::filesystem::path& job_file) {
  const Json job = read_json_file(job_file);
  const FoundModel found = find_any_size(flags, job.at("with_weights"));
  const Checkpoint checkpoint(found.folder);
  const ModelSpec spec = read_generator_spec(checkpoint);
  AbsentEngine engine(spec);
  const ServedModel model(checkpoint, LazyTokenizer(checkpoint), engine,
                          {.id = flags.model, .chat_template = flags.chat_template});

  Json trace{{"version", TANDEM_VERSION},
             {"path", std::filesystem::absolute(checkpoint.path()).string()},
             {"commit", found.commit()},
             {"family", spec.family},
             {"config", checkpoint.document("config.json").value_or(Document()).json()},
             {"quantization", spec.quantized ? spec.quantized->quantization.name : ""},
             {"context", spec.usual_context},
             {"layers", spec.layers.size()},
             {"warnings", spec.warnings},
             {"can_chat", model.can_chat()},
             {"available_memory", available_memory()}};
  for (const auto& [name, text] : job.at("texts").items())
    trace["texts"][name] = trace_encoding(model.tokenizer(), text);
  trace["texts"]["added tokens"] =
      trace_encoding(model.tokenizer(), spell_added_tokens(model.tokenizer()));
  for (const auto& [name, request] : job.at("chats").items())
    trace["chats"][name] = trace_chat(model, request);
  fmt::print("{}\n", trace.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace tandem
