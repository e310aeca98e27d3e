#pragma once

// Copies of the tiny checkpoints and adapters, to be changed.

#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "model/run_model.h"
#include "support/scratch_folder.h"
#include "support/tiny_models.h"

namespace tandem {

class Copy : public ScratchFolder {
 public:
  Copy(const std::filesystem::path& original, const char* config, const char* weights)
      : config_(config), weights_(weights) {
    std::filesystem::copy(original, path());
  }

  // Takes a JSON merge patch, in which null removes a key.
  void patch_file(const std::string& changes, const char* file = nullptr) const {
    Json json = read_json_file(path() / (file != nullptr ? file : config_));
    json.merge_patch(Json::parse(changes));
    write(file != nullptr ? file : config_, json.dump());
  }

  // change(header, data) may alter both.
  void change_weights(const auto& change) const {
    const std::string bytes = read_file(path() / weights_);
    std::uint64_t length = 0;
    std::memcpy(&length, bytes.data(), 8);
    Json header = Json::parse(bytes.substr(8, length));
    std::string data = bytes.substr(8 + length);
    change(header, data);
    const std::string text = header.dump() + " ";
    length = text.size();
    write(weights_, std::string(reinterpret_cast<const char*>(&length), 8) + text + data);
  }

 private:
  const char* config_;
  const char* weights_;
};

class ModelCopy : public Copy {
 public:
  explicit ModelCopy(const std::string& family = "llama")
      : Copy(tiny_model(family), "config.json", "model.safetensors") {}

  const ModelCopy& patch(const std::string& changes, const char* file = nullptr) const {
    patch_file(changes, file);
    return *this;
  }

  const ModelCopy& patch_header(const std::string& changes) const {
    change_weights([&](Json& header, std::string&) { header.merge_patch(Json::parse(changes)); });
    return *this;
  }

  std::vector<double> logprobs(const SpecOptions& options = {}) const {
    std::vector<TokenId> tokens(50);
    std::iota(tokens.begin(), tokens.end(), 7);
    return all_logprobs(path(), Precision::kF32, tokens, options).back();
  }

  std::string error(const SpecOptions& options = {}) const {
    try {
      logprobs(options);
    } catch (const Error& error) {
      return error.what();
    }
    return "(it loads)";
  }
};

}  // namespace tandem
