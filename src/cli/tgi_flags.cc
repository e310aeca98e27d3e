#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "cli/flags.h"

namespace tandem {
namespace {

constexpr const char* kSpellings = "TGI's spellings";
constexpr const char* kHidden = "";

struct MissingFeature {
  const char* flag;
  std::array<std::string_view, 2> off;  // the values that ask for nothing
  const char* hint = "";
};

constexpr MissingFeature kMissing[] = {
    {"--kv-cache-dtype", {"auto"}, ". --kv-cache-type int8 halves the cache too"},
    {"--otlp-endpoint", {}},
    {"--tokenizer-config-path", {}},
    {"--weights-cache-override", {}},
    {"--watermark-gamma", {}},
    {"--watermark-delta", {}}};

// These tune machinery that Tandem does not have, or allow what it does anyway.
struct Needless {
  const char* flag;
  bool takes_value;
  const char* reason;
};

constexpr Needless kNeedless[] = {
    {"--waiting-served-ratio", true, "prompts join every step"},
    {"--max-waiting-tokens", true, "prompts join every step"},
    {"--cuda-graphs", true, "every step that recurs becomes a graph"},
    {"--cuda-memory-fraction", true, "--gpu-memory-gib bounds the memory"},
    {"--disable-custom-kernels", false, "--isa chooses the kernels"},
    {"--prometheus-port", true, "/metrics is on the API's port"},
    {"--usage-stats", true, "Tandem sends none"},
    {"--trust-remote-code", false, "a checkpoint's code is never run"},
    {"--enable-prefill-logprobs", false, "they are always available"},
    {"--disable-grammar-support", false, "grammars cost nothing until one is used"}};

constexpr const char* kNeedlessVariables[] = {"ATTENTION", "COMPUTE_TYPE", "PREFILL_CHUNKING",
                                              "TGI_WIGGLE_ROOM"};

constexpr const char* kSharedFlags[] = {"--model-id",
                                        "--revision",
                                        "--dtype",
                                        "--quantize",
                                        "--lora-adapters",
                                        "--rope-scaling",
                                        "--rope-factor",
                                        "--speculate",
                                        "--sharded",
                                        "--port",
                                        "--max-input-tokens",
                                        "--max-total-tokens",
                                        "--max-batch-prefill-tokens",
                                        "--max-batch-total-tokens",
                                        "--max-batch-size",
                                        "--max-concurrent-requests",
                                        "--max-best-of",
                                        "--max-stop-sequences",
                                        "--max-top-n-tokens",
                                        "--max-client-batch-size",
                                        "--validation-workers",
                                        "--payload-limit",
                                        "--graceful-termination-timeout",
                                        "--cors-allow-origin",
                                        "--json-output"};

// These values of --quantize say how the checkpoint is stored, which its config says too.
constexpr std::string_view kStoredMethods[] = {
    "awq",        "gptq",        "marlin", "compressed-tensors", "fp8",
    "awq_marlin", "gptq_marlin", "gguf",   "modelopt",           "mxfp4"};

std::string variable_of(std::string_view flag) {
  std::string name(flag.substr(2));
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return name;
}

bool is_ip_address(const char* text) {
  in6_addr address{};
  return ::inet_pton(AF_INET, text, &address) == 1 || ::inet_pton(AF_INET6, text, &address) == 1;
}

Precision precision_for(std::string_view flag, std::string_view value) {
  if (flag == "--dtype") {
    if (value == "auto") return Precision::kStored;
    if (value == "float32" || value == "float") return Precision::kF32;
    if (value == "float16" || value == "half" || value == "bfloat16") return Precision::kBf16;
  } else {
    if (value == "eetq" || value == "bitsandbytes") return Precision::kInt8;
    if (value == "bitsandbytes-nf4" || value == "bitsandbytes-fp4") return Precision::kInt4;
    if (std::ranges::count(kStoredMethods, value) > 0) return Precision::kStored;
  }
  fail(
      "{} {} is not supported. Give the unquantized model, with --precision f32, bf16, int8 or "
      "int4",
      flag, value);
}

void add_precision_flag(CLI::App& serve, const std::string& flag, const std::string& help,
                        ModelFlags& model, ServeFlags& flags) {
  const auto choose = [flag, &serve, &model, &flags](const std::string& value) {
    model.engine.precision = precision_for(flag, value);
    const bool outranked =
        serve.count("--precision") > 0 || (flag == "--dtype" && serve.count("--quantize") > 0);
    flags.notes.push_back(
        outranked ? fmt::format("{} has no effect: another flag sets the precision", flag)
                  : fmt::format("{} {} is taken as --precision {}", flag, value,
                                precision_name(model.engine.precision)));
  };
  serve.add_option_function<std::string>(flag, choose, help)->group(kSpellings);
}

// --num-shard is among the habits.
void add_sharded_flag(CLI::App& serve) {
  const auto check = [&serve](bool sharded) {
    if (sharded && serve.count("--tensor-parallel") == 0)
      fail("--sharded true does not count the GPUs here. Give --num-shard too, with 2 or more");
  };
  serve.add_option_function<bool>("--sharded", check)->group(kHidden);
}

void add_missing_features(CLI::App& serve) {
  for (const MissingFeature& feature : kMissing) {
    const auto refuse = [&feature](const std::string& value) {
      if (std::ranges::count(feature.off, value) > 0) return;
      fail("{} {} is not supported. Leave it out, and unset {}{}", feature.flag, value,
           variable_of(feature.flag), feature.hint);
    };
    serve.add_option_function<std::string>(feature.flag, refuse)
        ->envname(variable_of(feature.flag))
        ->group(kHidden);
  }
}

void add_needless_flags(CLI::App& serve, ServeFlags& flags) {
  for (const Needless& needless : kNeedless) {
    const auto note = [&needless, &flags](const auto& /*value*/) {
      flags.notes.push_back(fmt::format("{} has no effect: {}", needless.flag, needless.reason));
    };
    CLI::Option* option = needless.takes_value
                              ? serve.add_option_function<std::string>(needless.flag, note)
                              : serve.add_flag_function(needless.flag, note);
    option->envname(variable_of(needless.flag))->group(kHidden);
  }
}

}  // namespace

void add_tgi_flags(CLI::App& serve, ModelFlags& model, ServeFlags& flags) {
  // Containers and some shells set HOSTNAME to the machine's name, which is no wish to be
  // reachable.
  if (const char* host = std::getenv("HOSTNAME"); host != nullptr && is_ip_address(host)) {
    flags.host = host;
  }
  if (const char* caching = std::getenv("PREFIX_CACHING")) {
    const std::string value = CLI::detail::to_lower(caching);
    model.engine.prefix_cache = value != "0" && value != "false";
  }
  for (const char* name : kNeedlessVariables) {
    if (std::getenv(name) != nullptr) flags.notes.push_back(fmt::format("{} has no effect", name));
  }
  serve.add_option("--model-id", model.model, "MODEL")->group(kSpellings);
  serve.add_option("--hostname", flags.host, "--host")->group(kSpellings);
  add_precision_flag(serve, "--dtype", "--precision f32 or bf16", model, flags);
  add_precision_flag(serve, "--quantize", "--precision int8, int4 or stored", model, flags);
  add_count(serve, "--max-batch-total-tokens", model.engine.kv_cache_tokens, kMostTokens,
            "--kv-cache-tokens")
      ->group(kSpellings);
  serve.add_option("--lora-adapters", flags.tgi_adapters, "--lora, with commas between them")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->group(kSpellings);
  add_sharded_flag(serve);
  add_missing_features(serve);
  add_needless_flags(serve, flags);
}

void read_tgi_variables(CLI::App& serve) {
  for (const char* flag : kSharedFlags) serve.get_option(flag)->envname(variable_of(flag));
  if (const char* shards = std::getenv("NUM_SHARD");
      shards != nullptr && shards != std::string_view("1"))
    serve.get_option("--tensor-parallel")->envname("NUM_SHARD");
  if (std::getenv("MAX_INPUT_TOKENS") == nullptr) {
    serve.get_option("--max-input-tokens")->envname("MAX_INPUT_LENGTH");
  }
}

}  // namespace tandem
