#include <sysexits.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "backends/cpu/instruction_set.h"
#include "base/address_space.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "draft/draft_head.h"

namespace tandem {
namespace {

DeviceName parse_device(std::string_view name) {
  constexpr std::string_view kNumbered = "cuda:";
  if (name == "auto") return {DeviceName::kAuto};
  if (name == "cpu") return {DeviceName::kCpu};
  if (name == "cuda") return {DeviceName::kCuda};
  if (name.starts_with(kNumbered)) {
    int index = 0;
    const char* end = name.data() + name.size();
    const auto read = std::from_chars(name.data() + kNumbered.size(), end, index);
    if (read.ec == std::errc() && read.ptr == end && index >= 0) return {DeviceName::kCuda, index};
  }
  throw CLI::ValidationError("--device",
                             "it must be auto, cpu, cuda, or cuda:N for GPU number N, or a list of "
                             "those with one for each rank");
}

void add_device_flags(CLI::App& command, DeviceChoice& device) {
  const auto choose = [&device](const std::string& list) {
    device.names.clear();
    for (std::size_t first = 0, end = 0; first <= list.size(); first = end + 1) {
      end = std::min(list.find(',', first), list.size());
      device.names.push_back(parse_device(std::string_view(list).substr(first, end - first)));
    }
  };
  command.add_option_function<std::string>(
      "--device", choose,
      "cpu, cuda or cuda:N, or a list with one for each rank; auto takes a GPU that works [auto]");
  add_gib(command, "--gpu-memory-gib", device.memory_gib,
          "The most to take of a GPU's; the CPU keeps what does not fit [what is free]");
}

void add_model_flags(CLI::App& command, ModelFlags& flags) {
  EngineOptions& engine = flags.engine;
  command.add_option(
      "MODEL", flags.model,
      "A Hugging Face id, OWNER/REPO:Q4_K_M, a folder, a GGUF file, or a name of Ollama's");
  command.add_option("--revision", flags.revision, "A branch, tag or commit on the hub [main]");
  command
      .add_option_function<std::string>(
          "--precision", [&](const std::string& name) { engine.precision = parse_precision(name); },
          "Of the weights; f32 keeps the cache in f32 too [stored, which is int8 for floats]")
      ->check(CLI::IsMember({"f32", "bf16", "int8", "int4", "stored"}));
  command
      .add_option_function<std::string>(
          "--kv-cache-type",
          [&](const std::string& name) {
            engine.cache_type = name == "int8" ? CacheType::kInt8 : CacheType::kF16;
          },
          "int8 halves the cache and speeds up long contexts, but changes the logits a little "
          "[f16]")
      ->check(CLI::IsMember({"f16", "int8"}));
  add_device_flags(command, engine.device);
  command
      .add_option_function<std::string>(
          "--isa", [&](const std::string& name) { engine.isa = parse_isa(name); },
          "The instruction set [the fastest here]")
      ->check(CLI::IsMember(isa_choices()));
  add_count(command, "--threads", engine.threads, kMostThreads,
            "Compute threads, of each rank [one for each core]");
  add_count(command, "--max-total-tokens", engine.max_total_tokens, kMostTokens,
            "A request's prompt and output together [the model's, if memory allows]");
  add_count(command, "--kv-cache-tokens", engine.kv_cache_tokens, kMostTokens,
            "The size of the KV pool [from the memory available]");
  add_count(command, "--max-batch-prefill-tokens", engine.max_batch_prefill_tokens, kMostTokens,
            "Prompt tokens in one step, whatever time they take [measured]");
  command
      .add_option("--max-step-ms", engine.max_step_ms,
                  "The time that a step is filled to [measured]")
      ->check([](const std::string& text) {
        return std::strtod(text.c_str(), nullptr) > 0 ? "" : "it must be above 0";
      });
  add_count(command, "--max-batch-size", engine.max_batch_size, 1 << 14,
            "Sequences that run at once [256]");
  command
      .add_option("--max-snapshots", engine.max_snapshots,
                  "Of a recurrent model's state, for the prefix cache [128, if memory allows]")
      ->check(CLI::Range(0, 1 << 14).description(""));
  command.add_option("--lora", flags.adapters, "A LoRA adapter, as NAME=PATH_OR_ID; repeatable")
      ->allow_extra_args(false);
  command.add_option("--rope-scaling", engine.rope.type, "Instead of the config's")
      ->check(CLI::IsMember({"linear", "dynamic", "yarn"}));
  command.add_option("--rope-factor", engine.rope.factor, "Instead of the config's; alone, linear")
      ->check([](const std::string& text) {
        const double value = std::strtod(text.c_str(), nullptr);
        return value >= 1 && value <= 1e6 ? "" : "it must be from 1 to 1000000";
      });
  command
      .add_option("--rope-original-length", engine.rope.original_length,
                  "The context that YaRN stretches [the config's]")
      ->check(CLI::Range(2, kMostTokens).description(""));
  command.add_flag_callback(
      "--no-prefix-cache", [&] { engine.prefix_cache = false; }, "Never reuse a prompt's cache");
  add_weight_cache_flags(command, engine.weight_cache);
}

void add_draft_flags(CLI::App& command, ModelFlags& flags) {
  DraftOptions& draft = flags.engine.draft;
  const auto choose = [&draft](const std::string& mode) {
    if (mode != "auto" && mode != "off" &&
        (!CLI::detail::lexical_cast(mode, draft.fixed_tokens) || draft.fixed_tokens < 0 ||
         draft.fixed_tokens > DraftTree::kMostDepth)) {
      throw CLI::ValidationError("--speculate", "it must be auto, off, or a number up to 32");
    }
    draft.enabled = mode == "auto" || draft.fixed_tokens > 0;
  };
  command.add_option_function<std::string>("--speculate", choose,
                                           "auto, off, or tokens to draft in each step [auto]");
  command.add_option("--drafter", flags.drafter,
                     "A small model, Medusa, EAGLE, MTP or DFlash: a hub id or a folder");
  command
      .add_option_function<std::string>(
          "--drafter-precision",
          [&](const std::string& name) { draft.precision = parse_precision(name); },
          "Of a small model that drafts [as --precision]")
      ->needs("--drafter");
  add_count(command, "--draft-width", draft.width, DraftHead::kMostWidth,
            "Branches at one token of a draft; 1 gives chains [4]");
  add_count(command, "--draft-vocab", draft.vocabulary, kMostTokens,
            "A learned drafter guesses only among this many of the first tokens [all]");
}

void add_template_flag(CLI::App& command, ModelFlags& flags) {
  command
      .add_option_function<std::string>(
          "--chat-template", [&](const std::string& path) { flags.chat_template = path; },
          "A Jinja file to use instead of the checkpoint's")
      ->check(CLI::ExistingFile);
}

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
}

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

void add_plan_flags(CLI::App& command, PlanFlags& flags) {
  command.add_flag("--json", flags.json, "Print one JSON object");
  command
      .add_option("--link-gbits", flags.link_gigabits,
                  "Predict for a host like this one for each rank, with links of this speed")
      ->check([](const std::string& text) {
        return std::strtod(text.c_str(), nullptr) > 0 ? "" : "it must be above 0";
      })
      ->excludes("--hosts");
  add_count(command, "--prompt-tokens", flags.load.prompt_tokens, 1 << 20,
            "Of the prompt that ranks are predicted to read [4096]");
  add_count(command, "--context-tokens", flags.load.context_tokens, 1 << 24,
            "Of the streams that they are predicted to decode [128]");
}

// A flag's value may have come from a variable that the user has forgotten.
std::string remedy_for(std::string_view error, const CLI::App& app) {
  for (const CLI::App* command : app.get_subcommands()) {
    for (const CLI::Option* option : command->get_options()) {
      const std::string& variable = option->get_envname();
      if (std::getenv(variable.c_str()) != nullptr &&
          error.find(option->get_name()) != error.npos) {
        return fmt::format("Check the flag, and the variable {}", variable);
      }
    }
  }
  return "See --help";
}

CLI::App& add_quantize_command(CLI::App& app, ModelFlags& model, QuantizeFlags& flags) {
  CLI::App& command = *app.add_subcommand(
      "quantize", "Write a model in about 4 bits, calibrated to stay close to it");
  add_model_flags(command, model);
  command.get_option("--precision")->description("At which the model writes its samples [int8]");
  command.add_option("--out", flags.out, "A new folder")->required();
  command.add_option("--text", flags.text,
                     "A UTF-8 file to calibrate on [the model's own samples]");
  command.add_option("--tokens", flags.tokens, "To calibrate and to measure on [16384]")
      ->check(CLI::Range(512, 1 << 20));
  return command;
}

// For the trainer alone, so --help leaves it out.
CLI::App& add_record_command(CLI::App& app, ModelFlags& model, RecordFlags& flags) {
  CLI::App& command = *app.add_subcommand("record-states")->group("");
  add_model_flags(command, model);
  command.add_option("--prompts", flags.prompts)->required();
  command.add_option("--data", flags.data)->required();
  command.add_option("--tokens", flags.tokens)->required();
  command.add_option("--reply-tokens", flags.reply_tokens)->required();
  return command;
}

// Likewise for the verifier.
CLI::App& add_trace_command(CLI::App& app, const std::string& name, ModelFlags& model,
                            std::filesystem::path& job) {
  CLI::App& command = *app.add_subcommand(name)->group("");
  add_model_flags(command, model);
  add_template_flag(command, model);
  command.add_option("--job", job)->required();
  return command;
}

// These read their own flags, and do not return.
void run_any_python_command(int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "train-drafter") run_train_drafter({argv + 2, argv + argc});
  if (command == "verify") run_verify({argv + 2, argv + argc});
}

