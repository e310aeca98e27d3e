#include "assembly/weight_cache/weight_cache.h"

#include <gmock/gmock.h>

#include <future>

#include "assembly/weight_cache/checksum.h"
#include "model/copies.h"

namespace tandem {
namespace {

struct TwoNodes final : ThreadPlacement {
  TwoNodes() : ThreadPlacement({{0, 0, 1}, {1, 1, 2}}) {}
};

class WeightCacheTest : public testing::Test {
 protected:
  struct Settings {
    Precision precision = Precision::kInt8;
    std::optional<double> gib;
    bool two_nodes = false;
    bool insists = false;
    SpecOptions spec;
  };

  PackFolder folder(std::optional<double> gib = {}) const {
    return *PackFolder::find({true, scratch_.path() / "weights", gib});
  }

  // Loads the model through the cache, and expects the bits of a start without one.
  WeightCache::Counts start(const std::filesystem::path& model, const Settings& settings) const {
    const std::vector<TokenId> tokens{3, 9, 27, 5, 11, 30};
    const auto cache =
        std::make_shared<WeightCache>(folder(settings.gib), Checkpoint(model), settings.precision);
    if (settings.insists) cache->insist_on_mapping();
    Cpu cpu(supported_isas().back(), settings.two_nodes ? std::make_shared<TwoNodes>()
                                                        : std::make_shared<ThreadPlacement>(1));
    cpu.use_cache(cache);
    EXPECT_EQ(all_logprobs(cpu, model, settings.precision, tokens, settings.spec),
              all_logprobs(model, settings.precision, tokens, settings.spec))
        << model;
    cache->publish();
    return cache->counts();
  }
  WeightCache::Counts start(const std::filesystem::path& model) const { return start(model, {}); }

  void expect_all_found(const std::filesystem::path& model, const Settings& settings) const {
    const WeightCache::Counts counts = start(model, settings);
    EXPECT_GT(counts.found_bytes, 0) << model;
    EXPECT_EQ(counts.written_bytes, 0) << model;
    EXPECT_EQ(counts.damaged, 0) << model;
  }

  std::filesystem::path only_pack() const {
    EXPECT_THAT(folder().files(), testing::SizeIs(1));
    const std::filesystem::path path = folder().files().at(0).path;
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

  // In place.
  static void flip_bit(const std::filesystem::path& file, std::uint64_t at) {
    std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = stream.seekg(static_cast<std::streamoff>(at)).get();
    stream.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(byte ^ 16));
  }

