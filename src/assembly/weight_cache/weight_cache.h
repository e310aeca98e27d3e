#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>

#include "assembly/weight_cache/matrix_key.h"
#include "assembly/weight_cache/pack_writer.h"
#include "backends/cpu/matrix_cache.h"
#include "checkpoint/checkpoint.h"

namespace tandem {

// One model's packed matrices on disk, with those of its drafter and adapters. A matrix is taken
// from any of the model's packs that has it undamaged, and the rest go into a new pack. Whatever
// fails costs only time. It touches nothing before the first matrix is asked for.
class WeightCache final : public MatrixCache {
 public:
  struct Counts {
    std::int64_t found_bytes = 0;
    std::int64_t written_bytes = 0;
    int damaged = 0;
  };

  // Null if the options, the environment or a limit on address space leave no place for it.
  static std::shared_ptr<WeightCache> open(const WeightCacheOptions& options,
                                           const Checkpoint& model, Precision precision);
  WeightCache(PackFolder folder, Checkpoint model, Precision precision)
      : folder_(std::move(folder)), model_(std::move(model)), precision_(precision) {}

  Matrix pack(Cpu& cpu, Arena& arena, const StoredMatrix& stored, WeightFormat format,
              Stay stay) override;
  // Lets other processes, and later starts, have what was written since the last call. Logs a line.
  void publish();

  // The most weights that it could hold.
  std::int64_t capacity() const;
  // For a model that is larger than memory: a matrix that cannot be mapped is then an error.
  void insist_on_mapping() { insists_ = true; }
  const Counts& counts() const { return counts_; }

 private:
  struct Pack {
    Pack(FileDescriptor opened, std::size_t size) : file(std::move(opened)), view(file, 0, size) {}

    FileDescriptor file;
    PackView view;
    bool used = false;
  };
  struct Place {
    std::span<const std::byte> bytes;
    std::uint64_t checksum = 0;
    Pack* pack = nullptr;  // null if this process wrote it
  };
  struct Request;

  void name_packs();
  void open_new_packs();
  std::optional<Matrix> find(const Request& request);
  std::optional<Matrix> write(const Request& request);

  PackFolder folder_;
  Checkpoint model_;
  Precision precision_;
  PackIndex header_;
  std::string prefix_;  // of the names of this model's packs
  bool insists_ = false;

  std::set<std::filesystem::path> seen_;
  std::list<Pack> packs_;
  std::multimap<Sha256, Place> places_;
  std::unique_ptr<PackWriter> writer_;
  std::vector<std::unique_ptr<PackWriter>> written_;  // for their mappings
  std::optional<std::string> trouble_;                // that has ended the writing
  Counts counts_;
  Counts logged_;
};

}  // namespace tandem
