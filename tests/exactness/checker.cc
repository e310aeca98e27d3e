#include "exactness/checker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "support/grammars.h"
#include "support/scratch_folder.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

std::vector<TokenId> draw_text(Draws& draw, const Scale& scale, int length, int vocab_size) {
  return scale.letters ? draw_letters(draw, length) : draw.integers(length, vocab_size);
}

// Every other setting takes trees, where the model can.
DraftOptions draw_drafts(Draws& draw, int index, DraftOptions drafts, bool learned) {
  drafts.ngram = !learned || draw.one_in(2);
  drafts.max_rows = draw.one_of({7, 128, 128});
  drafts.fixed_tokens = draw.one_of({0, draw.between(1, 6), 32});
  drafts.width = index % 2 == 1 ? 1 : draw.between(2, 4);
  return drafts;
}

Rules draw_rules(Draws& draw) {
  static const std::vector<std::string> kGrammars = {
      grammar_of(AnswerFormat::kJsonSchema,
                 R"({"type": "object", "required": ["answer", "reasons"], "properties": {
         "answer": {"enum": ["yes", "no"]}, "reasons": {"type": "array", "items": {"type": "string", "maxLength": 3}}}})"),
      grammar_of(AnswerFormat::kRegex, "[A-X]{5,12} and then [A-X]{3,30}"),
      grammar_of(AnswerFormat::kRegex, "[A-X]+é")};
  Rules rules{.thinking = draw.one_of({Thinking::kNever, Thinking::kMayOpen, Thinking::kOpen})};
  if (!draw.one_in(5)) rules.grammar = kGrammars[draw.between(0, 2)];
  rules.thinking_budget = draw.between(0, 12);
  return rules;
}

Request draw_request(Draws& draw, const Scale& scale, int vocab_size,
                     const std::vector<TokenId>& stem, bool longest) {
  Request request;
  const int length = draw.between(longest ? scale.longest_prompt * 19 / 20 : 1,
                                  longest ? scale.longest_prompt : scale.longest_prompt / 4 + 1);
  request.prompt = draw_text(draw, scale, length, vocab_size);
  std::copy_n(stem.begin(), draw.one_of({0, length, draw.between(0, length)}),
              request.prompt.begin());
  request.max_tokens = draw.between(scale.longest_output / 2, scale.longest_output);
  request.seed = draw.bits();
  request.choice = draw.between(0, 2);
  request.sampling = {.repetition_penalty = draw.one_of({1.F, 1.3F}),
                      .frequency_penalty = draw.one_of({0.F, 0.5F}),
                      .share_penalty = draw.one_of({0.F, 2.F}),
                      .temperature = draw.one_of({0.F, 0.7F, 1.5F}),
                      .top_k = draw.one_of({0, 20}),
                      .top_p = draw.one_of({1.F, 0.9F}),
                      .min_p = draw.one_of({0.F, 0.02F}),
                      .typical_p = draw.one_of({1.F, 0.8F})};
  if (scale.letters && draw.one_in(3)) request.stop_tokens = draw_text(draw, scale, 1, vocab_size);
  request.logprobs_after_sampling = draw.one_in(2);
  if (draw.one_in(2)) request.logprobs = draw.between(0, 5);
  if (!longest && draw.one_in(4)) request.prompt_logprobs = draw.between(0, 2);
  if (scale.rules) {
    request.rules = draw_rules(draw);
    request.stop_tokens = {0};
  }
  if (request.seed % 2 == 0) request.min_tokens = request.max_tokens / 2;
  if (request.seed % 3 == 0) request.prediction = stem;
  if (request.seed % 4 == 1) {  // so that only its best tokens are read
    request.sampling = {.temperature = 0};
    request.logprobs.reset();
  }
  return request;
}

// All requests at once, with the largest drafts.
void crowd(EngineOptions& options, std::span<Arrival> arrivals, int pages) {
  options.kv_cache_tokens = 2 * pages * kPageTokens;
  options.max_batch_prefill_tokens = 1000;
  options.max_batch_size = 64;
  options.max_step_ms.reset();
  options.draft.fixed_tokens = 32;
  options.draft.max_rows = 128;
  for (Arrival& arrival : arrivals) arrival.step = 0;
}

