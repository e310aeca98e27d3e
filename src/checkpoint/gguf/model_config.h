#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "checkpoint/gguf/architecture.h"
#include "checkpoint/gguf/files.h"

namespace tandem::gguf {

// The config.json that the file was converted from, as far as its metadata and tensors tell.
Json make_config(const Files& files);

// What an architecture reads from a file, and writes its config into. A key's name is given without
// the architecture's. Where one is absent, we take what llama.cpp does, which may not be
// transformers' default.
class ConfigMaker {
 public:
  explicit ConfigMaker(const Files& files);

  Json& operator[](const char* name) { return config_[name]; }
  void erase(std::initializer_list<const char*> names);
  Json take() { return std::move(config_); }

  const Files& files() const { return files_; }
  // Without those that predict further tokens.
  int layers() const { return layers_; }
  std::string key(std::string_view name) const;
  bool has(std::string_view name) const { return metadata_.contains(key(name)); }
  std::optional<double> number(std::string_view name) const { return metadata_.number(key(name)); }
  double required_number(std::string_view name) const;
  std::optional<bool> flag(std::string_view name) const { return metadata_.flag(key(name)); }
  // 0 stands for nothing. It may be listed by layer, if all that have the module agree.
  std::int64_t count(std::string_view name, std::int64_t otherwise = 0) const;
  std::int64_t required(std::string_view name) const;
  // The same, among the layers that are `chosen`.
  std::int64_t count_among(std::string_view name, const std::vector<bool>& chosen) const;
  // Empty unless it is a list.
  std::vector<double> by_layer(std::string_view name) const;
  std::vector<bool> flags_by_layer(std::string_view name) const;
  bool has_tensor(std::int64_t layer, std::string_view name) const;
  bool has_experts() const { return count("expert_count") > 0; }
  std::int64_t expert_size() const;
  std::int64_t head_size() const;
  [[noreturn]] void refuse(std::string_view name, std::string_view reason) const;

  // The keys that nearly all models have. The first leaves out those that may differ by layer.
  void add_dimensions();
  void add_decoder();
  // Each layer's entry in `layer_types`.
  void add_layer_types(const std::vector<bool>& flags, const char* if_set, const char* otherwise);
  // Sets `rope_parameters`. The second is for a file with interleaved pairs, which span a head.
  Json& add_rope(std::int64_t head_size, std::string_view usual_scaling = "linear");
  Json& add_whole_head_rope();
  Json make_rope_scaling(std::string_view usual) const;
  // Of a tensor with a value for each pair of a head's dimensions. Empty if there is none.
  std::vector<float> rope_factors(std::string_view name) const;

 private:
  void refuse_unsupported() const;
  std::int64_t common_count(std::string_view name, std::vector<double> values) const;

  const Files& files_;
  const Metadata& metadata_;
  const Architecture& architecture_;
  Json config_ = Json::object();
  int layers_ = 0;
};

}  // namespace tandem::gguf
