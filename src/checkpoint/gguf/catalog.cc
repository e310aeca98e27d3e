#include "checkpoint/gguf/catalog.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/log.h"

namespace tandem::gguf {
namespace {

// Each expert's matrices count by themselves. The largest models have about 100,000.
constexpr std::size_t kMostViews = 1 << 18;

// What follows the stem of a tensor's name.
struct Ending {
  std::string_view in_file;
  std::string_view own;
  bool has_outputs = true;
  bool has_inputs = true;

  bool of_adapter() const { return has_outputs != has_inputs; }
};

constexpr Ending kEndings[] = {{".weight.lora_a", ".lora_A.weight", false, true},
                               {".weight.lora_b", ".lora_B.weight", true, false},
                               {".weight", ".weight"},
                               {".bias", ".bias"},
                               {"", ""}};

View view_all(const Tensor& tensor) {
  return {&tensor, tensor.shape, {.size = tensor.rows}, {.size = tensor.columns()}};
}

class CatalogMaker {
 public:
  CatalogMaker(const Files& files, const ModuleNames& names) : files_(files), names_(names) {}

  Catalog make() {
    for (const auto& [name, tensor] : files_.tensors()) {
      if (is_read_elsewhere(name)) continue;
      const Ending& ending = *std::ranges::find_if(
          kEndings, [&](const Ending& each) { return tensor.name.ends_with(each.in_file); });
      const std::string_view stem = name.substr(0, name.size() - ending.in_file.size());
      const std::vector<Module> modules = names_.find(stem);
      if (modules.empty() || (ending.of_adapter() && modules.front().of_experts)) {
        add(printable(name), view_all(tensor));
      } else {
        add_modules(tensor, stem, ending, modules);
      }
    }
    return std::move(views_);
  }

 private:
  bool is_read_elsewhere(std::string_view name) const {
    // Ollama's files hold the encoders of images and sound too. The config has RoPE's factors.
    for (const char* start : {"v.", "a.", "mm.", "model.vision_tower.", "rope_"}) {
      if (name.starts_with(start)) return true;
    }
    // These are for programs that round the inputs or the cache to fewer bits than Tandem does.
    for (const char* ending : {".input_scale", ".k_scale", ".v_scale"}) {
      if (name.ends_with(ending)) return true;
    }
    constexpr std::string_view kScale = ".scale";
    if (!name.ends_with(kScale)) return false;
    name.remove_suffix(kScale.size());
    const Tensor* scaled = files_.find(std::string(name) + ".weight");
    return scaled != nullptr && scaled->type->format == WeightFormat::kNvfp4;
  }

  [[noreturn]] void refuse_shape(const Tensor& tensor) const {
    fail(
        "{}: tensor {} has shape [{}], which does not fit the model. Download the file again, or "
        "use another",
        files_.origin(), printable(tensor.name), fmt::join(tensor.shape, ", "));
  }

  View view_whole(const Tensor& tensor, Module::Form form) const {
    if (form == Module::kAsItIs) return view_all(tensor);
    if (form == Module::kUnflattened) return view_flat(tensor);
    const int rows = tensor.columns();
    const Axis flipped{.first = rows - 1, .size = rows, .turn = 1, .round = -1};
    return {.tensor = &tensor,
            .shape = {rows, tensor.rows},
            .rows = form == Module::kTransposed ? Axis{.size = rows} : flipped,
            .columns = {.size = tensor.rows},
            .is_transposed = true};
  }

  View view_flat(const Tensor& tensor) const {
    const auto flat = std::make_shared<Tensor>(tensor);
    flat->shape = {std::int64_t{tensor.rows} * tensor.columns()};
    flat->rows = 1;
    if (flat->shape.front() > INT32_MAX) refuse_shape(tensor);
    View view = view_all(*flat);
    view.reshaped = flat;
    return view;
  }

