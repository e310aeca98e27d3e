#include "assembly/weight_cache/weight_cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "assembly/weight_cache/checksum.h"
#include "backends/cpu/packing.h"
#include "base/address_space.h"
#include "base/log.h"
#include "base/units.h"

namespace tandem {
namespace {

std::string short_name(const Sha256& digest) {
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(8), ""));
}

}  // namespace

// In a pack, a matrix is its panels and then any bias.
struct WeightCache::Request {
  Cpu& cpu;
  Arena& arena;
  const StoredMatrix& stored;
  WeightFormat format;
  MatrixKey key;
  bool maps = true;  // or else it is copied into the arena
  Matrix shape = stored.shape(format);

  std::size_t bias_bytes() const {
    return is_biased(stored) ? sizeof(float) * kPanel * shape.panels() : 0;
  }
  std::size_t bytes() const { return shape.bytes() + bias_bytes(); }

  std::vector<std::span<const std::byte>> pieces_of(const Matrix& matrix) const {
    std::vector<std::span<const std::byte>> pieces;
    for (int panel = 0; panel < matrix.panels();) {
      const int end = share_with(matrix, panel).end;
      pieces.emplace_back(panel_of(matrix, panel),
                          matrix.bytes_before(end) - matrix.bytes_before(panel));
      panel = end;
    }
    pieces.emplace_back(reinterpret_cast<const std::byte*>(on_host(matrix.bias)), bias_bytes());
    return pieces;
  }

  Matrix matrix_in(std::span<const std::byte> cached) const {
    const int strip = strip_of(stored);
    Matrix matrix = maps ? point_to_matrix(cpu, arena, shape, strip, cached.data())
                         : allocate_matrix(cpu, arena, shape, strip);
    if (bias_bytes() > 0) {
      const std::span<float> bias = arena.allocate<float>(bias_bytes() / sizeof(float));
      std::memcpy(bias.data(), &cached[shape.bytes()], bias.size_bytes());
      matrix.bias = address_of<const float>(bias.data());
    }
    if (maps) return matrix;
    cpu.pool().for_each(matrix.panels(), [&](int panel, int /*thread*/) {
      const std::size_t at = matrix.bytes_before(panel);
      std::memcpy(panel_of(matrix, panel), &cached[at], matrix.bytes_before(panel + 1) - at);
    });
    advise_on(cached, MADV_DONTNEED);
    return matrix;
  }
};

std::shared_ptr<WeightCache> WeightCache::open(const WeightCacheOptions& options,
                                               const Checkpoint& model, Precision precision) {
  std::optional<PackFolder> folder = PackFolder::find(options);
  if (!folder || address_space_is_limited()) return nullptr;
  return std::make_shared<WeightCache>(std::move(*folder), model, precision);
}

std::int64_t WeightCache::capacity() const { return folder_.is_writable() ? folder_.limit() : 0; }

Matrix WeightCache::pack(Cpu& cpu, Arena& arena, const StoredMatrix& stored, WeightFormat format,
                         Stay stay) {
  std::optional<MatrixKey> key = MatrixKey::of(stored, format);
  if (!key) return pack_matrix(cpu, arena, stored, format);
  if (prefix_.empty()) {
    name_packs();
    open_new_packs();
  }
  // The page cache knows nothing of which node's threads read what.
  const bool on_one_node = cpu.pool().placement().nodes().size() == 1;
  const Request request{
      cpu,    arena,           stored,
      format, std::move(*key), stay == Stay::kForGood && (on_one_node || insists_)};
  if (const auto matrix = find(request)) return *matrix;
  if (const auto matrix = trouble_ ? std::nullopt : write(request)) return *matrix;
  if (insists_) {
    fail(
        "the model is larger than memory, and the weight cache cannot take it: {}. Give another "
        "--weight-cache-dir or --weight-cache-gib, or a lower --precision",
        *trouble_);
  }
  return pack_matrix(cpu, arena, stored, format);
}

void WeightCache::name_packs() {
  std::error_code ignored;
  const std::filesystem::path model = std::filesystem::canonical(model_.path(), ignored);
  const auto text_of = [&](std::string_view name) {
    return model_.document(name).value_or(Document()).text;
  };
  header_ = {model.string(), std::string(precision_name(precision_)),
             sha256_of({text_of("config.json"), text_of("hf_quant_config.json")})};
  prefix_ = short_name(sha256_of(
                {TANDEM_VERSION, std::to_string(kPackVersion), header_.model, header_.precision})) +
            "-";
}

