#include "checkpoint/gguf/tensors.h"

#include <fmt/ranges.h>

#include <set>

#include "base/log.h"
#include "checkpoint/gguf/catalog.h"

namespace tandem::gguf {
namespace {

// The converter drops dimensions of 1, as in a convolution's weights.
bool are_alike(TensorSource::Shape one, TensorSource::Shape other) {
  if (one.back() != other.back()) return false;
  std::erase(one, 1);
  std::erase(other, 1);
  return one == other;
}

class Tensors final : public TensorSource {
 public:
  Tensors(std::shared_ptr<const Files> files, const ModuleNames& names)
      : files_(std::move(files)),
        views_(list_views(*files_, names)),
        integer_keys_(names.integer_keys) {
    for (const auto& [name, view] : views_) unused_.emplace_hint(unused_.end(), name);
  }

  bool contains(const std::string& name) const override {
    return views_.contains(name) || integer_keys_.contains(name);
  }

  bool contains_prefix(const std::string& prefix) const override {
    const auto next = views_.lower_bound(prefix);
    return next != views_.end() && next->first.starts_with(prefix);
  }

  std::vector<Shape> shapes() const override {
    std::vector<Shape> all;
    all.reserve(views_.size());
    for (const auto& [name, view] : views_) all.push_back(view.shape);
    return all;
  }

  Shape shape_of(const std::string& name) const override {
    return views_.contains(name) ? views_.at(name).shape : Shape();
  }

  StoredTensor take(const std::string& name, const Shape& shape) override {
    const auto found = views_.find(name);
    if (found == views_.end()) {
      fail("{} has no tensor for {}. Download it again, or use another file", files_->origin(),
           name);
    }
    const View& view = found->second;
    const Tensor& tensor = *view.tensor;
    if (!are_alike(view.shape, shape)) {
      fail(
          "{}: tensor {} has shape [{}], but the model calls for [{}]. Download the file again, or "
          "use another",
          files_->origin(), printable(tensor.name), fmt::join(view.shape, ", "),
          fmt::join(shape, ", "));
    }
    unused_.erase(name);
    StoredTensor stored{.rows = view.rows.size,
                        .columns = view.columns.size,
                        .file = tensor.file,
                        .name = found->first};
    if (view.is_plain()) {
      stored.type = *tensor.type->plain;
      if (tensor.file != nullptr) stored.data = tensor.row(view.rows.first);
    } else {
      stored.encoded = readers_.emplace_back(open_view(view)).get();
    }
    return stored;
  }

  std::vector<StoredTensor> take_stacked(const std::string& name, int count, int rows,
                                         int columns) override {
    const StoredTensor all = take(name, {count, rows, columns});
    std::vector<StoredTensor> matrices;
    matrices.reserve(count);
    for (int index = 0; index < count; ++index)
      matrices.push_back(all.slice_rows(index * rows, rows));
    return matrices;
  }

  std::vector<std::int64_t> take_integers(const std::string& name, std::int64_t count) override {
    const auto key = integer_keys_.find(name);
    if (key == integer_keys_.end())
      fail("{} has no tensor of integers for {}", files_->origin(), name);
    std::vector<std::int64_t> integers = files_->metadata().long_integers(key->second);
    if (std::ssize(integers) != count)
      files_->metadata().refuse(key->second, fmt::format("it must have {} items", count));
    return integers;
  }

  void skip(std::string_view part) override {
    std::erase_if(unused_, [&](std::string_view name) { return name.find(part) != name.npos; });
  }

  void keep_only(const TensorFilter& wanted) override {
    std::erase_if(unused_, [&](std::string_view name) { return !wanted(name); });
  }

  std::optional<std::string> describe_unused() const override {
    constexpr std::size_t kNamed = 3;
    if (unused_.empty()) return std::nullopt;
    std::set<std::string> names;
    for (const std::string_view name : unused_)
      names.insert(printable(views_.at(std::string(name)).tensor->name));
    const std::size_t named = std::min(names.size(), kNamed);
    return fmt::format(
        "{}{}", fmt::join(names.begin(), std::next(names.begin(), named), ", "),
        names.size() > named ? fmt::format(" and {} more", names.size() - named) : "");
  }

  void require_all_used() const override {
    if (const auto unused = describe_unused()) {
      fail("{} has tensors that its architecture does not use in Tandem: {}. Use another file",
           files_->origin(), *unused);
    }
  }

 private:
  std::shared_ptr<const Files> files_;
  Catalog views_;
  std::map<std::string, std::string> integer_keys_;
  std::set<std::string_view> unused_;
  std::vector<std::unique_ptr<EncodedTensor>> readers_;
};

}  // namespace

std::unique_ptr<TensorSource> open_tensors(std::shared_ptr<const Files> files, Config model) {
  const ModuleNames names(find_architecture(files->metadata()), std::move(model));
  return std::make_unique<Tensors>(std::move(files), names);
}

}  // namespace tandem::gguf
