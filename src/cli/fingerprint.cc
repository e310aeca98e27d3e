#include "cli/fingerprint.h"

#include <fmt/ranges.h>

#include "assembly/blueprint.h"
#include "base/file.h"
#include "base/sha256.h"
#include "cluster/digests.h"
#include "model/read_spec.h"

namespace tandem {
namespace {

std::string describe_rope(const EngineOptions& options, const ModelSpec& spec) {
  const auto& [type, factor, original_length] = options.rope;
  std::string text;
  if (type) text += "-" + *type;
  if (factor) text += fmt::format("-x{}", *factor);
  if (original_length) text += fmt::format("-from{}", *original_length);
  if (spec.rope_length) text += fmt::format("-for{}", *spec.rope_length);
  return text;
}

// The options that name files count by what those hold.
std::string digest_named_files(const ModelFlags& flags, const FoundModel& found) {
  if (!found.on_hub && flags.engine.adapters.empty() && !flags.chat_template) return {};
  std::string files = found.commit();
  // One commit has many GGUF files.
  if (found.on_hub && !std::filesystem::is_directory(found.folder))
    files += found.on_hub->id_or_folder;
  for (const FileDigest& each :
       digest_companions(found.folder, {.adapters = flags.engine.adapters}, "")) {
    files += fmt::format("\n{} {}", each.file, each.hash);
  }
  const Sha256 digest =
      sha256_of({files, flags.chat_template ? read_file(*flags.chat_template) : ""});
  return fmt::format("-{:02x}", fmt::join(std::span(digest).first(4), ""));
}

}  // namespace

std::string variant_of(const ModelFlags& flags, const ApiLimits& limits,
                       const LoadedModel& loaded) {
  const EngineOptions& options = flags.engine;
  const ModelSpec spec = read_model_spec(loaded.checkpoint(), options.spec_options());
  const Precision precision = with_precision(options, spec).precision;
  std::string variant(precision == Precision::kStored ? spec.quantized->quantization.name
                                                      : precision_name(precision));
  if (const CacheType cache = Formats::of(precision, options.cache_type).cache;
      cache != Formats::of(precision).cache)
    variant += fmt::format("-kv{}", cache_type_name(cache));
  variant += describe_rope(options, spec);
  if (limits.thinking_budget) variant += fmt::format("-think{}", *limits.thinking_budget);
  return variant + limits.sampling.describe() + digest_named_files(flags, loaded.found());
}

}  // namespace tandem
