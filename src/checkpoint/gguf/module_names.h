#pragma once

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
};

// Tells what llama.cpp's converter has made a tensor from.
class ModuleNames {
 public:
  // `config` is the model's, in Hugging Face's terms. Adapters have none of their own.
  ModuleNames(const Architecture& architecture, Config config);

  // `stem` is such as "blk.3.attn_q". Gives nothing for an unknown one.
  std::vector<Module> find(std::string_view stem) const;

 private:
  std::vector<Module> find_in_layer(int layer, std::string_view name) const;
  std::vector<Module> find_in_attention(std::string_view name) const;
  std::vector<Module> find_in_delta_net(std::string_view name) const;
  std::vector<Module> find_in_feed_forward(std::string_view name) const;
  bool is_hybrid() const { return architecture_.kind == Architecture::kQwen35; }
  bool is_recurrent(int layer) const;
  Module norm(std::string name) const;

  const Architecture& architecture_;
  int layers_ = 0;
  int heads_ = 0;
  int cache_heads_ = 0;
  int head_size_ = 0;
  int expert_size_ = 0;
  // Of Qwen3.5's recurrent layers.
  std::vector<std::string> layer_types_;
  int attention_interval_ = 0;
  int key_heads_ = 0;
  int value_heads_ = 0;
  int key_size_ = 0;
  int value_size_ = 0;
};

}  // namespace tandem::gguf
