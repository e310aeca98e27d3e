#include <charconv>
#include <cstdlib>

#include "backends/cpu/instruction_set.h"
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

}  // namespace

void add_hub_cache_flag(CLI::App& command, ModelFlags& flags) {
  // An empty one comes from a shell variable that is not set.
  const auto choose = [&flags](const std::string& folder) {
    if (!folder.empty()) flags.hub_cache = folder;
  };
  command.add_option_function<std::string>(
      "--huggingface-hub-cache", choose,
      "The folder for downloads [HF_HUB_CACHE, or ~/.cache/huggingface/hub]");
}

void add_model_flags(CLI::App& command, ModelFlags& flags, const std::string& name) {
  EngineOptions& engine = flags.engine;
  command.add_option(
      name, flags.model,
      "A Hugging Face id, OWNER/REPO:Q4_K_M, a folder, a GGUF file, or a name of Ollama's");
  command.add_option("--revision", flags.revision, "A branch, tag or commit on the hub [main]");
  add_hub_cache_flag(command, flags);
  command
      .add_option_function<std::string>(
          "--precision",
          [&](const std::string& value) { engine.precision = parse_precision(value); },
          "Of the weights; f32 keeps the cache in f32 too [stored, which is int8 for floats]")
      ->check(CLI::IsMember({"f32", "bf16", "int8", "int4", "stored"}));
  command
      .add_option_function<std::string>(
          "--kv-cache-type",
          [&](const std::string& value) {
            engine.cache_type = value == "int8" ? CacheType::kInt8 : CacheType::kF16;
          },
          "int8 halves the cache and speeds up long contexts, but changes the logits a little "
          "[f16]")
      ->check(CLI::IsMember({"f16", "int8"}));
  add_device_flags(command, engine.device);
  command
      .add_option_function<std::string>(
          "--isa", [&](const std::string& value) { engine.isa = parse_isa(value); },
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

void add_sampling_flags(CLI::App& command, SamplingOverrides& sampling) {
  constexpr const char* kSamplingHeading = "Sampling, in place of the checkpoint's defaults";
  const auto add = [&](const char* name, std::optional<float>& value, double least, double most,
                       const char* help) {
    command.add_option(name, value, help)
        ->group(kSamplingHeading)
        ->check([=](const std::string& text) {
          const double number = std::strtod(text.c_str(), nullptr);
          return number >= least && number <= most
                     ? ""
                     : fmt::format("it must be from {} to {}", least, most);
        });
  };
  add("--temperature", sampling.temperature, 0, 2, "0 is greedy");
  command.add_option("--top-k", sampling.top_k, "The likeliest tokens to keep; 0 keeps all")
      ->check(CLI::Range(0, kMostTokens).description(""))
      ->group(kSamplingHeading);
  add("--top-p", sampling.top_p, 0.001, 1, "The probability that the kept tokens add up to");
  add("--min-p", sampling.min_p, 0, 1, "The least probability, relative to the likeliest token's");
  add("--repetition-penalty", sampling.repetition_penalty, 0.01, 100, "1 is none");
  add("--presence-penalty", sampling.presence_penalty, -2, 2, "0 is none");
}

}  // namespace tandem
