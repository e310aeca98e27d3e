#include <fmt/ranges.h>

#include "backends/cuda/gpu.h"
#include "cli/commands.h"
#include "cluster/front/cluster_parts.h"
#include "cluster/rank_arguments.h"

namespace tandem {
namespace {

std::string list_isas(const std::vector<Isa>& isas) {
  std::vector<std::string_view> names(isas.size());
  std::ranges::transform(isas, names.begin(), isa_name);
  return fmt::format("{}", fmt::join(names, " "));
}

std::string describe_part(bool built, bool usable, std::string_view need) {
  if (!built) return "not in this build";
  return fmt::format("built; {} is {}", need, usable ? "installed" : "missing");
}

}  // namespace

std::string describe_build() {
  return fmt::format("tandem " TANDEM_VERSION
                     "\nrelease  {}\ncommit   {}\ncpu      {}; this processor runs {}\n"
                     "cuda     {}\nranks    {}",
                     release(), source_commit().empty() ? "unknown" : source_commit(),
                     list_isas(built_isas()), list_isas(supported_isas()),
                     describe_part(cuda::is_built(), cuda::has_driver(), "NVIDIA's driver"),
                     describe_part(is_built_for_ranks(), has_mpirun(), "Open MPI"));
}

}  // namespace tandem
