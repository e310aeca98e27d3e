#include "checkpoint/hub/documents.h"

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "checkpoint/hub/names.h"

namespace tandem {

std::optional<RepoListing> parse_listing(std::string_view json) {
  try {
    const auto model = nlohmann::json::parse(json);
    RepoListing listing{.commit = model.at("sha").get<std::string>()};
    if (!is_sha1(listing.commit)) return std::nullopt;
    for (const auto& file : model.at("siblings")) {
      listing.files.insert(file.at("rfilename").get<std::string>());
    }
    return listing;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

std::optional<std::set<std::string>> read_shard_names(const std::filesystem::path& index,
                                                      const TensorFilter& wanted) {
  try {
    const auto document = nlohmann::json::parse(read_file(index));
    std::set<std::string> names;
    for (const auto& [tensor, entry] : document.at("weight_map").items()) {
      const auto& name = entry.get_ref<const std::string&>();
      if (!is_file_name(name) || !name.ends_with(".safetensors")) return std::nullopt;
      if (wanted(tensor)) names.insert(name);
    }
    if (document.at("weight_map").empty()) return std::nullopt;
    return names;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace tandem
