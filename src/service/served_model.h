#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "sampling/generation_defaults.h"
#include "service/grammar_compiler.h"
#include "service/limits.h"
#include "text/chat_template.h"
#include "text/lazy_tokenizer.h"

namespace tandem {

struct ServedModelOptions {
  std::string id;  // as given on the command line
  std::vector<std::string> aliases;
  std::vector<std::string> adapters;                   // their names, in the engine's order
  std::optional<std::filesystem::path> chat_template;  // overrides the checkpoint's
  // The model options that change its output, such as "int8". They go into system_fingerprint.
  std::string variant;
  std::string commit;  // on the hub; empty for a folder
  ApiLimits limits;
};

// An engine, and what it takes to talk to it in text. Any number of threads may use one.
class ServedModel {
 public:
  // `tokenizer` is the checkpoint's, which the engine's grammars may share. `engine` must outlive
  // this object.
  ServedModel(const Checkpoint& checkpoint, LazyTokenizer tokenizer, Engine& engine,
              const ServedModelOptions& options);
  ServedModel(const ServedModel&) = delete;
  ServedModel& operator=(const ServedModel&) = delete;

  Engine& engine() const { return engine_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  GrammarCompiler& grammar_compiler() const { return grammar_compiler_; }
  // Whether it has a usable chat template.
  bool can_chat() const { return why_no_chat_.empty(); }
  // Throws an Error, meant for the client, unless it can chat.
  const ChatTemplate& chat_template() const;

  // The id, then its aliases.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<std::string>& adapters() const { return adapters_; }
  // Gives Request::adapter for an adapter's name, or for one of the model's own.
  std::optional<int> find_adapter(std::string_view name) const;
  const std::string& fingerprint() const { return fingerprint_; }
  const std::string& commit() const { return commit_; }
  const ApiLimits& limits() const { return limits_; }
  // The longest prompt that leaves room for output.
  int max_input_tokens(int adapter = 0) const;
  // Longer text is refused without being tokenized, which could take seconds.
  std::size_t max_prompt_bytes() const;
  // When it was loaded, in Unix time.
  std::int64_t created() const { return created_; }

  // Lacks only a prompt: it has the checkpoint's sampling values and stop tokens, a fresh seed, and
  // may run to the context's end.
  Request default_request() const;

 private:
  Engine& engine_;
  LazyTokenizer tokenizer_owner_;
  const Tokenizer& tokenizer_;
  std::optional<ChatTemplate> chat_template_;
  std::string why_no_chat_;
  GenerationDefaults defaults_;
  std::vector<std::string> names_;
  std::vector<std::string> adapters_;
  std::string fingerprint_;
  std::string commit_;
  ApiLimits limits_;
  std::int64_t created_;
  mutable GrammarCompiler grammar_compiler_;
};

}  // namespace tandem
