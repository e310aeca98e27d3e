#include "assembly/weight_cache/pack_index.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "assembly/weight_cache/checksum.h"

namespace tandem {
namespace {

constexpr std::uint64_t kMostIndexBytes = 64 << 20;  // over a million matrices

struct PackTrailer {
  std::uint64_t index_bytes = 0;
  std::uint64_t checksum = 0;
  std::uint32_t version = kPackVersion;
  std::array<char, 4> magic{'T', 'N', 'D', 'M'};
};

void append_raw(std::string& out, const auto& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append_text(std::string& out, const std::string& text) {
  append_raw(out, std::uint64_t{text.size()});
  out += text;
}

// Once it has run out, it gives zeros.
struct IndexCursor {
  std::string_view rest;
  bool overran = false;

  std::string_view take(std::uint64_t size) {
    overran |= size > rest.size();
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(taken.size());
    return taken;
  }
  template <typename T>
  T raw() {
    T value{};
    const std::string_view bytes = take(sizeof value);
    if (!overran) std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }
  std::string text() { return std::string(take(raw<std::uint64_t>())); }
};

bool read_exactly(const FileDescriptor& file, void* out, std::size_t size, std::uint64_t offset) {
  return ::pread(file.get(), out, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
}

}  // namespace

std::string PackIndex::encode() const {
  std::string out;
  append_text(out, model);
  append_text(out, precision);
  append_raw(out, config);
  append_raw(out, std::uint64_t{sources.size()});
  for (const auto& [path, stamp] : sources) {
    append_text(out, path);
    append_raw(out, stamp);
  }
  for (const Entry& entry : entries) append_raw(out, entry);
  append_raw(out, PackTrailer{out.size(), checksum_of(std::as_bytes(std::span(out)))});
  return out;
}

std::optional<PackIndex> PackIndex::read(const FileDescriptor& pack) {
  struct stat status{};
  PackTrailer trailer;
  if (::fstat(pack.get(), &status) != 0 || status.st_size < static_cast<off_t>(sizeof trailer))
    return std::nullopt;
  const std::uint64_t end = status.st_size - sizeof trailer;
  if (!read_exactly(pack, &trailer, sizeof trailer, end) || trailer.magic != PackTrailer().magic ||
      trailer.version != kPackVersion || trailer.index_bytes > std::min(end, kMostIndexBytes)) {
    return std::nullopt;
  }
  const std::uint64_t start = end - trailer.index_bytes;
  std::string bytes(trailer.index_bytes, 0);
  if (!read_exactly(pack, bytes.data(), bytes.size(), start) ||
      checksum_of(std::as_bytes(std::span(bytes))) != trailer.checksum) {
    return std::nullopt;
  }

  IndexCursor cursor{bytes};
  PackIndex index{cursor.text(), cursor.text(), cursor.raw<Sha256>()};
  for (auto left = cursor.raw<std::uint64_t>(); left > 0 && !cursor.overran; --left) {
    std::string path = cursor.text();
    index.sources.emplace(std::move(path), cursor.raw<FileStamp>());
  }
  while (!cursor.rest.empty()) {
    const Entry& entry = index.entries.emplace_back(cursor.raw<Entry>());
    if (entry.offset % kPackAlignment != 0 || entry.offset > start ||
        entry.size > start - entry.offset) {
      return std::nullopt;
    }
  }
  return cursor.overran ? std::nullopt : std::optional(std::move(index));
}

bool PackIndex::is_stale() const {
  return std::ranges::any_of(
      sources, [](const auto& source) { return FileStamp::of(source.first) != source.second; });
}

}  // namespace tandem