  ScratchFolder scratch_;
  const std::filesystem::path llama_ = tiny_model("llama");
};

TEST_F(WeightCacheTest, ASecondStartPacksNothing) {
  const auto check = [&](const std::filesystem::path& model, const Settings& settings) {
    EXPECT_GT(start(model, settings).written_bytes, 0) << model;
    expect_all_found(model, settings);
  };
  for (const char* family : {"qwen2", "deepseek_v3", "qwen3_5_moe", "granitemoe"})
    check(tiny_model(family), {});
  for (const Precision precision : kPrecisions) check(llama_, {precision});
  for (const char* name : {"awq", "gptq_act_order", "ct_mixed", "ct_fp8_block", "mxfp4"})
    check(fixtures() / "quantized" / name, {Precision::kStored});
  for (const char* name : {"deepseek_v3.gguf", "qwen3_5_moe.gguf", "parts-00001-of-00003.gguf"})
    check(fixtures() / "gguf" / name, {Precision::kStored});
}

TEST_F(WeightCacheTest, AnAdapterAddsOnlyItsOwnMatrices) {
  const std::int64_t base = start(llama_).written_bytes;
  const std::filesystem::path adapter =
      *std::filesystem::directory_iterator(tiny_adapters("llama"));
  const Settings adapted{.spec = {.adapters = {{"a", adapter}}}};
  const WeightCache::Counts counts = start(llama_, adapted);
  EXPECT_EQ(counts.found_bytes, base);
  EXPECT_GT(counts.written_bytes, 0);
  expect_all_found(llama_, adapted);
}

TEST_F(WeightCacheTest, PacksServeAnyNumberOfNodes) {
  start(llama_, {.two_nodes = true});
  expect_all_found(llama_, {});
  expect_all_found(llama_, {.two_nodes = true});
  expect_all_found(llama_, {.two_nodes = true, .insists = true});
}

TEST_F(WeightCacheTest, AWeightThatChangesUnderTheSameSizeAndTimeIsNoticed) {
  const ModelCopy model;
  start(model.path());
  const std::filesystem::path file = model.path() / "model.safetensors";
  const auto time = std::filesystem::last_write_time(file);
  // Until the clock of the file system has moved.
  for (const auto before = FileStamp::of(file); FileStamp::of(file) == before;) {
    flip_bit(file, std::filesystem::file_size(file) / 2 & ~3);
    std::filesystem::last_write_time(file, time);
  }
  EXPECT_EQ(start(model.path()).found_bytes, 0);
  EXPECT_THAT(folder().files(), testing::SizeIs(1));
}

TEST_F(WeightCacheTest, AnotherMeaningOfTheSameBytesIsNoticed) {
  const Copy model(fixtures() / "quantized/gptq_zeros", "config.json", "model.safetensors");
  const auto key = [&] {
    const auto tensors = Checkpoint(model.path()).open_tensors();
    const StoredLinear part{tensors->take("model.layers.0.mlp.up_proj.weight", {160, 64})};
    return MatrixKey::of({{&part, 1}}, WeightFormat::kAsStored)->digest;
  };
  const Sha256 before = key();
  start(model.path(), {Precision::kStored});
  EXPECT_EQ(key(), before);
  model.patch_file(R"({"quantization_config": {"checkpoint_format": "gptq_v2"}})");
  EXPECT_NE(key(), before);
  EXPECT_EQ(start(model.path(), {Precision::kStored}).found_bytes, 0);
}

TEST_F(WeightCacheTest, ADamagedMatrixAloneIsPackedAgain) {
  start(llama_);
  flip_bit(only_pack(), 100);
  const WeightCache::Counts counts = start(llama_);
  EXPECT_EQ(counts.damaged, 1);
  EXPECT_GT(counts.found_bytes, counts.written_bytes);
  expect_all_found(llama_, {});
}

TEST_F(WeightCacheTest, APackWithoutItsIndexIsReplaced) {
  start(llama_);
  const std::uint64_t size = std::filesystem::file_size(only_pack());
  for (const int from_end : {1, 8, 12, 20, 24, 40, 300}) {
    flip_bit(only_pack(), size - from_end);
    EXPECT_EQ(start(llama_).found_bytes, 0) << from_end;
  }
  for (const std::uint64_t cut : {size - 1, size / 2, std::uint64_t{0}}) {
    std::filesystem::resize_file(only_pack(), cut);
    EXPECT_EQ(start(llama_).found_bytes, 0) << cut;
  }
  expect_all_found(llama_, {});
}

TEST_F(WeightCacheTest, TheLeastRecentlyUsedPackGivesWay) {
  for (const char* family : {"llama", "qwen3", "mistral"}) start(tiny_model(family));
  std::int64_t held = 0;
  for (const PackFolder::File& file : folder().files()) {
    std::filesystem::last_write_time(file.path, std::filesystem::last_write_time(file.path) -
                                                    std::chrono::hours(9) +
                                                    std::chrono::milliseconds(held));
    held += file.bytes;
  }
  start(llama_);
  scratch_.write("weights/notes.txt", "not Tandem's");
  // A pack grows by 2 MiB at a time.
  const Settings tight{.gib = static_cast<double>(held + (2 << 20) - 1) / (1 << 30)};
  EXPECT_GT(start(tiny_model("qwen2"), tight).written_bytes, 0);
  EXPECT_THAT(folder().files(), testing::SizeIs(3));
  for (const char* family : {"llama", "mistral", "qwen2"}) expect_all_found(tiny_model(family), {});
  EXPECT_TRUE(std::filesystem::exists(scratch_.path() / "weights/notes.txt"));
}

TEST_F(WeightCacheTest, AFullOrUnwritableCacheCostsOnlyTime) {
  EXPECT_EQ(start(llama_, {.gib = 1e-4}).written_bytes, 0);
  EXPECT_THAT(folder().files(), testing::IsEmpty());
  EXPECT_THAT([&] { start(llama_, {.gib = 1e-4, .insists = true}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cannot take it: it is full")));
  std::filesystem::remove(folder().path());
  scratch_.write("weights", "a file in its place");
  EXPECT_FALSE(folder().is_writable());
  EXPECT_EQ(start(llama_).written_bytes, 0);
}

TEST_F(WeightCacheTest, OfStartsAtOnceOneWrites) {
  std::array<std::future<WeightCache::Counts>, 3> starts;
  for (auto& each : starts) each = std::async(std::launch::async, [&] { return start(llama_); });
  int writers = 0;
  for (auto& each : starts) writers += each.get().written_bytes > 0;
  EXPECT_EQ(writers, 1);
  EXPECT_THAT(folder().files(), testing::SizeIs(1));
}

TEST_F(WeightCacheTest, WhatAKilledWriterLeftIsRemoved) {
  scratch_.write("weights/same.tandem-part", "");
  scratch_.write("weights/other.tandem-part", "half a matrix");
  PackWriter(folder(), "same", {}).reserve(1);
  EXPECT_THAT(folder().files(), testing::IsEmpty());
}

TEST(Checksum, EveryBitCounts) {
  std::vector<std::byte> bytes(200);
  std::set<std::uint64_t> sums{checksum_of(bytes), checksum_of(std::span(bytes).first(199))};
  for (std::byte& byte : bytes) {
    for (int bit = 0; bit < 8; ++bit) {
      byte = static_cast<std::byte>(1 << bit);
      sums.insert(checksum_of(bytes));
    }
    byte = {};
  }
  EXPECT_EQ(sums.size(), 2 + 8 * bytes.size());
}

}  // namespace
}  // namespace tandem
