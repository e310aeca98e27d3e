#include "base/file.h"
#include "checkpoint/container.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/quantized/quantized_tensors.h"
#include "checkpoint/safetensors.h"

namespace tandem {
namespace {

class FolderContainer final : public Checkpoint::Container {
 public:
  explicit FolderContainer(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path& path() const override { return folder_; }
  Config config() const override { return Config(folder_); }

  std::optional<Document> document(std::string_view name) const override {
    const std::filesystem::path file = folder_ / name;
    if (!std::filesystem::exists(file)) return std::nullopt;
    return Document{read_file(file), file.string()};
  }

  std::optional<Quantization> quantization() const override {
    const std::optional<QuantMethod> method = read_quant_method(folder_);
    return method ? method->quantization : std::nullopt;
  }

  std::unique_ptr<TensorSource> open_tensors() const override {
    if (auto method = read_quant_method(folder_))
      return open_quantized(folder_, std::move(*method));
    return std::make_unique<Safetensors>(folder_);
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace

std::shared_ptr<const Checkpoint::Container> open_folder(std::filesystem::path folder) {
  return std::make_shared<FolderContainer>(std::move(folder));
}

}  // namespace tandem