std::vector<int> draw_split(Draws& draw, const ModelSpec& spec, int stages) {
  const std::vector<LayerRange> pieces = smallest_stages(spec);
  std::vector<int> counts(stages, 1);
  for (int piece = stages; piece < std::ssize(pieces); ++piece)
    ++counts[draw.between(0, stages - 1)];
  std::vector<int> split;
  split.reserve(stages);
  for (int first = 0; const int count : counts) {
    split.push_back(pieces[first + count - 1].end - pieces[first].first);
    first += count;
  }
  return split;
}

// Every other setting leaves the CPU some experts or layers.
GpuSplit draw_gpu_split(Draws& draw, const ModelSpec& spec, int index) {
  const int layers = LayerRange::all(spec).size();
  if (index % 2 == 0) return {layers, layers};
  int on_gpu = draw.between(std::max(1, layers - 2), layers);
  if (!can_cut_before(spec, on_gpu)) on_gpu = spec.inseparable.first;
  return {on_gpu, draw.between(0, on_gpu - 1)};
}

// Every other rank gets one, so that each exchange is between devices. Rank 0 does every other
// turn.
void give_ranks_gpus(Setting& setting, int ranks, int turn) {
  std::vector<DeviceName>& names = setting.options.device.names;
  names.clear();
  for (int rank = 0; rank < ranks; ++rank)
    names.push_back({(rank + turn) % 2 == 0 ? DeviceName::kCuda : DeviceName::kCpu});
  const int layers = setting.options.layout.layer_split.front();
  setting.gpu = turn % 2 == 0 ? std::optional(GpuSplit{layers, layers}) : std::nullopt;
}

std::vector<AdapterSource> adapters_of(const std::string& family) {
  std::vector<AdapterSource> adapters;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(tiny_adapters(family), none)) {
    adapters.push_back({entry.path().filename(), entry.path()});
  }
  std::ranges::sort(adapters, {}, &AdapterSource::name);
  return adapters;
}

}  // namespace

std::vector<TokenId> draw_letters(Draws& draw, int length) {
  constexpr int kLetters = 24;
  constexpr TokenId kFirstLetter = 35;
  std::vector<TokenId> text = draw.integers(length, kLetters);
  for (TokenId& token : text) token += kFirstLetter;
  return text;
}

std::uint64_t seed() { return GTEST_FLAG_GET(random_seed); }

std::filesystem::path trained_fixture(const std::string& name) {
  return fixtures() / "drafting" / name;
}

