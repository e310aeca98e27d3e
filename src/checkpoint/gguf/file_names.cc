#include "checkpoint/gguf/file_names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <fstream>

#include "base/log.h"
#include "checkpoint/gguf/header.h"

namespace tandem::gguf {
namespace {

constexpr std::string_view kExtension = ".gguf";
// Projectors for images, importance matrices and drafters lie beside models.
constexpr std::string_view kCompanions[] = {"mmproj",  "imatrix", "mtp-",
                                            "dflash-", "dspark-", "eagle3-"};

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

bool is_companion(const std::string& name) {
  const std::string file = std::filesystem::path(name).filename();
  return std::ranges::any_of(kCompanions,
                             [&](std::string_view word) { return file.find(word) != file.npos; });
}

bool has_tag(std::string_view name, std::string_view tag) {
  const std::string text = "/" + in_lower_case(name);
  const std::string word = in_lower_case(tag);
  for (std::size_t at = text.find(word, 1); at != text.npos; at = text.find(word, at + 1)) {
    const char before = text[at - 1];
    const char after = text[at + word.size()];
    if ((before == '-' || before == '.' || before == '/') &&
        (after == '.' || after == '-' || after == '/'))
      return true;
  }
  return false;
}

struct PartName {
  std::string_view stem;
  int number = 0;  // from 1
  int count = 0;
  std::string_view ending;
};

std::optional<PartName> parse_part_name(std::string_view name) {
  constexpr std::string_view kPattern = "-#####-of-#####";
  const std::size_t end = name.rfind(kExtension);
  if (end == name.npos || end < kPattern.size() || name.find('/', end) != name.npos)
    return std::nullopt;
  const std::string_view numbers = name.substr(end - kPattern.size(), kPattern.size());
  const auto fits = [](char wanted, char c) {
    return wanted == '#' ? c >= '0' && c <= '9' : c == wanted;
  };
  if (!std::ranges::equal(kPattern, numbers, fits)) return std::nullopt;
  PartName part{.stem = name.substr(0, end - kPattern.size()), .ending = name.substr(end)};
  std::from_chars(&numbers[kPattern.find('#')], numbers.end(), part.number);
  std::from_chars(&numbers[kPattern.rfind('-') + 1], numbers.end(), part.count);
  return part.count > 0 ? std::optional(part) : std::nullopt;
}

// Ollama's files have no extension.
bool starts_with_magic(const std::filesystem::path& file) {
  std::string start(kMagic.size(), 0);
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

}  // namespace

bool is_header_only(const std::filesystem::path& file) { return file.extension() == kHeaderSuffix; }

std::vector<std::string> list_parts(const std::string& name) {
  const std::optional<PartName> given = parse_part_name(name);
  if (!given) return {name};
  std::vector<std::string> parts;
  for (int number = 1; number <= given->count; ++number) {
    parts.push_back(
        fmt::format("{}-{:05}-of-{:05}{}", given->stem, number, given->count, given->ending));
  }
  return parts;
}

std::vector<std::string> list_models(const std::vector<std::string>& names) {
  std::vector<std::string> models;
  for (const std::string& name : names) {
    const std::optional<PartName> part = parse_part_name(name);
    if (name.ends_with(kExtension) && (!part || part->number == 1)) models.push_back(name);
  }
  if (!std::ranges::all_of(models, is_companion)) std::erase_if(models, is_companion);
  std::ranges::sort(models);
  return models;
}

std::optional<std::string> choose_by_tag(const std::vector<std::string>& models,
                                         std::string_view tag) {
  if (tag.empty()) {
    for (const std::string_view usual : {"Q4_K_M", "Q8_0"}) {
      if (auto found = choose_by_tag(models, usual)) return found;
    }
    return models.empty() ? std::nullopt : std::optional(models.front());
  }
  auto found = std::ranges::find(models, tag);
  if (found == models.end()) {
    found =
        std::ranges::find_if(models, [&](const std::string& name) { return has_tag(name, tag); });
  }
  return found == models.end() ? std::nullopt : std::optional(*found);
}

std::optional<std::filesystem::path> find_file(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (std::filesystem::is_regular_file(path, unreadable)) {
    if (path.extension() != kExtension && !starts_with_magic(path)) return std::nullopt;
    return list_parts(path).front();
  }
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path, unreadable)) {
    names.push_back(entry.path().filename());
    if (names.back().find(".safetensors") != std::string::npos) return std::nullopt;
  }
  const std::vector<std::string> models = list_models(names);
  if (models.empty()) return std::nullopt;
  if (models.size() > 1) {
    fail("{} holds several GGUF files. Give one of them: {}", path.string(),
         printable(fmt::format("{}", fmt::join(models, ", "))));
  }
  return path / models.front();
}

}  // namespace tandem::gguf
