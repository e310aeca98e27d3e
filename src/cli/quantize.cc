#include "quantize/quantize.h"

#include <fcntl.h>
#include <sys/file.h>

#include "assembly/open_cpu.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/calibration_samples.h"
#include "cli/commands.h"
#include "model/model_cost.h"
#include "quantize/divergence.h"

namespace tandem {
namespace {

// A folder beside its goal, which takes the goal's place once it is whole. What a killed run has
// left there is written over.
class FolderInProgress {
 public:
  explicit FolderInProgress(const std::filesystem::path& goal)
      : goal_((std::filesystem::weakly_canonical(std::filesystem::absolute(goal)) / "")
                  .parent_path()),
        path_(goal_.string() + ".tandem-partial"),
        lock_(prepare(), O_RDONLY | O_DIRECTORY) {
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0)
      fail("another process is writing {}", goal_.string());
    for (const auto& entry : std::filesystem::directory_iterator(path_))
      std::filesystem::remove_all(entry);
  }
  FolderInProgress(const FolderInProgress&) = delete;
  FolderInProgress& operator=(const FolderInProgress&) = delete;
  ~FolderInProgress() {
    std::error_code ignored;
    if (!finished_) std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  void finish() {
    finished_ = true;
    std::filesystem::rename(path_, goal_);
  }

 private:
  const std::filesystem::path& prepare() const {
    if (std::filesystem::exists(goal_) &&
        !(std::filesystem::is_directory(goal_) && std::filesystem::is_empty(goal_)))
      fail("{} is there already. Give --out a new or an empty folder", goal_.string());
    std::error_code error;
    std::filesystem::create_directories(path_, error);
    if (error) fail("cannot write beside {}: {}", goal_.string(), error.message());
    return path_;
  }

  std::filesystem::path goal_;
  std::filesystem::path path_;
  FileDescriptor lock_;
  bool finished_ = false;
};

// Every eighth, and at most eight.
Samples hold_out(Samples& samples) {
  Samples held;
  for (std::size_t index = 0; index + 1 < samples.size() && held.size() < 8; index += 7) {
    held.push_back(std::move(samples[index]));
    samples.erase(samples.begin() + static_cast<std::ptrdiff_t>(index));
  }
  return held;
}

}  // namespace

void run_quantize(ModelFlags model, const QuantizeFlags& flags) {
  FolderInProgress folder(flags.out);
  model.engine.draft.enabled = false;
  const FoundModel found = find_checkpoint(model);
  const Checkpoint checkpoint(found.folder);
  require_quantizable(checkpoint);
  const Blueprint blueprint(checkpoint, found.engine);
  Samples samples = flags.text ? read_samples(blueprint, *flags.text, flags.tokens)
                               : generate_samples(blueprint, flags.tokens);
  const Samples held_out = hold_out(samples);
  const std::unique_ptr<Cpu> cpu = open_cpu(blueprint.options);
  const std::int64_t bytes = write_quantized(*cpu, checkpoint, samples, folder.path());
  folder.finish();
  fmt::print("wrote {}: {}, {:.2f} bits a weight\n", printable(flags.out.string()),
             format_bytes(bytes),
             8.0 * static_cast<double>(bytes) /
                 static_cast<double>(ModelCost(blueprint.profile).parameters()));
  const Divergence divergence =
      measure_divergence(*cpu, checkpoint, Checkpoint(flags.out), held_out);
  fmt::print(
      "on {} tokens that it was not calibrated on, its KL divergence from f32 is {:.4f}, and its "
      "likeliest token is the same at {:.1f}% of them\n",
      divergence.tokens, divergence.kl, 100 * divergence.same_best);
}

}  // namespace tandem
