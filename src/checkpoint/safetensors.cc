#include "checkpoint/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "base/json.h"
#include "base/numbers.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr const char* kScalesSuffix = "_scale_inv";

// Of the types that are ever read.
std::optional<std::size_t> value_bytes(std::string_view type) {
  if (const auto floats = float_type(type)) return stored_bytes(*floats);
  if (type == "I8" || type == "U8" || type == "F8_E8M0") return 1;
  if (type == "I32") return 4;
  return std::nullopt;
}

[[noreturn]] void fail_damaged(const fs::path& path, std::string_view cause) {
  fail("{} is damaged: {}. Delete it and download it again", path.string(), cause);
}

nlohmann::json parse_header(const fs::path& path, std::span<const std::byte>& bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the weights. Run `git lfs pull` in its folder",
         path.string());
  }
  std::uint64_t length = 0;
  if (bytes.size() < kLengthBytes) fail_damaged(path, "it is too short for a header");
  std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length > kMaxHeaderBytes || length > bytes.size() - kLengthBytes) {
    fail_damaged(path, "its header runs past its end");
  }
  bytes = bytes.subspan(kLengthBytes + length);
  auto header = nlohmann::json::parse(text.substr(kLengthBytes, length), nullptr, false);
  if (!header.is_object()) fail_damaged(path, "its header is not a JSON object");
  return header;
}

// Returns -1 for a shape that no file could hold.
std::int64_t count_values(const std::vector<std::int64_t>& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > (1LL << 48)) return -1;
  }
  return count;
}

}  // namespace

std::optional<StoredType> float_type(std::string_view name) {
  if (name == "F32") return StoredType::kF32;
  if (name == "F16") return StoredType::kF16;
  if (name == "BF16") return StoredType::kBf16;
  if (name == "F8_E4M3") return StoredType::kF8;
  return std::nullopt;
}

Safetensors::Safetensors(const fs::path& folder, std::optional<BlockShape> f8_block)
    : f8_block_(f8_block) {
  const fs::path only_file = folder / "model.safetensors";
  fs::exists(only_file) ? add_file(only_file) : read_index(folder);
}

Safetensors::Safetensors(const fs::path& file, std::string config_name)
    : config_name_(std::move(config_name)) {
  add_file(file);
}

void Safetensors::read_index(const fs::path& folder) {
  const fs::path index_path = folder / "model.safetensors.index.json";
  if (!fs::exists(index_path)) {
    fail(
        "{} holds neither model.safetensors nor model.safetensors.index.json. Pickled weights "
        "(.bin, .pt) are never loaded: load them in transformers and call save_pretrained",
        folder.string());
  }
  const Json index = read_json_file(index_path);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object()) fail_damaged(index_path, "it has no weight_map");
  for (const auto& [tensor, entry] : map->items()) {
    const fs::path name = entry.is_string() ? entry.get<std::string>() : "";
    if (name.empty() || name != name.filename()) {
      fail_damaged(index_path, "a shard's name is not that of a file beside it");
    }
    entries_[tensor].shard = &*shards_.insert(folder / name).first;
  }
}

// Where the file and the index disagree, the file is believed.
void Safetensors::add_file(const fs::path& path) const {
  const MappedFile& file = files_.emplace_back(path);
  std::span<const std::byte> data = file.bytes();
  const nlohmann::json header = parse_header(path, data);
  for (const auto& [name, description] : header.items()) {
    if (name == "__metadata__") continue;
    Entry entry{.file = &file};
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    try {
      description.at("dtype").get_to(entry.type);
      description.at("shape").get_to(entry.shape);
      description.at("data_offsets").at(0).get_to(begin);
      description.at("data_offsets").at(1).get_to(end);
    } catch (const nlohmann::json::exception&) {
      fail_damaged(path, fmt::format("the header's entry for {} is malformed", name));
    }
    if (begin > end || end > data.size()) {
      fail_damaged(path, fmt::format("tensor {} runs past its end", name));
    }
    entry.bytes = data.subspan(begin, end - begin);
    const std::int64_t count = count_values(entry.shape);
    const auto size = value_bytes(entry.type);
    if (count < 0 || (size && count * *size != end - begin)) {
      fail_damaged(path, fmt::format("the size of tensor {} does not match its shape", name));
    }
    Entry& listed = entries_[name];
    if (listed.file != nullptr) {
      fail_damaged(path, fmt::format("tensor {} is in another shard too", name));
    }
    entry.used = listed.used;
    listed = std::move(entry);
  }
  std::erase_if(entries_, [&](const auto& each) { return each.second.shard == &path; });
}

Safetensors::Entry* Safetensors::open(const std::string& name) const {
  auto found = entries_.find(name);
  if (found != entries_.end() && found->second.file == nullptr) {
    add_file(*found->second.shard);
    found = entries_.find(name);
  }
  return found == entries_.end() ? nullptr : &found->second;
}

void Safetensors::keep_only(const TensorFilter& wanted) {
  std::set<const fs::path*> needed;
  for (const auto& [name, entry] : entries_) {
    if (entry.file == nullptr && wanted(name)) needed.insert(entry.shard);
  }
  for (const fs::path& shard : shards_) {
    if (needed.contains(&shard)) add_file(shard);
  }
  for (auto& [name, entry] : entries_) entry.used |= !wanted(name);
}

bool Safetensors::contains_prefix(const std::string& prefix) const {
  const auto found = entries_.lower_bound(prefix);
  return found != entries_.end() && found->first.starts_with(prefix);
}

