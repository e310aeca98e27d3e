#include "cli/syntax/habits.h"

namespace tandem {
namespace {

using enum Habit::Values;
using enum Habit::Meaning;

constexpr std::string_view kAlwaysOn = "it is always on";
constexpr std::string_view kFromTemplate = "the format comes from the model's chat template";
constexpr std::string_view kMeasured = "steps are sized by measurement";
constexpr std::string_view kByPlan = "memory is planned from what is available";
constexpr std::string_view kNotCompiled = "nothing is compiled at the start";
constexpr std::string_view kByMpi = "Open MPI starts and connects ranks";
constexpr std::string_view kTextOnly = "Tandem takes text only";

constexpr Habit kHabits[] = {
    {"--model -m --hf-repo -hf -hfr", kOne, kModel},
    {"--hf-file -hff", kOne, kHubFile},
    {"--input-file -i", kOne, kPositional, "IN"},
    {"--output-file", kOne, kSame, "--out"},
    {"--max-model-len --ctx-size -c", kOne, kCount, "--max-total-tokens"},
    {"--max-num-seqs --parallel -np", kOne, kCount, "--max-batch-size"},
    {"--max-num-batched-tokens", kOne, kCount, "--max-batch-prefill-tokens"},
    {"-t", kOne, kCount, "--threads"},
    {"--n-predict --predict -n", kOne, kCount, "--max-tokens"},
    {"--tensor-parallel-size -tp", kOne, kSame, "--tensor-parallel"},
    {"--num-shard", kOne, kSame, "--tensor-parallel", "1"},
    {"--pipeline-parallel-size -pp", kOne, kSame, "--pipeline"},
    {"--alias -a", kOne, kList, "--served-model-name"},
    {"--lora-modules", kMany, kList, "--lora"},
    {"--allowed-origins", kOne, kList, "--cors-allow-origin"},
    {"--quantization -q", kOne, kSame, "--quantize"},
    {"--download-dir", kOne, kSame, "--huggingface-hub-cache"},
    {"--no-enable-prefix-caching --no-cache-prompt", kNone, kSame, "--no-prefix-cache"},
    {"--model-draft -md --hf-repo-draft -hfd", kOne, kSame, "--drafter"},
    {"--chat-template-file", kOne, kSame, "--chat-template"},
    {"--ssl-certfile --ssl-cert-file", kOne, kSame, "--tls-cert"},
    {"--ssl-keyfile --ssl-key-file", kOne, kSame, "--tls-key"},
    {"--max-logprobs", kOne, kSame, "--max-top-n-tokens"},
    {"--rope-scale", kOne, kSame, "--rope-factor"},
    {"--yarn-orig-ctx", kOne, kCount, "--rope-original-length"},
    {"--temp", kOne, kSame, "--temperature"},
    {"--repeat-penalty", kOne, kSame, "--repetition-penalty"},
    {"--system-prompt -sys", kOne, kSame, "--system"},
    {"--cache-type-k -ctk --cache-type-v -ctv", kOne, kCacheType, "--kv-cache-type"},
    {"--n-gpu-layers --gpu-layers -ngl", kOne, kGpuLayers, "--device"},

    {"--enable-auto-tool-choice --jinja --enable-prefix-caching --cache-prompt "
     "--enable-chunked-prefill --cont-batching -cb --kv-unified -kvu --metrics "
     "--enable-prompt-tokens-details --enable-request-id-headers --async-scheduling",
     kNone, kNeedless, kAlwaysOn},
    {"--flash-attn -fa", kOnOrOff, kNeedless, "attention has one form, which is fused"},
    {"--tool-call-parser --reasoning-parser --reasoning-format --chat-template-content-format",
     kOne, kNeedless, kFromTemplate},
    {"--batch-size -b --ubatch-size -ub", kOne, kNeedless, kMeasured},
    {"--threads-batch -tb", kOne, kNeedless, "--threads is for prompts too"},
    {"--gpu-memory-utilization", kOne, kNeedless, "--gpu-memory-gib bounds the memory"},
    {"--swap-space --cpu-offload-gb --block-size --n-cpu-moe -ncmoe --cache-ram -cram", kOne,
     kNeedless, kByPlan},
    {"--mlock --no-mmap --cpu-moe -cmoe", kNone, kNeedless, kByPlan},
    {"--numa", kOne, kNeedless, "threads and weights are placed on their nodes"},
    {"--cache-reuse", kOne, kNeedless,
     "prefixes are reused, and nothing that would change a reply"},
    {"--no-context-shift", kNone, kNeedless, "the context is never shifted"},
    {"--enforce-eager --no-warmup", kNone, kNeedless, kNotCompiled},
    {"--compilation-config --max-seq-len-to-capture", kOne, kNeedless, kNotCompiled},
    {"--distributed-executor-backend", kOne, kNeedless, kByMpi},
    {"--disable-custom-all-reduce", kNone, kNeedless, kByMpi},
    {"--trust-remote-code", kNone, kNeedless, "a checkpoint's code is never run"},
    {"--enable-lora", kNone, kNeedless, "--lora is enough"},
    {"--max-loras --max-lora-rank", kOne, kNeedless, "adapters may have any number and rank"},
    {"--embedding --embeddings --rerank --reranking", kNone, kNeedless,
     "a model is served with all that it can do"},
    {"--seed", kOne, kNeedless, "each request's own seed decides"},
    {"--disable-log-requests --disable-log-stats", kNone, kNeedless,
     "the log has one line for a request, without its text"},
    {"--no-mmproj", kNone, kNeedless, kTextOnly},

    {"--mmproj -mm --limit-mm-per-prompt", kOne, kMissing, kTextOnly},
    {"--speculative-config", kOne, kMissing,
     "Speculation is on, and --drafter names a model or heads for it"},
    {"--data-parallel-size -dp", kOne, kMissing, "Start several servers", "1"},
    {"--generation-config", kOne, kMissing,
     "The checkpoint's defaults hold, unless --temperature and the like replace them", "auto"},
    {"--load-format --config-format --tokenizer-mode", kOne, kMissing,
     "Leave it out: the model's files show their format", "auto safetensors gguf hf"},
    {"--task --runner --convert", kOne, kMissing,
     "Leave it out: a model is served with all that it can do",
     "auto generate embed embedding score pooling"},
    {"--tokenizer", kOne, kMissing, "Leave it out: Tandem uses the model's own"},
    {"--kv-cache-dtype", kOne, kMissing, "--kv-cache-type int8 halves the cache too", "auto"},
    {"--hf-overrides", kOne, kMissing, "--rope-scaling and --rope-factor stretch the context"},
    {"--dtype", kOne, kMissing, "Only `tandem serve` takes it. Give --precision"},
    {"--hf-token -hft", kOne, kMissing, "Set the variable HF_TOKEN"},
    {"--rpc", kOne, kMissing, "--hosts spreads a model over machines"}};

constexpr ValueHabit kValueHabits[] = {
    {"--seed", "-1"}, {"--threads", "-1"}, {"--top-k", "-1", "0"}};

}  // namespace

std::span<const Habit> list_habits() { return kHabits; }
std::span<const ValueHabit> list_value_habits() { return kValueHabits; }

}  // namespace tandem
