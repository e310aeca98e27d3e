#include "base/file.h"
#include "checkpoint/container.h"
#include "checkpoint/quantization_config.h"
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
    Config settings = config();
    read_quantization(settings);
    return std::nullopt;
  }

  std::unique_ptr<TensorSource> open_tensors() const override {
    Config settings = config();
    return std::make_unique<Safetensors>(folder_, read_quantization(settings));
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace

std::shared_ptr<const Checkpoint::Container> open_folder(std::filesystem::path folder) {
  return std::make_shared<FolderContainer>(std::move(folder));
}

}  // namespace tandem