int run(int argc, char** argv) {
  run_any_python_command(argc, argv);
  CLI::App app("An LLM inference server: faster, never different.", "tandem");
  app.set_version_flag("--version", "tandem " TANDEM_VERSION);
  app.require_subcommand(0, 1);
  ModelFlags model;
  ServeFlags serve_flags;
  ChatFlags chat_flags;
  BenchFlags bench_flags;
  PlanFlags plan_flags;
  QuantizeFlags quantize_flags;
  RecordFlags record_flags;
  std::filesystem::path trace_job;
  std::string cache_action;

  CLI::App& serve = *app.add_subcommand(
      "serve", "Serve models over OpenAI's, Anthropic's, Ollama's and TGI's APIs");
  CLI::App& chat = *app.add_subcommand("chat", "Talk in the terminal, or answer piped input once");
  CLI::App& plan = *app.add_subcommand("plan", "Show what serving would need and reach here");
  CLI::App& bench = *app.add_subcommand("bench", "Measure speed, beside the machine's limits");
  const CLI::App& quantize = add_quantize_command(app, model, quantize_flags);
  app.add_subcommand("train-drafter", "Train a drafter for a model, on its own replies");
  app.add_subcommand("verify", "Compare a checkpoint's tokens and logits with transformers'");
  const CLI::App& cache = add_cache_command(app, model.engine.weight_cache, cache_action);
  const CLI::App& record = add_record_command(app, model, record_flags);
  const CLI::App& trace_text = add_trace_command(app, "trace-text", model, trace_job);
  const CLI::App& trace_model = add_trace_command(app, "trace-model", model, trace_job);
  add_tgi_flags(serve, model, serve_flags);
  for (CLI::App* command : {&serve, &chat, &plan, &bench}) {
    add_model_flags(*command, model);
    add_draft_flags(*command, model);
    add_cluster_flags(*command, model);
  }
  for (CLI::App* command : {&serve, &chat}) {
    add_template_flag(*command, model);
    add_prefix_folder_flags(*command, model.engine.prefix_folder);
  }
  add_serve_flags(serve, serve_flags);
  add_limit_flags(serve, serve_flags);
  read_tgi_variables(serve);
  add_plan_flags(plan, plan_flags);
  add_chat_flags(chat, chat_flags);
  add_bench_flags(bench, model, bench_flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail("{}. {}", error.what(), remedy_for(error.what(), app));
  }

  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return 1;
  }
  if (cache) {
    run_cache(model.engine.weight_cache, cache_action == "clear");
    return 0;
  }
  const bool describes_a_model = model.drafter || model.chat_template || !model.adapters.empty() ||
                                 !serve_flags.aliases.empty();
  if (model.model.empty() && (!serve_flags.models_dir || describes_a_model)) {
    fail("MODEL is required. Give a Hugging Face id or a folder{}",
         serve_flags.aliases.empty() ? "" : ", before --served-model-name");
  }

  if (const auto named = std::ssize(model.engine.device.names);
      named > 1 && named != model.engine.layout.ranks()) {
    fail("--device names {} devices for {} rank(s). Give one for all, or one for each", named,
         model.engine.layout.ranks());
  }
  if (model.has_ranks() && serve_flags.has_several_models())
    fail("ranks serve one model. Name only one, or leave out the flags that ask for several ranks");
  if (model.has_ranks() && serve_flags.memory_gib)
    fail("ranks take what their hosts have. Leave out --memory-gib, or give --kv-cache-tokens");
  if (model.has_ranks() && model.engine.prefix_folder.path)
    fail(
        "ranks keep their prefix cache in memory. Leave out --prefix-cache-dir, or the flags that "
        "ask for several ranks");
  if (serve_flags.json_log) start_log(LogLevel::kInfo, LogFormat::kJson);
  model.adapters.insert(model.adapters.end(), serve_flags.tgi_adapters.begin(),
                        serve_flags.tgi_adapters.end());
  model.engine.adapters = find_adapters(model, serve_flags.aliases);
  // Its random prompts make a model repeat itself, which would flatter drafts.
  if (bench && bench.count("--speculate") == 0 && !model.drafter)
    model.engine.draft.enabled = false;
  if (model.layout_goal && !plan) model.engine.layout = choose_layout(model);
  if (serve) run_serve(model, serve_flags);
  if (chat) run_chat(model, chat_flags);
  if (plan) run_plan(model, plan_flags);
  if (bench) run_bench(model, bench_flags);
  if (quantize) run_quantize(model, quantize_flags);
  if (record) run_record_states(model, record_flags);
  if (trace_text) run_trace_text(model, trace_job);
  if (trace_model) run_trace_model(model, trace_job);
  return 0;
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  tandem::economize_address_space();
  tandem::start_log(tandem::LogLevel::kInfo);
  try {
    return tandem::run(argc, argv);
  } catch (const std::exception& error) {
    tandem::log_failure(error.what());
    return dynamic_cast<const tandem::ModelUnavailable*>(&error) != nullptr ? EX_UNAVAILABLE : 1;
  }
}
