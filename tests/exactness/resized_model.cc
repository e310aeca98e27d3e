#include "exactness/resized_model.h"

#include <cmath>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "model/ends.h"
#include "model/read_spec.h"
#include "ops/counting_backend.h"
#include "quantize/shard_writer.h"
#include "support/draws.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

// Has the names of another source, and makes up whatever is taken in the shape that is asked for.
class RandomTensors final : public TensorSource {
 public:
  explicit RandomTensors(std::unique_ptr<TensorSource> named) : named_(std::move(named)) {}

  bool contains(const std::string& name) const override { return named_->contains(name); }
  bool contains_prefix(const std::string& prefix) const override {
    return named_->contains_prefix(prefix);
  }
  std::vector<Shape> shapes() const override { return named_->shapes(); }
  Shape shape_of(const std::string& name) const override { return named_->shape_of(name); }

  StoredTensor take(const std::string& name, const Shape& shape) override {
    const auto columns = static_cast<int>(shape.back());
    const int rows = std::reduce(shape.begin(), shape.end() - 1, 1, std::multiplies<int>());
    const float deviation = shape.size() == 1 ? 0.5F : 1 / std::sqrt(static_cast<float>(columns));
    const auto made =
        made_.try_emplace(name, shape, draw_.normals(rows * columns, deviation)).first;
    return stored_floats(made->second.second, rows, columns);
  }
  std::vector<StoredTensor> take_stacked(const std::string& name, int count, int rows,
                                         int columns) override {
    const StoredTensor all = take(name, {count, rows, columns});
    std::vector<StoredTensor> matrices(count);
    for (int i = 0; i < count; ++i) matrices[i] = all.slice_rows(i * rows, rows);
    return matrices;
  }
  std::vector<std::int64_t> take_integers(const std::string& name, std::int64_t count) override {
    return named_->take_integers(name, count);
  }
  void skip(std::string_view /*part*/) override {}
  void keep_only(const TensorFilter& /*wanted*/) override {}
  std::optional<std::string> describe_unused() const override { return std::nullopt; }
  void require_all_used() const override {}

  void write(const std::filesystem::path& folder) const {
    std::vector<ShardWriter::Entry> entries;
    entries.reserve(made_.size());
    for (const auto& [name, made] : made_)
      entries.push_back({name, "F32", made.first, std::as_bytes(std::span(made.second))});
    ShardWriter(folder, 1).write_shard(entries);
  }

 private:
  std::unique_ptr<TensorSource> named_;
  Draws draw_{0};
  std::map<std::string, std::pair<Shape, std::vector<float>>> made_;
};

}  // namespace

void write_resized_model(const std::string& family, const std::string& changes,
                         const std::filesystem::path& folder) {
  auto config = nlohmann::json::parse(read_file(tiny_model(family) / "config.json"));
  nlohmann::json& language = config.contains("text_config") ? config["text_config"] : config;
  language.merge_patch(nlohmann::json::parse(changes));
  write_whole_file(folder / "config.json", config.dump());

  const ModelSpec spec = read_model_spec(Checkpoint(folder));
  RandomTensors tensors(Checkpoint(tiny_model(family)).open_tensors());
  CountingBackend backend;
  Workspace space(backend, 1);
  LayerNeeds needs;
  const WeightLoader root(&tensors, {}, backend, WeightFormat::kF32);
  const Ends ends(root, space, spec);
  LayerKit kit{language_model(root, spec), space, needs, spec.hidden_size};
  for (int index = 0; index < std::ssize(spec.layers); ++index) {
    kit.is_last = index + 1 == std::ssize(spec.layers);
    spec.layers[index](kit.module(layer_name(spec, index)));
  }
  tensors.write(folder);
}

}  // namespace tandem
