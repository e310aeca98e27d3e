// Usage: dump_logits FOLDER PRECISION [--int8-cache] LENGTH FIRST
// Reads sequences of LENGTH int32 tokens, and writes the f32 logits of each from position FIRST on.

#include <cstdio>
#include <numeric>

#include "backends/cpu/cpu.h"
#include "base/error.h"
#include "base/log.h"
#include "base/resources.h"
#include "base/topology.h"
#include "model/read_spec.h"
#include "model/transformer.h"

namespace tandem {
namespace {

void dump(const std::filesystem::path& folder, Formats formats, int length, int first) {
  std::vector<PageId> pages(divide_up(length, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  Cpu cpu(supported_isas().back(), compute_threads(allowed_cores()));
  const std::unique_ptr<Backend> backend = cpu.open();
  const Checkpoint checkpoint(folder);
  Transformer model(*backend, checkpoint, read_model_spec(checkpoint),
                    {formats, length, {{static_cast<int>(pages.size())}}, 1});
  std::vector<TokenId> tokens(length);
  while (std::fread(tokens.data(), sizeof(TokenId), length, stdin) == tokens.size()) {
    Step step{.sequences = {{.pages = {pages}, .state = 0}}};
    for (int i = 0; i < length; ++i) step.rows.push_back({tokens[i], i, 0, i >= first});
    model.forward(step);
    for (int done = 0; done < length - first; done += Model::kLogitRows) {
      const HostTensor logits =
          model.logits(done, std::min(Model::kLogitRows, length - first - done));
      for (int row = 0; row < logits.rows; ++row) {
        std::fwrite(logits.row(row).data(), sizeof(float), logits.columns, stdout);
      }
    }
  }
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  tandem::start_log(tandem::LogLevel::kWarning);
  const bool int8_cache = argc == 6 && std::string_view(argv[3]) == "--int8-cache";
  if (argc != 5 && !int8_cache)
    tandem::fail("usage: dump_logits FOLDER PRECISION [--int8-cache] LENGTH FIRST");
  tandem::Formats formats = tandem::Formats::of(tandem::parse_precision(argv[2]));
  if (int8_cache) formats.cache = tandem::CacheType::kInt8;
  tandem::dump(argv[1], formats, std::stoi(argv[argc - 2]), std::stoi(argv[argc - 1]));
}