void WeightCache::open_new_packs() {
  for (const PackFolder::File& each : folder_.files()) {
    if (each.is_part() || !each.path.filename().string().starts_with(prefix_) ||
        !seen_.insert(each.path).second) {
      continue;
    }
    FileDescriptor file(::open(each.path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file.get() < 0) continue;
    const std::optional<PackIndex> index = PackIndex::read(file);
    if (!index || index->config != header_.config || index->is_stale()) {
      ::unlink(each.path.c_str());
      continue;
    }
    ::flock(file.get(), LOCK_SH | LOCK_NB);
    std::uint64_t end = 0;
    for (const PackIndex::Entry& entry : index->entries)
      end = std::max(end, entry.offset + entry.size);
    try {
      packs_.emplace_back(std::move(file), end + kPackAlignment);
    } catch (const Error&) {
      continue;  // its matrices are packed again
    }
    for (const auto& [key, offset, size, checksum] : index->entries) {
      places_.insert({key, {packs_.back().view.bytes(offset, size), checksum, &packs_.back()}});
    }
  }
}

std::optional<Matrix> WeightCache::find(const Request& request) {
  auto [next, end] = places_.equal_range(request.key.digest);
  const bool is_listed = next != end;
  for (; next != end; next = places_.erase(next)) {
    const auto& [bytes, checksum, pack] = next->second;
    if (bytes.size() != request.bytes() ||
        checksum_of_mapped(request.cpu.pool(), bytes) != checksum) {
      continue;
    }
    if (pack != nullptr) {
      if (!std::exchange(pack->used, true)) ::futimens(pack->file.get(), nullptr);
      counts_.found_bytes += std::ssize(bytes);
    }
    return request.matrix_in(bytes);
  }
  counts_.damaged += is_listed;
  return std::nullopt;
}

// Gives nothing, and sets `trouble_`, if the cache cannot take the matrix.
std::optional<Matrix> WeightCache::write(const Request& request) {
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      trouble_ = error.what();
      if (!insists_) {
        log_warning("the weight cache takes no more, so the next start will be slower: {}",
                    *trouble_);
      }
    }
    return !trouble_;
  };
  if (!writer_) {
    // Processes that lack the same matrix take turns, so that the later ones find it.
    const std::string name = prefix_ + short_name(request.key.digest);
    if (!attempt([&] { writer_ = std::make_unique<PackWriter>(folder_, name, header_); }))
      return std::nullopt;
    open_new_packs();
    if (const auto matrix = find(request)) {
      writer_.reset();
      return matrix;
    }
  }
  if (!attempt([&] { writer_->reserve(request.bytes()); })) return std::nullopt;

  Arena on_the_way;
  const Matrix packed = pack_matrix(request.cpu, request.maps ? on_the_way : request.arena,
                                    request.stored, request.format);
  std::span<const std::byte> cached;
  if (attempt([&] {
        cached = writer_->append(request.cpu.pool(), request.key.digest, request.pieces_of(packed));
      })) {
    PackIndex& index = writer_->index();
    for (const MappedFile* file : request.key.files)
      index.sources.emplace(std::filesystem::absolute(file->path()), file->stamp());
    places_.insert({request.key.digest, {cached, index.entries.back().checksum}});
    counts_.written_bytes += std::ssize(cached);
    if (request.maps) return request.matrix_in(cached);
    advise_on(cached, MADV_DONTNEED);
  }
  return request.maps ? std::nullopt : std::optional(packed);
}

void WeightCache::publish() {
  if (writer_ && !writer_->index().entries.empty()) {
    try {
      writer_->publish(prefix_);
    } catch (const Error& error) {
      writer_->withdraw();
      log_warning("the weight cache has kept nothing of this start: {}", error.what());
    }
    written_.push_back(std::move(writer_));
  }
  writer_.reset();

  const Counts before = std::exchange(logged_, counts_);
  if (counts_.damaged > before.damaged) {
    log_warning("the weight cache had {} damaged matrices, which were packed again",
                counts_.damaged - before.damaged);
  }
  const std::int64_t found = counts_.found_bytes - before.found_bytes;
  const std::int64_t written = counts_.written_bytes - before.written_bytes;
  if (found + written == 0) return;
  log_info("weight cache: found {} and wrote {}, in {}", format_bytes(found), format_bytes(written),
           folder_.path().string());
}

}  // namespace tandem
