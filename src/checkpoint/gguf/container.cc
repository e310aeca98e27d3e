#include "checkpoint/container.h"

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>

#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/tensors.h"
#include "checkpoint/gguf/vocabulary.h"

namespace tandem::gguf {
namespace {

// By general.file_type. Where rows do not fit a recipe's blocks, another type may fill most of a
// file.
constexpr std::pair<int, std::string_view> kRecipes[] = {
    {2, "Q4_0"},    {3, "Q4_1"},    {7, "Q8_0"},    {8, "Q5_0"},     {9, "Q5_1"},
    {10, "Q2_K"},   {11, "Q3_K_S"}, {12, "Q3_K_M"}, {13, "Q3_K_L"},  {14, "Q4_K_S"},
    {15, "Q4_K_M"}, {16, "Q5_K_S"}, {17, "Q5_K_M"}, {18, "Q6_K"},    {19, "IQ2_XXS"},
    {20, "IQ2_XS"}, {21, "Q2_K_S"}, {22, "IQ3_XS"}, {23, "IQ3_XXS"}, {24, "IQ1_S"},
    {25, "IQ4_NL"}, {26, "IQ3_S"},  {27, "IQ3_M"},  {28, "IQ2_S"},   {29, "IQ2_M"},
    {30, "IQ4_XS"}, {31, "IQ1_M"},  {36, "TQ1_0"},  {37, "TQ2_0"},   {38, "MXFP4_MOE"},
    {39, "NVFP4"}};

class GgufContainer final : public Checkpoint::Container {
 public:
  explicit GgufContainer(std::filesystem::path file) : file_(std::move(file)) {}

  const std::filesystem::path& path() const override { return file_; }
  Config config() const override { return {make_config(*files()), origin_of("config.json")}; }

  std::optional<Document> document(std::string_view name) const override {
    std::optional<std::string> text = make_document(name);
    files()->release_metadata();
    if (!text) return std::nullopt;
    return Document{std::move(*text), origin_of(name)};
  }

  std::optional<Quantization> quantization() const override {
    std::map<std::uint32_t, std::uint64_t> weights;  // of each type
    for (const auto& [name, tensor] : files()->tensors()) {
      if (tensor.type->is_quantized())
        weights[tensor.type->id] += std::uint64_t{1} * tensor.rows * tensor.columns();
    }
    if (weights.empty()) return std::nullopt;
    const TensorType& main = *find_tensor_type(
        std::ranges::max_element(weights, {}, [](const auto& each) { return each.second; })->first);
    Quantization found{std::string(main.name), main.format.value_or(WeightFormat::kInt8)};
    for (const auto& [id, name] : kRecipes) {
      if (files()->metadata().integer("general.file_type") == id) found.name = name;
    }
    return found;
  }

  std::unique_ptr<TensorSource> open_tensors() const override {
    return gguf::open_tensors(files(), config());
  }

 private:
  std::shared_ptr<const Files> files() const {
    const std::scoped_lock lock(mutex_);
    if (!files_) files_ = std::make_shared<Files>(file_);
    return files_;
  }

  std::string origin_of(std::string_view name) const {
    return fmt::format("{} (as {})", file_.string(), name);
  }

  std::optional<std::string> make_document(std::string_view name) const {
    const Metadata& metadata = files()->metadata();
    if (name == "config.json") return make_config(*files()).dump();
    if (name == "tokenizer.json") return Vocabulary(metadata).tokenizer_json();
    if (name == "tokenizer_config.json") return Vocabulary(metadata).tokenizer_config_json();
    if (name == "generation_config.json") return Vocabulary(metadata).generation_config_json();
    std::optional<std::string_view> text;
    if (name == "chat_template.jinja") text = metadata.text("tokenizer.chat_template");
    if (name == "additional_chat_templates/tool_use.jinja")
      text = metadata.text("tokenizer.chat_template.tool_use");
    return text ? std::optional<std::string>(*text) : std::nullopt;
  }

  std::filesystem::path file_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Files> files_;  // opened on first use
};

}  // namespace
}  // namespace tandem::gguf

namespace tandem {

std::shared_ptr<const Checkpoint::Container> open_gguf(std::filesystem::path file) {
  return std::make_shared<gguf::GgufContainer>(std::move(file));
}

}  // namespace tandem
