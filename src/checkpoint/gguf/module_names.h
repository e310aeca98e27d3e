#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/gguf/architecture.h"
#include "checkpoint/gguf/view.h"

namespace tandem::gguf {

// One of Hugging Face's modules or parameters. A tensor of the file holds one, or several in a row.
struct Module {
  std::string name;
  std::int64_t outputs = 0;  // 0 if it is the whole tensor
  Shuffle output_shuffle;
  Shuffle input_shuffle;
  View::Change change = View::kNone;
  bool is_parameter = false;  // so its name takes no ".weight" or ".bias"
  bool of_experts = false;    // its name then has {} for each one's number
  int turn = 0;               // if set, the tensor's modules take turns of this many outputs
  Axis inputs;                // unless empty, it has all outputs, but only these inputs
  // What the converter has done to its shape. A flipped one had its rows reversed first.
  enum Form { kAsItIs, kUnflattened, kTransposed, kFlippedAndTransposed } form = kAsItIs;
  std::string_view weight;  // what its weight is called, if not ".weight"

  static Module parameter(std::string name, View::Change change = View::kNone) {
    return {.name = std::move(name), .change = change, .is_parameter = true};
  }
};

// Tells what llama.cpp's converter has made a tensor from. It starts with the names that most
// architectures share, and the file's own replace those.
class ModuleNames {
 public:
  using Modules = std::vector<Module>;
  using Table = std::map<std::string, Modules, std::less<>>;

  // `config` is the model's, in Hugging Face's terms. Adapters have none of their own.
  ModuleNames(const Architecture& architecture, Config config);

  // `stem` is such as "blk.3.attn_q". Gives nothing for an unknown one.
  Modules find(std::string_view stem) const;

  // The rest is for architectures to fill in.

  // Of a size in the config, so that products of three fit 64 bits.
  static int read_size(Config& config, std::string_view key, int usual);
  // Names the separate and the fused forms. `queries` and `keys` are their outputs.
  static void name_attention(Table& table, std::int64_t queries, std::int64_t keys,
                             const Shuffle& pairs = {});
  // `within` is such as "mlp.".
  void name_experts(const std::string& within, int size);
  // For a family whose norms scale by 1 + w. The file has the sum.
  void add_one_to(std::initializer_list<std::string_view> norms);

  Table outside;                  // of the layers
  Table in_layers;                // by the name behind "blk.3."
  std::map<int, Table> in_layer;  // these go first. A name that starts with / is not the layer's.
  std::map<std::string, std::string> integer_keys;  // of tensors that are lists in the metadata
  std::string layer_prefix = "model.layers.";
  std::string mtp_prefix;  // if those layers are counted by themselves

  int layers = 0;
  int heads = 0;
  int cache_heads = 0;
  int head_size = 0;

 private:
  Modules find_in_layer(int layer, std::string_view name) const;
};

}  // namespace tandem::gguf
