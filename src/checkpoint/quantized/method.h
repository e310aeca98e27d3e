#pragma once

// What a `quant_method` of config.json comes to. Each has a file here, and a row in the table of
// checkpoint/quantization_config.cc.

#include <memory>
#include <optional>
#include <string>

#include "checkpoint/config.h"
#include "checkpoint/quantization.h"
#include "checkpoint/quantized/matrix_request.h"
#include "ops/encoded_tensor.h"

namespace tandem {

// Puts a matrix together from the tensors that a file holds in its place.
class MatrixReader {
 public:
  virtual ~MatrixReader() = default;

  // False for a tensor that is stored as plain floats, or not at all.
  virtual bool holds(const Safetensors& tensors, const std::string& name) const = 0;
  // Throws unless the tensors make up a matrix of the requested shape.
  virtual std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const = 0;
};

struct QuantMethod {
  // Without it, --precision defaults to int8, as for floats.
  std::optional<Quantization> quantization;
  std::unique_ptr<MatrixReader> reader;
  std::optional<BlockShape> f8_block;  // of FP8 matrices that no reader holds
};

// Each takes the `quantization_config`, and throws for a setting that it cannot read.
QuantMethod read_awq(Config& settings);
QuantMethod read_compressed_tensors(Config& settings);
QuantMethod read_fp8(Config& settings);
QuantMethod read_gptq(Config& settings);
QuantMethod read_modelopt(Config& settings);
QuantMethod read_mxfp4(Config& settings);
QuantMethod read_tandem(Config& settings);
// By the tensors' names, since no config tells.
std::optional<QuantMethod> find_inkling_method(const std::filesystem::path& folder);

}  // namespace tandem