void Checker::check(const std::filesystem::path& checkpoint, const Scale& scale, std::uint64_t seed,
                    const SpecOptions& options, const DraftOptions& learned) {
  SCOPED_TRACE(checkpoint.string() + ", seed " + std::to_string(seed));
  Draws draw(seed * kPrecisions.size() + static_cast<int>(precision));
  const Checkpoint files(checkpoint);
  const ModelSpec spec =
      first_layers(without_lost_mtp(read_model_spec(files, options), files), scale.most_layers);
  if (layout.stages > std::ssize(smallest_stages(spec))) return;
  const int pages = divide_up(scale.longest_prompt + scale.longest_output, kPageTokens);
  const std::vector<TokenId> stem = draw_text(draw, scale, scale.longest_prompt, spec.vocab_size);
  std::vector<Arrival> arrivals(scale.requests);
  for (int i = 0; i < scale.requests; ++i) {
    arrivals[i].request = draw_request(draw, scale, spec.vocab_size, stem, i == 0);
    arrivals[i].request.adapter = draw.between(0, static_cast<int>(spec.adapters.size()));
  }

  std::vector<Isa> isas = supported_isas();
  // For time, those that only serve lesser processors are left to the kernels' own tests.
  std::erase_if(isas, [best = isas.back()](Isa isa) {
    if (isa == Isa::kAvx512) return best == Isa::kAmx;
    return isa != best && (isa == Isa::kAvxVnni || isa == Isa::kAvx512Plain);
  });
  if (!scale.scalar_reference && isas.size() > 1) isas.erase(isas.begin());
  if (on_gpu) isas = {isas.back()};
  if (network != nullptr) isas.resize(1);  // the other ranks bring the others
  Coverage ignored;
  const Setting alone{{.precision = precision,
                       .cache_type = cache_type(),
                       .isa = isas.front(),
                       .threads = 1,
                       .kv_cache_tokens = pages * kPageTokens,
                       .max_batch_prefill_tokens = scale.longest_prompt,
                       .max_batch_size = 1,
                       .prefix_cache = false,
                       .adapters = options.adapters,
                       .draft = {.enabled = false}}};
  const auto expected = run_trial(checkpoint, spec, alone, arrivals, ignored);

  // What one setting writes there, those on other instruction sets and devices read.
  const ScratchFolder prefixes;
  for (const Isa isa : isas) {
    for (int i = 0; i < (isa == Isa::kScalar && !on_gpu ? 1 : scale.settings_per_isa); ++i) {
      Setting setting{alone.options, draw.bits()};
      setting.late_masks = scale.rules && i % 2 == 1;
      EngineOptions& drawn = setting.options;
      drawn.isa = isa;
      drawn.threads = draw.between(1, 4);
      drawn.kv_cache_tokens =
          kPageTokens *
          (scale.together ? scale.requests * pages : pages + draw.one_of({0, 0, 2, 4 * pages}));
      drawn.prefix_cache = !draw.one_in(4);
      drawn.max_batch_prefill_tokens = draw.one_of({draw.between(3, 70), 256, 1000});
      drawn.max_batch_size = draw.one_of({2, 64, 64});
      drawn.max_snapshots = draw.one_of({2, 5});
      if (draw.one_in(4)) {
        drawn.max_batch_prefill_tokens.reset();  // so that steps keep to the default times
      } else if (draw.one_in(3)) {
        drawn.max_step_ms = draw.between(200, 1000);
      }
      if (scale.letters || scale.together || !draw.one_in(3)) {
        drawn.draft = draw_drafts(draw, i, learned, learned.drafter || spec.mtp);
      }
      for (Arrival& arrival : arrivals) {
        arrival.step =
            scale.together ? 0 : draw.one_of({0, draw.between(0, 2 * scale.longest_output)});
        arrival.resumed_after.reset();
        if (draw.one_in(5)) arrival.resumed_after = draw.between(1, scale.longest_output);
      }
      if (scale.letters && i == 2) crowd(drawn, arrivals, scale.requests * pages);
      if (network == nullptr && i % 3 == 0) drawn.prefix_folder.path = prefixes.path();
      for (int priority = 0; Arrival & arrival : arrivals)
        arrival.request.priority = (priority++ * i) % 3;
      if (on_gpu) setting.gpu = draw_gpu_split(draw, spec, i);
      if (network != nullptr)
        spread(setting, draw_split(draw, spec, layout.stages), draw.one_of({1, 1, 12}));
      SCOPED_TRACE(testing::Message() << isa_name(isa) << ", setting " << i);
      compare(run_trial(checkpoint, spec, setting, arrivals, coverage), expected);
    }
  }
}

void Checker::compare(const std::vector<Outcome>& actual, const std::vector<Outcome>& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    for (const auto& [position, only] : expected[i].logit_bits) {
      const std::vector<std::uint32_t>& bits = only.front();
      ASSERT_GT(std::ranges::count(actual[i].logit_bits.at(position), bits), 0)
          << "request " << i << ", position " << position;
      ASSERT_NE(bits[0] & 0x7f800000, 0x7f800000) << "a logit is not finite";
      ++coverage["rows compared"];
    }
    ASSERT_EQ(actual[i].tokens, expected[i].tokens);
    ASSERT_EQ(actual[i].prompt_scores, expected[i].prompt_scores);
  }
}

