#include <sysexits.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "kernels/matrix.h"

namespace tandem {
namespace {

constexpr int kMostTokens = 1 << 30;

Isa parse_isa(const std::string& name) {
  if (name == "avx512") return std::max(Isa::kAvx512, supported_isas().back());
  return name == "avx2" ? Isa::kAvx2 : Isa::kScalar;
}

CLI::Option* add_count(CLI::App& command, const std::string& name, auto& value, int most,
                       const std::string& help) {
  return command.add_option(name, value, help)->check(CLI::Range(1, most).description(""));
}

void add_model_flags(CLI::App& command, ModelFlags& flags) {
  EngineOptions& engine = flags.engine;
  command.add_option("MODEL", flags.model, "A Hugging Face id or a folder")->required();
  command.add_option("--revision", flags.revision, "A branch, tag or commit on the hub [main]");
  command
      .add_option_function<std::string>(
          "--precision", [&](const std::string& name) { engine.precision = parse_precision(name); },
          "Of the weights; f32 keeps the cache in f32 too [int8]")
      ->check(CLI::IsMember({"f32", "bf16", "int8", "int4"}));
  command
      .add_option_function<std::string>(
          "--isa", [&](const std::string& name) { engine.isa = parse_isa(name); },
          "The instruction set [the fastest here]")
      ->check(CLI::IsMember({"scalar", "avx2", "avx512"}));
  add_count(command, "--threads", engine.threads, 1024, "Compute threads [one for each core]");
  add_count(command, "--max-total-tokens", engine.max_total_tokens, kMostTokens,
            "A request's prompt and output together [the model's, if memory allows]");
  add_count(command, "--kv-cache-tokens", engine.kv_cache_tokens, kMostTokens,
            "The size of the KV pool [from the memory available]");
  add_count(command, "--max-batch-prefill-tokens", engine.max_batch_prefill_tokens, 1 << 15,
            "Prompt tokens in one step [512]");
  command.add_flag_callback(
      "--no-prefix-cache", [&] { engine.prefix_cache = false; }, "Never reuse a prompt's cache");
}

void add_template_flag(CLI::App& command, ModelFlags& flags) {
  command
      .add_option_function<std::string>(
          "--chat-template", [&](const std::string& path) { flags.chat_template = path; },
          "A Jinja file to use instead of the checkpoint's")
      ->check(CLI::ExistingFile);
}

void add_serve_flags(CLI::App& command, ServeFlags& flags) {
  command.add_option("--host", flags.host, "The address to listen on [127.0.0.1]");
  command.add_option("--port", flags.port, "0 picks a free one [8080]")
      ->check(CLI::Range(0, 65535).description(""));
  // An unset shell variable must not leave the server open.
  command.add_option("--api-key", flags.api_key, "Require this Bearer token with every prompt")
      ->check([](const std::string& key) { return key.empty() ? "the key is empty" : ""; });
  command.add_option("--served-model-name", flags.aliases, "Further names for the model");
}

void add_chat_flags(CLI::App& command, ChatFlags& flags) {
  command.add_option("--system", flags.system, "A system message");
  command.add_option("--temperature", flags.temperature, "0 is greedy [the checkpoint's]")
      ->check([](const std::string& text) {
        const double value = std::strtod(text.c_str(), nullptr);
        return value >= 0 && value <= 2 ? "" : "it must be from 0 to 2";
      });
  add_count(command, "--max-tokens", flags.max_tokens, kMostTokens, "The longest reply");
  command.add_option("--seed", flags.seed, "For the same replies again [random]");
}

void add_bench_flags(CLI::App& command, BenchFlags& flags) {
  add_count(command, "--prompt-tokens", flags.prompt_tokens, 1 << 24, "To prefill [512]");
  add_count(command, "--output-tokens", flags.output_tokens, 1 << 20, "To decode [64]");
  add_count(command, "--streams", flags.streams, 1024, "Concurrent requests [16]");
  add_count(command, "--repeats", flags.repeats, 1000, "Runs to take the median of [3]");
  command.add_flag("--json", flags.json, "Print one JSON object");
}

int run(int argc, char** argv) {
  CLI::App app("An LLM inference server for CPUs: faster, never different.", "tandem");
  app.set_version_flag("--version", "tandem " TANDEM_VERSION);
  app.require_subcommand(0, 1);
  ModelFlags model;
  ServeFlags serve_flags;
  ChatFlags chat_flags;
  BenchFlags bench_flags;

  CLI::App& serve = *app.add_subcommand("serve", "Serve a model over OpenAI's API");
  CLI::App& chat = *app.add_subcommand("chat", "Talk in the terminal, or answer piped input once");
  CLI::App& bench = *app.add_subcommand("bench", "Measure speed, beside the machine's limits");
  for (CLI::App* command : {&serve, &chat, &bench}) add_model_flags(*command, model);
  for (CLI::App* command : {&serve, &chat}) add_template_flag(*command, model);
  add_serve_flags(serve, serve_flags);
  add_chat_flags(chat, chat_flags);
  add_bench_flags(bench, bench_flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }

  start_log(LogLevel::kInfo);
  if (serve) {
    run_serve(model, serve_flags);
  } else if (chat) {
    run_chat(model, chat_flags);
  } else if (bench) {
    run_bench(model, bench_flags);
  } else {
    fmt::print(stderr, "{}", app.help());
    return 1;
  }
  return 0;
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  try {
    return tandem::run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", tandem::printable(error.what()));
    return dynamic_cast<const tandem::ModelUnavailable*>(&error) != nullptr ? EX_UNAVAILABLE : 1;
  }
}
