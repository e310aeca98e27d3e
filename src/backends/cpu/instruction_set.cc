#include "backends/cpu/instruction_set.h"

#include <algorithm>
#include <initializer_list>
#include <map>

#include "backends/cpu/isa/tables.h"
#include "base/error.h"

namespace tandem {
namespace {

constexpr std::string_view kIsaNames[] = {
    "scalar", "avx2", "avx-vnni", "avx512-plain", "avx512", "avx512+bf16", "amx", "neon", "i8mm"};

[[maybe_unused]] KernelTable overlaid(KernelTable table, std::initializer_list<Overlay> overlays) {
  for (const Overlay overlay : overlays) overlay(table);
  return table;
}

KernelTable make_kernels(Isa isa) {
  switch (isa) {
#ifdef __x86_64__
    case Isa::kAvx2:
      return kAvx2Kernels;
    case Isa::kAvxVnni:
      return overlaid(kAvx2Kernels, {kAvxVnniOverlay});
    case Isa::kAvx512Plain:
      return kAvx512PlainKernels;
    case Isa::kAvx512:
      return overlaid(kAvx512PlainKernels, {kAvx512VnniOverlay});
    case Isa::kAvx512Bf16:
      return overlaid(kAvx512PlainKernels, {kAvx512VnniOverlay, kAvx512Bf16Overlay});
    case Isa::kAmx:
      return overlaid(kAvx512PlainKernels, {kAvx512VnniOverlay, kAvx512Bf16Overlay, kAmxOverlay});
#elif defined(__aarch64__)
    case Isa::kNeon:
      return kNeonKernels;
    case Isa::kI8mm:
      return overlaid(kNeonKernels, {kI8mmOverlay});
#endif
    default:
      return kScalarKernels;
  }
}

const std::map<Isa, KernelTable>& supported_kernels() {
  static const std::map<Isa, KernelTable> kTables = [] {
    std::map<Isa, KernelTable> tables;
    for (const Isa isa : isas_with(detect_features())) tables.emplace(isa, make_kernels(isa));
    return tables;
  }();
  return kTables;
}

}  // namespace

std::string_view isa_name(Isa isa) { return kIsaNames[static_cast<int>(isa)]; }

std::vector<std::string> isa_choices() {
  std::vector<std::string> names(std::begin(kIsaNames), std::end(kIsaNames));
  std::erase(names, isa_name(Isa::kAvx512Bf16));
  return names;
}

std::vector<Isa> built_isas() {
#if defined(__aarch64__)
  return {Isa::kScalar, Isa::kNeon, Isa::kI8mm};
#else
  return {Isa::kScalar, Isa::kAvx2,       Isa::kAvxVnni, Isa::kAvx512Plain,
          Isa::kAvx512, Isa::kAvx512Bf16, Isa::kAmx};
#endif
}

Isa parse_isa(std::string_view name) {
  if (name == "avx512" && supported_kernels().contains(Isa::kAvx512Bf16)) return Isa::kAvx512Bf16;
  const auto* found = std::ranges::find(kIsaNames, name);
  if (found == std::end(kIsaNames)) fail("{} is no instruction set", name);
  return static_cast<Isa>(found - kIsaNames);
}

std::vector<Isa> isas_with(const ProcessorFeatures& features) {
  const bool avx512 = features.avx2 && features.avx512;
  const bool vnni = avx512 && features.avx512_vnni;
  const bool bf16 = vnni && features.avx512_bf16;
  std::vector isas = {Isa::kScalar};
  if (features.avx2) isas.push_back(Isa::kAvx2);
  if (features.avx2 && features.avx_vnni) isas.push_back(Isa::kAvxVnni);
  if (avx512) isas.push_back(Isa::kAvx512Plain);
  if (vnni) isas.push_back(Isa::kAvx512);
  if (bf16) isas.push_back(Isa::kAvx512Bf16);
  if (bf16 && features.amx) isas.push_back(Isa::kAmx);
  if (features.dot_product) isas.push_back(Isa::kNeon);
  if (features.dot_product && features.i8mm) isas.push_back(Isa::kI8mm);
  return isas;
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
  for (const auto& [isa, kernels] : supported_kernels()) isas.push_back(isa);
  return isas;
}

const KernelTable& kernels_for(Isa isa) {
  const auto found = supported_kernels().find(isa);
  if (found == supported_kernels().end()) {
    fail("this processor cannot run the {} kernels{}. Leave out --isa to use {}", isa_name(isa),
         isa == Isa::kAmx ? ", or Linux does not allow it" : "", isa_name(supported_isas().back()));
  }
  return found->second;
}

}  // namespace tandem
