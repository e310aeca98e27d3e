#include "base/file.h"
#include "checkpoint/container.h"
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

  std::unique_ptr<TensorSource> open_tensors(std::optional<BlockShape> f8_block) const override {
    return std::make_unique<Safetensors>(folder_, f8_block);
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace

std::shared_ptr<const Checkpoint::Container> open_folder(std::filesystem::path folder) {
  return std::make_shared<FolderContainer>(std::move(folder));
}

}  // namespace tandem