std::vector<Safetensors::Shape> Safetensors::shapes() const {
  std::vector<Shape> shapes;
  shapes.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) shapes.push_back(entry.shape);
  return shapes;
}

std::vector<std::string> Safetensors::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

Safetensors::Shape Safetensors::shape_of(const std::string& name) const {
  const Entry* entry = open(name);
  return entry != nullptr ? entry->shape : Shape{};
}

std::vector<std::int64_t> Safetensors::take_integers(const std::string& name, std::int64_t count) {
  Entry* entry = open(name);
  if (entry == nullptr || entry->type != "I64" ||
      entry->bytes.size() != count * sizeof(std::int64_t)) {
    fail("tensor {} must hold {} integers, as I64", name, count);
  }
  entry->used = true;
  std::vector<std::int64_t> values(count);
  std::memcpy(values.data(), entry->bytes.data(), entry->bytes.size());
  return values;
}

Safetensors::Entry& Safetensors::require(const std::string& name) const {
  Entry* entry = open(name);
  if (entry == nullptr) {
    fail(
        "the checkpoint lacks tensor {0}, which its {1} calls for. Use the {1} that was saved with "
        "these weights",
        name, config_name_);
  }
  return *entry;
}

void Safetensors::require_shape(const std::string& name, const Entry& entry,
                                const Shape& shape) const {
  if (entry.shape == shape) return;
  fail(
      "tensor {0} has shape [{1}], but {3} calls for [{2}]. Use the {3} that was saved with these "
      "weights",
      name, fmt::join(entry.shape, ", "), fmt::join(shape, ", "), config_name_);
}

std::string_view Safetensors::type_of(const std::string& name) const {
  const Entry* entry = open(name);
  return entry != nullptr ? entry->type : std::string_view();
}

std::span<const std::byte> Safetensors::bytes_of(const std::string& name) const {
  const Entry* entry = open(name);
  return entry != nullptr ? entry->bytes : std::span<const std::byte>();
}

RawTensor Safetensors::take_raw(const std::string& name,
                                std::initializer_list<std::string_view> types, const Shape& shape) {
  Entry& entry = require(name);
  if (std::ranges::count(types, entry.type) == 0) {
    fail(
        "tensor {0} is stored as {1}, but {3} calls for {2}. Use the {3} that was saved with these "
        "weights",
        name, entry.type, fmt::join(types, " or "), config_name_);
  }
  require_shape(name, entry, shape);
  entry.used = true;
  return {entry.type, entry.bytes, entry.file};
}

StoredTensor Safetensors::take(const std::string& name, const Shape& shape) {
  Entry& entry = require(name);
  const auto type = float_type(entry.type);
  const bool scaled = type == StoredType::kF8;
  if (!type || (scaled && (!f8_block_ || shape.size() < 2 || name.ends_with(kScalesSuffix)))) {
    fail("tensor {} is stored as {}. Use the model's unquantized checkpoint (F32, F16 or BF16)",
         name, entry.type);
  }
  require_shape(name, entry, shape);
  entry.used = true;
  return {.type = *type,
          .rows = static_cast<int>(count_values(shape) / shape.back()),
          .columns = static_cast<int>(shape.back()),
          .data = entry.bytes.data(),
          .file = entry.file,
          .name = entries_.find(name)->first,
          .scales = scaled ? std::optional(take_scales(name, shape)) : std::nullopt};
}

BlockScales Safetensors::take_scales(const std::string& name, Shape shape) {
  shape.end()[-2] = divide_up(shape.end()[-2], f8_block_->rows);
  shape.end()[-1] = divide_up(shape.end()[-1], f8_block_->columns);
  const StoredTensor scales = take(name + kScalesSuffix, shape);
  return {.block = *f8_block_, .type = scales.type, .data = scales.data, .file = scales.file};
}

std::vector<StoredTensor> Safetensors::take_stacked(const std::string& name, int count, int rows,
                                                    int columns) {
  const StoredTensor all = take(name, {count, rows, columns});
  std::vector<StoredTensor> matrices;
  for (int index = 0; index < count; ++index) {
    auto& scales = matrices.emplace_back(all.slice_rows(index * rows, rows)).scales;
    // Each matrix starts a block.
    if (scales) scales->first_row = index * round_up(rows, scales->block.rows);
  }
  return matrices;
}

void Safetensors::skip(std::string_view part) {
  for (auto& [name, entry] : entries_) entry.used |= name.find(part) != name.npos;
}

void Safetensors::skip_one(const std::string& name) {
  if (const auto found = entries_.find(name); found != entries_.end()) found->second.used = true;
}

void Safetensors::skip_endings(std::span<const std::string_view> endings) {
  for (auto& [name, entry] : entries_) {
    for (const std::string_view ending : endings) entry.used |= name.ends_with(ending);
  }
}

std::optional<std::string> Safetensors::describe_unused() const {
  constexpr std::size_t kNamed = 3;
  std::vector<std::string_view> unused;
  for (const auto& [name, entry] : entries_) {
    if (!entry.used) unused.push_back(name);
  }
  if (unused.empty()) return std::nullopt;
  const std::size_t count = unused.size();
  unused.resize(std::min(count, kNamed));
  return fmt::format("{}{}", fmt::join(unused, ", "),
                     count > kNamed ? fmt::format(" and {} more", count - kNamed) : "");
}

void Safetensors::require_all_used() const {
  if (const auto unused = describe_unused()) {
    fail(
        "the checkpoint has tensors that the model in its {0} does not use: {1}. Use the {0} that "
        "was saved with these weights",
        config_name_, *unused);
  }
}

}  // namespace tandem
