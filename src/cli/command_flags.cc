// Each command, with its flags and what it runs.

#include <cstdlib>

#include "base/log.h"
#include "cli/flags.h"
#include "cli/syntax/completions.h"
#include "cli/syntax/man_page.h"
#include "cluster/front/cluster_parts.h"

namespace tandem {
namespace {

// What no single flag can tell.
void check_combination(const ModelFlags& model, const ServeFlags& serve) {
  if (const auto named = std::ssize(model.engine.device.names);
      named > 1 && named != model.engine.layout.ranks()) {
    fail("--device names {} devices for {} rank(s). Give one for all, or one for each", named,
         model.engine.layout.ranks());
  }
  if (!model.has_ranks()) return;
  if (serve.has_several_models())
    fail("ranks serve one model. Name only one, or leave out the flags that ask for several ranks");
  if (serve.memory_gib)
    fail("ranks take what their hosts have. Leave out --memory-gib, or give --kv-cache-tokens");
  if (model.engine.prefix_folder.path)
    fail(
        "ranks keep their prefix cache in memory. Leave out --prefix-cache-dir, or the flags that "
        "ask for several ranks");
}

void require_model(const ModelFlags& model, std::string_view where = "") {
  if (model.model.empty()) fail("MODEL is required. Give a Hugging Face id or a folder{}", where);
}

// Completes the flags of a command that runs the model.
ModelFlags& settled(ModelFlags& model, const ServeFlags& serve) {
  check_combination(model, serve);
  if (model.has_ranks()) require_cluster_parts();
  model.adapters.insert(model.adapters.end(), serve.tgi_adapters.begin(), serve.tgi_adapters.end());
  model.engine.adapters = find_adapters(model, serve.aliases);
  if (model.layout_goal) model.engine.layout = choose_layout(model);
  return model;
}

ModelFlags& settled(ModelFlags& model) {
  require_model(model);
  return settled(model, {});
}

void add_engine_flags(CLI::App& command, ModelFlags& model, const std::string& name = "MODEL") {
  add_model_flags(command, model, name);
  add_draft_flags(command, model);
  add_cluster_flags(command, model);
}

// Of the commands that answer prompts.
void add_reply_flags(CLI::App& command, ModelFlags& model, SamplingOverrides& sampling) {
  add_template_flag(command, model);
  add_prefix_folder_flags(command, model.engine.prefix_folder);
  add_sampling_flags(command, sampling);
}

Action add_serve(CLI::App& command, Flags& flags) {
  ModelFlags& model = flags.model;
  ServeFlags& serve = flags.serve;
  add_tgi_flags(command, model, serve);
  add_engine_flags(command, model);
  add_reply_flags(command, model, serve.limits.sampling);
  add_serve_flags(command, serve);
  read_tgi_variables(command);
  return [&] {
    for (const std::string& note : serve.notes) log_warning("{}", note);
    if (!serve.aliases.empty()) require_model(model, ", before --served-model-name");
    if (model.model.empty() && !serve.models_dir) suggest_models(model);
    if (!serve.models_dir || model.drafter || model.chat_template || !model.adapters.empty())
      require_model(model);
    run_serve(settled(model, serve), serve);
  };
}

Action add_chat(CLI::App& command, Flags& flags) {
  ChatFlags& chat = flags.chat;
  add_engine_flags(command, flags.model);
  add_reply_flags(command, flags.model, chat.sampling);
  command.add_option("--system", chat.system, "A system message");
  add_count(command, "--max-tokens", chat.max_tokens, kMostTokens, "The longest reply");
  command.add_option("--seed", chat.seed, "For the same replies again [random]");
  command.add_flag("--no-history", chat.no_history, "Keep nothing that is typed on disk");
  return [&] { run_chat(settled(flags.model), chat); };
}

Action add_batch(CLI::App& command, Flags& flags) {
  BatchFlags& batch = flags.batch;
  command.add_option("IN", batch.in, "A JSONL file of requests")
      ->required()
      ->check(CLI::ExistingFile);
  command.add_option("-o,--out", batch.out, "The file of results. If it exists, the batch resumes")
      ->required();
  add_engine_flags(command, flags.model, "--model");
  command.get_option("--model")->description(
      "The model for every request [the one that each names]");
  add_reply_flags(command, flags.model, batch.sampling);
  return [&] { run_batch(settled(flags.model, {}), batch); };
}

Action add_pull(CLI::App& command, Flags& flags) {
  PullFlags& pull = flags.pull;
  command.add_option("MODEL", pull.models, "A Hugging Face id, or OWNER/REPO:Q4_K_M")->required();
  command.add_option("--revision", pull.revision, "A branch, tag or commit on the hub [main]");
  command.add_option("--as", pull.role, "What it will be used as [model]")
      ->check(CLI::IsMember({"model", "drafter", "adapter"}));
  add_hub_cache_flag(command, flags.model);
  return [&] { run_pull(hub_options(flags.model), pull); };
}

Action add_list(CLI::App& command, Flags& flags) {
  const CLI::Option* names =
      command.add_flag("--names")->description("Print only the names that can be served");
  add_hub_cache_flag(command, flags.model);
  return [&, names] { run_list(hub_options(flags.model).cache, names->count() > 0); };
}

Action add_rm(CLI::App& command, Flags& flags) {
  command.add_option("MODEL", flags.pull.models, "OWNER/REPO, or OWNER/REPO:Q4_K_M for one file")
      ->required();
  add_weight_cache_flags(command, flags.model.engine.weight_cache);
  add_hub_cache_flag(command, flags.model);
  return [&] {
    run_rm(hub_options(flags.model).cache, flags.pull.models, flags.model.engine.weight_cache);
  };
}

Action add_plan(CLI::App& command, Flags& all) {
  ModelFlags& model = all.model;
  PlanFlags& flags = all.plan;
  add_engine_flags(command, model);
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
  return [&] {
    require_model(model);
    check_combination(model, {});
    if (!model.cluster.hosts.empty()) require_cluster_parts();
    model.engine.adapters = find_adapters(model, {});
    run_plan(model, flags);
  };
}

Action add_bench(CLI::App& command, Flags& flags) {
  ModelFlags& model = flags.model;
  add_engine_flags(command, model);
  add_bench_flags(command, model, flags.bench);
  return [&] {
    if (flags.bench.url) return run_server_exactness(model.model, flags.bench);
    if (flags.bench.exactness) return run_exactness(settled(model), flags.bench);
    // Its random prompts make a model repeat itself, which would flatter drafts.
    if (command.count("--speculate") == 0 && !model.drafter) model.engine.draft.enabled = false;
    run_bench(settled(model), flags.bench);
  };
}

Action add_quantize(CLI::App& command, Flags& all) {
  QuantizeFlags& flags = all.quantize;
  add_model_flags(command, all.model);
  command.get_option("--precision")->description("At which the model writes its samples [int8]");
  command.add_option("--out", flags.out, "A new folder")->required();
  command.add_option("--text", flags.text,
                     "A UTF-8 file to calibrate on [the model's own samples]");
  command.add_option("--tokens", flags.tokens, "To calibrate and to measure on [16384]")
      ->check(CLI::Range(512, 1 << 20));
  return [&] { run_quantize(settled(all.model), flags); };
}

Action add_cache(CLI::App& command, Flags& flags) {
  const CLI::Option* action =
      command.add_option("ACTION", "list or clear [list]")->check(CLI::IsMember({"list", "clear"}));
  add_weight_cache_flags(command, flags.model.engine.weight_cache);
  return [&, action] {
    run_cache(flags.model.engine.weight_cache,
              action->count() > 0 && action->results().front() == "clear");
  };
}

Action add_completions(CLI::App& command, Flags& /*flags*/) {
  const CLI::Option* shell = command.add_option("SHELL", "bash, zsh or fish")
                                 ->required()
                                 ->check(CLI::IsMember({"bash", "zsh", "fish"}));
  return [&, shell] {
    fmt::print("{}",
               write_completions(describe_syntax(*command.get_parent()), shell->results().front()));
  };
}

Action add_man(CLI::App& command, Flags& /*flags*/) {
  return [&] { fmt::print("{}", write_man_page(describe_syntax(*command.get_parent()))); };
}

Action add_record_states(CLI::App& command, Flags& all) {
  RecordFlags& flags = all.record;
  add_model_flags(command, all.model);
  command.add_option("--prompts", flags.prompts)->required();
  command.add_option("--data", flags.data)->required();
  command.add_option("--tokens", flags.tokens)->required();
  command.add_option("--reply-tokens", flags.reply_tokens)->required();
  return [&] { run_record_states(settled(all.model), flags); };
}

template <auto kRun>
Action add_trace(CLI::App& command, Flags& flags) {
  add_model_flags(command, flags.model);
  add_template_flag(command, flags.model);
  command.add_option("--job", flags.trace_job)->required();
  return [&] { kRun(settled(flags.model), flags.trace_job); };
}

// It reads its own flags, and has started before any are parsed here.
Action add_python_command(CLI::App& /*command*/, Flags& /*flags*/) {
  return [] { fail("give the command first, before any flag"); };
}

struct CommandEntry {
  const char* name;
  Action (*add)(CLI::App& command, Flags& flags);
  const char* description;  // empty for those that only the trainer and the verifier call
};

constexpr CommandEntry kCommands[] = {
    {"serve", add_serve, "Serve models over OpenAI's, Anthropic's, Ollama's and TGI's APIs"},
    {"chat", add_chat, "Talk in the terminal, or answer piped input once"},
    {"batch", add_batch, "Answer a file of requests in OpenAI's batch format"},
    {"pull", add_pull, "Download models"},
    {"list", add_list, "List the downloaded models"},
    {"rm", add_rm, "Delete downloaded models"},
    {"plan", add_plan, "Show what serving would need and reach here"},
    {"bench", add_bench, "Measure speed, or show that the output is always the same"},
    {"quantize", add_quantize, "Write a model in about 4 bits, calibrated to stay close to it"},
    {"train-drafter", add_python_command, "Train a drafter for a model, on its own replies"},
    {"verify", add_python_command, "Compare a checkpoint's tokens and logits with transformers'"},
    {"cache", add_cache, "List or clear the cache of packed weights"},
    {"completions", add_completions, "Print the script that completes these commands in a shell"},
    {"man", add_man, "Print the manual page"},
    {"record-states", add_record_states, ""},
    {"trace-text", add_trace<run_trace_text>, ""},
    {"trace-model", add_trace<run_trace_model>, ""}};

}  // namespace

std::map<std::string, Action> add_commands(CLI::App& app, Flags& flags) {
  std::map<std::string, Action> actions;
  for (const auto& [name, add, description] : kCommands) {
    CLI::App& command = *app.add_subcommand(name, description);
    if (*description == 0) command.group("");
    actions[name] = add(command, flags);
  }
  return actions;
}

}  // namespace tandem
