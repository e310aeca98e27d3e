#include "cli/flags.h"
#include "cli/parent_watch.h"

namespace tandem {
namespace {

void add_limit_flags(CLI::App& command, ServeFlags& flags) {
  ApiLimits& limits = flags.limits;
  const auto add = [&](const std::string& name, auto& value, int most, const std::string& help) {
    add_count(command, name, value, most, help)->group("Limits");
  };
  add("--max-concurrent-requests", limits.max_concurrent_requests, 1 << 20,
      "Running or waiting; more get 429 [1024]");
  add("--max-input-tokens,--max-input-length", limits.max_input_tokens, kMostTokens,
      "In a prompt [the context]");
  add("--max-best-of", limits.max_best_of, 128, "[16]");
  add("--max-stop-sequences", limits.max_stop_sequences, 1024, "[64]");
  add("--max-top-n-tokens", limits.max_top_n_tokens, 1024, "Alternatives in logprobs [20]");
  add("--max-client-batch-size", limits.max_client_batch_size, 512, "Prompts in a request [512]");
  command
      .add_option("--thinking-budget", limits.thinking_budget,
                  "Tokens of reasoning, unless a request says [any]")
      ->check(CLI::Range(0, kMostTokens).description(""))
      ->group("Limits");
  add("--payload-limit", flags.http.max_body_bytes, 1 << 30, "Bytes in a body [16777216]");
  add("--validation-workers", flags.http.workers, 256, "Threads that tokenize [4]");
}

}  // namespace

void add_serve_flags(CLI::App& command, ServeFlags& flags) {
  command.add_option("MORE", flags.further_models,
                     "Further models, each loaded when it is first used");
  command.add_option("--models-dir", flags.models_dir, "Serve every model in this folder too")
      ->check(CLI::ExistingDirectory);
  add_gib(command, "--memory-gib", flags.memory_gib,
          "The most that the models take together [what is available]");
  command.add_option("--host", flags.host, "The address to listen on [127.0.0.1]");
  command.add_option("-p,--port", flags.port, "0 picks a free one [8080]")
      ->check(CLI::Range(0, 65535).description(""));
  CLI::Option* key = command
                         .add_option("--api-key", flags.api_keys,
                                     "Require this Bearer token with every prompt; repeatable")
                         ->allow_extra_args(false);
  command.add_option("--api-key-file", flags.api_key_file, "A file with a key on each line")
      ->excludes(key);
  CLI::Option* certificate =
      command
          .add_option("--tls-cert", flags.tls_certificate,
                      "Speak HTTPS, with the certificate and its chain in this PEM file")
          ->check(CLI::ExistingFile);
  command.add_option("--tls-key", flags.tls_key, "Its private key [in the same file]")
      ->check(CLI::ExistingFile)
      ->needs(certificate);
  command.add_option("--served-model-name", flags.aliases, "Further names for the model");
  command
      .add_option("--cors-allow-origin", flags.http.cors_origins,
                  "Let pages from this origin, or from *, call the API")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--allow-host", flags.http.allowed_hosts,
                  "On loopback, answer to this name too, or to *")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_flag("--log-polls", flags.log_polls,
                   "Log successful requests for health and metrics too");
  command.add_flag("--json-output", flags.json_log, "Log a JSON object for each line");
  command
      .add_option_function<int>(
          "--graceful-termination-timeout",
          [&](int seconds) { flags.http.drain_timeout = std::chrono::seconds(seconds); },
          "Seconds that open requests get after SIGTERM [90]")
      ->check(CLI::Range(0, 1 << 20).description(""));
  // For the Python package alone, so --help leaves it out.
  command.add_option_function<pid_t>("--exit-with-parent", exit_with_parent)->group("");
  add_limit_flags(command, flags);
}

}  // namespace tandem