void Checker::check_families(const Scale& scale, Rotation rotation) {
  if (std::getenv("TANDEM_ALL_FAMILIES") != nullptr) rotation = {};
  for (std::uint64_t index = 0; const char* family : kFamilies) {
    if ((index + rotation.turn + seed()) % rotation.turns == 0) {
      check(tiny_model(family), scale, seed() * kFamilies.size() + index,
            {.adapters = adapters_of(family)});
    }
    ++index;
  }
}

void Checker::check_files(const Scale& scale) {
  const std::filesystem::path folder = fixtures() / "gguf";
  const auto adapted = [&](const char* file) {
    return SpecOptions{.adapters = {{"adapted", folder / file}}};
  };
  std::uint64_t next_seed = seed() * 4;
  check(folder / "parts-00001-of-00003.gguf", scale, next_seed++, adapted("llama-lora.gguf"));
  check(folder / "qwen3_5.gguf", scale, next_seed++, adapted("qwen3_5-lora.gguf"));
  check(folder / "deepseek_v3.gguf", scale, next_seed++);
}

void Checker::check_trained_drafters(const Scale& scale) {
  std::uint64_t next_seed = seed() * 8;
  for (const char* drafter : {"medusa_v1", "medusa_v2", "eagle1", "eagle3"}) {
    check(trained_fixture("llama"), scale, next_seed++, {}, {.drafter = trained_fixture(drafter)});
  }
  for (const char* model : {"deepseek_v3", "qwen3_5", "llama"})
    check(trained_fixture(model), scale, next_seed++);
}

void Checker::check_further_drafters(const Scale& scale) {
  std::uint64_t next_seed = seed() * 8;
  // The last two are whole models.
  for (const char* drafter :
       {"eagle3_speculators", "mtp_attached", "dflash_speculators", "deepseek_v3", "qwen3_5"}) {
    check(trained_fixture("llama"), scale, next_seed++, {}, {.drafter = trained_fixture(drafter)});
  }
  for (const char* what : {"tokens accepted in model trees", "tokens accepted in model chains",
                           "tokens rejected in dflash trees", "tokens rejected in mtp trees",
                           "tokens rejected in eagle3 trees", "tokens drafted from a prediction"}) {
    EXPECT_GT(coverage[what], 0) << what;
  }
}

void Checker::check_rules(int settings_per_isa) {
  const Scale scale{7, 60, 80, settings_per_isa, false, false, true, 1000, true};
  check(trained_fixture("llama"), scale, seed(), {}, {.drafter = trained_fixture("eagle3")});
  check(trained_fixture("qwen3_5"), scale, seed() + 1);
  for (const char* what : {"tokens accepted in grammar drafts", "resumed requests",
                           "requests that a grammar ended", "steps whose mask was late"}) {
    EXPECT_GT(coverage[what], 0) << what;
  }
}

void Checker::spread(Setting& setting, std::vector<int> split, int least_dealt_rows) {
  setting.network = network;
  Layout& drawn = setting.options.layout = layout;
  drawn.least_dealt_rows = least_dealt_rows;
  drawn.layer_split = std::move(split);
  // Even shares, uneven ones, and some so small that they hold nothing of a narrow matrix.
  Draws draw(setting.clock_seed);
  while (std::ssize(drawn.tensor_split) < layout.stages * layout.tensor_size)
    drawn.tensor_split.push_back(draw.one_of({4, 4, 4, 3, 1}));
  drawn.shards_cache = setting.clock_seed % 5 != 1;
  if (setting.clock_seed % 3 == 1) drawn.most_partial_bytes = draw.between(0, 3000);
  if (on_gpu) give_ranks_gpus(setting, layout.ranks(), gpu_turn++);
}

void Checker::print_coverage() const {
  for (const auto& [what, count] : coverage) std::cout << "  " << what << ": " << count << "\n";
  for (const Isa isa :
       {Isa::kAvx2, Isa::kAvxVnni, Isa::kAvx512Plain, Isa::kAvx512, Isa::kAvx512Bf16, Isa::kAmx}) {
    if (std::ranges::count(supported_isas(), isa) == 0) {
      std::cout << "  SKIPPED " << isa_name(isa) << ": this processor lacks it\n";
    }
  }
}

}  // namespace tandem
