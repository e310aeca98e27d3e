#pragma once

// The layer of Llama, and of every family that differs from it only in its two modules.

#include <memory>

#include "model/layers/norm.h"

namespace tandem {

// A Mixer is a module in which the rows of a sequence meet, and a FeedForward one in which they do
// not.
template <typename Mixer, typename FeedForward>
class PreNormLayer final : public Layer {
 public:
  PreNormLayer(const LayerKit& kit, const NormSpec& norm, const typename Mixer::Spec& mixer,
               const typename FeedForward::Spec& feed_forward)
      : input_norm_(kit, "input_layernorm", norm),
        mixer_(input_norm_.feeding(kit), mixer),
        post_attention_norm_(kit, "post_attention_layernorm", norm),
        feed_forward_(post_attention_norm_.feeding(kit), feed_forward) {}

  void forward(StepContext& step, const Tensor& x) const override {
    step.add(x, mixer_(input_norm_(x), step));
    step.add(x, feed_forward_(post_attention_norm_(x), step));
  }

 private:
  Norm input_norm_;
  Mixer mixer_;
  Norm post_attention_norm_;
  FeedForward feed_forward_;
};

// Its first half, for LayerKit::cache_only.
template <typename Mixer>
class MixerOnlyLayer final : public Layer {
 public:
  MixerOnlyLayer(const LayerKit& kit, const NormSpec& norm, const typename Mixer::Spec& mixer)
      : input_norm_(kit, "input_layernorm", norm), mixer_(input_norm_.feeding(kit), mixer) {}

  void forward(StepContext& step, const Tensor& x) const override {
    step.add(x, mixer_(input_norm_(x), step));
  }

 private:
  Norm input_norm_;
  Mixer mixer_;
};

template <typename MixerSpec, typename FeedForwardSpec>
LayerFactory pre_norm_layer(const NormSpec& norm, const MixerSpec& mixer,
                            const FeedForwardSpec& feed_forward) {
  using Mixer = typename MixerSpec::Module;
  using FeedForward = typename FeedForwardSpec::Module;
  return [=](const LayerKit& kit) -> std::unique_ptr<Layer> {
    if (kit.cache_only) return std::make_unique<MixerOnlyLayer<Mixer>>(kit, norm, mixer);
    return std::make_unique<PreNormLayer<Mixer, FeedForward>>(kit, norm, mixer, feed_forward);
  };
}

}  // namespace tandem