  float scale_of(const Tensor& tensor, std::string_view stem, int expert, int experts) const {
    if (tensor.type->format != WeightFormat::kNvfp4) return 1;
    const Tensor* scales = files_.find(std::string(stem) + ".scale");
    if (scales == nullptr) return 1;
    if (scales->rows != 1 || scales->columns() != experts) refuse_shape(*scales);
    float scale = 1;
    if (scales->file != nullptr) scales->type->read_floats(scales->row(0), expert, {&scale, 1});
    return scale;
  }

  void add_modules(const Tensor& tensor, std::string_view stem, const Ending& ending,
                   const std::vector<Module>& modules) {
    const bool stacked = modules.front().of_experts;
    if (stacked && tensor.shape.size() != (ending.own == ".bias" ? 2 : 3)) refuse_shape(tensor);
    const int experts = stacked ? static_cast<int>(tensor.shape.front()) : 1;
    for (int expert = 0; expert < experts; ++expert) {
      View rest = view_whole(tensor, modules.front().form);
      if (stacked) {
        rest.shape.erase(rest.shape.begin());
        rest.rows = {expert * (tensor.rows / experts), tensor.rows / experts};
      }
      rest.scale = scale_of(tensor, stem, expert, experts);
      for (const Module& module : modules) {
        std::string name = stacked ? fmt::format(fmt::runtime(module.name), expert) : module.name;
        if (ending.of_adapter()) name.insert(0, "base_model.model.");
        if (!module.is_parameter || ending.of_adapter())
          name += ending.own == ".weight" && !module.weight.empty() ? module.weight : ending.own;
        add(std::move(name), cut_module(module, ending, rest, static_cast<int>(modules.size())));
      }
      if (ending.has_outputs && modules.front().inputs.size == 0 && outputs_of(rest).size > 0)
        refuse_shape(tensor);
    }
  }

  // A vector's are its columns.
  static Axis& outputs_of(View& view) { return view.shape.size() == 1 ? view.columns : view.rows; }

  // Takes the outputs of one of a tensor's `modules` off the front of `rest`.
  View cut_module(const Module& module, const Ending& ending, View& rest, int modules) const {
    View view = rest;
    view.change = module.change;
    if (const Axis& inputs = module.inputs; inputs.size > 0) {
      if (inputs.size > view.columns.size - inputs.first) refuse_shape(*view.tensor);
      view.columns = inputs;
      view.shape.back() = inputs.size;
      return view;
    }
    if (ending.has_inputs && module.input_shuffle.moves())
      view.columns.shuffle = module.input_shuffle;
    if (ending.has_outputs) {
      Axis& outputs = outputs_of(view);
      if (module.outputs > outputs.size || outputs.size == 0) refuse_shape(*view.tensor);
      if (module.outputs > 0) {
        if (view.shape.size() > 2) refuse_shape(*view.tensor);
        view.shape.front() = outputs.size = static_cast<int>(module.outputs);
      }
      if (module.output_shuffle.moves()) outputs.shuffle = module.output_shuffle;
      if (module.turn > 0) {
        if (outputs.size % module.turn != 0) refuse_shape(*view.tensor);
        outputs.turn = module.turn;
        outputs.round = module.turn * modules;
      }
      outputs_of(rest).first += module.turn > 0 ? module.turn : outputs.size;
      outputs_of(rest).size -= outputs.size;
    }
    if (!view.rows.shuffle.fits(view.rows.size) || !view.columns.shuffle.fits(view.columns.size)) {
      refuse_shape(*view.tensor);
    }
    return view;
  }

  void add(std::string name, View view) {
    if (views_.size() == kMostViews)
      fail("{} has more than {} matrices and vectors", files_.origin(), kMostViews);
    const auto [found, added] = views_.emplace(std::move(name), std::move(view));
    if (!added)
      fail("{} is damaged: two of its tensors hold {}. Download it again", files_.origin(),
           found->first);
  }

  const Files& files_;
  const ModuleNames& names_;
  Catalog views_;
};

}  // namespace

Catalog list_views(const Files& files, const ModuleNames& names) {
  return CatalogMaker(files, names).make();
}

}  // namespace tandem::gguf
