// The input is a whole file or, if it does not start like one, a model of the fixtures with some
// bytes of its header replaced: a number picks the model, and each three more give a place and a
// byte.

#include <vector>

#include "checkpoint/gguf/bytes.h"
#include "checkpoint/gguf/catalog.h"
#include "fuzz/target.h"
#include "model/read_spec.h"
#include "support/scratch_folder.h"
#include "text/tokenizer.h"

namespace tandem {
namespace {

std::string changed_fixture(std::string_view changes) {
  constexpr const char* kModels[] = {"llama",       "granite",     "qwen3_5",
                                     "qwen3_5_moe", "deepseek_v3", "llama-lora"};
  const char* name = kModels[static_cast<unsigned char>(changes.front()) % std::size(kModels)];
  std::string file = read_file(fmt::format("{}/gguf/{}.gguf", TANDEM_FIXTURES, name));
  const std::size_t header = gguf::parse_header(file, name).bytes;
  for (changes.remove_prefix(1); changes.size() >= 3; changes.remove_prefix(3)) {
    file[gguf::read_as<std::uint16_t>(changes.data()) % header] = changes[2];
  }
  return file;
}

// The first and the last row of every tensor.
void read_views(const std::filesystem::path& path, Config config) {
  const gguf::Files files(path);
  const gguf::ModuleNames names(gguf::find_architecture(files.metadata()), std::move(config));
  for (const auto& [name, view] : gguf::list_views(files, names)) {
    std::vector<float> values(view.columns.size);
    for (const int row : {0, view.rows.size - 1}) {
      require(view.rows.in_file(row) < view.tensor->rows);
      gguf::open_view(view)->read_floats(row, 0, values);
    }
    require(view.columns.in_file(view.columns.size - 1) < view.tensor->columns());
  }
}

}  // namespace

void fuzz(std::string_view input) {
  static const ScratchFolder folder;
  if (input.empty()) return;
  folder.write("model.gguf",
               input.starts_with(gguf::kMagic) ? std::string(input) : changed_fixture(input));
  const std::filesystem::path path = folder.path() / "model.gguf";
  if (gguf::Files(path).metadata().contains("adapter.type")) {
    return read_views(path, Checkpoint(TANDEM_FIXTURES "/gguf/llama.gguf").config());
  }
  const Checkpoint checkpoint(path);
  read_views(path, checkpoint.config());
  read_model_spec(checkpoint);
  Tokenizer(checkpoint).encode("the <|im_end|> end", true);
}

}  // namespace tandem
