"""Published models' shapes, as llama.cpp's converter stores them, for a given number of layers."""

import math
from typing import Any

from random_gguf import F32, MXFP4, Q8_0, Model, Tensor, filled, matrix

Tensors = dict[str, Tensor]
# Of what a branch adds to the residual. The token's own embedding then stays most of it, so rows
# choose different experts, and with an untied head greedy decoding does not settle on one token.
BRANCH = 0.1
# About one layer's share of a real head, for models that are cut to a few layers of many.
SMALL_VOCABULARY = 2048


def decoder(architecture: str, layers: int, hidden: int, vocabulary: int, **heads: int) -> Model:
    keys = {f"attention.{name}": value for name, value in heads.items()}
    model = Model(architecture, keys)
    model.keys |= {"block_count": layers, "embedding_length": hidden, "context_length": 131072}
    model.keys |= {"attention.layer_norm_rms_epsilon": 1e-6, "rope.freq_base": 1e6}
    model.tensors = {
        "token_embd.weight": matrix(vocabulary, hidden, gain=math.sqrt(hidden)),
        "output.weight": matrix(vocabulary, hidden),
        "output_norm.weight": filled(1, hidden),
    }
    return model


def norms(size: int, *names: str) -> Tensors:
    return {f"{name}.weight": filled(1, size) for name in names}


def attention(hidden: int, queries: int, keys: int, outputs: int) -> Tensors:
    return {
        "attn_q.weight": matrix(queries, hidden),
        "attn_k.weight": matrix(keys, hidden),
        "attn_v.weight": matrix(keys, hidden),
        "attn_output.weight": matrix(hidden, outputs, gain=BRANCH),
    }


def feed_forward(hidden: int, size: int, *experts: int, end: str = "", kind: Any = Q8_0) -> Tensors:
    return {
        f"ffn_gate{end}.weight": matrix(*experts, size, hidden, kind=kind),
        f"ffn_up{end}.weight": matrix(*experts, size, hidden, kind=kind),
        f"ffn_down{end}.weight": matrix(*experts, hidden, size, gain=BRANCH, kind=kind),
    }


def gemma4_e2b(layers: int = 35) -> Model:
    """Four sevenths of its layers share a cache, and have an MLP of twice the width."""
    hidden, vocabulary, extra = 1536, 262144, 256
    own = max(5, 5 * round(layers / 5 * 3 / 7))
    slides = [layer % 5 != 4 for layer in range(layers)]
    sizes = [6144 if layer < own else 12288 for layer in range(layers)]
    heads = {"head_count": 8, "head_count_kv": 1, "key_length": 512, "value_length": 512}
    heads |= {"key_length_swa": 256, "value_length_swa": 256, "sliding_window": 512}
    model = decoder("gemma4", layers, hidden, vocabulary, shared_kv_layers=layers - own, **heads)
    model.keys |= {
        "feed_forward_length": sizes,
        "attention.sliding_window_pattern": slides,
        "embedding_length_per_layer_input": extra,
        "rope.dimension_count": 512,
        "rope.dimension_count_swa": 256,
        "rope.freq_base_swa": 1e4,
        "final_logit_softcapping": 30.0,
    }
    del model.tensors["output.weight"]
    model.tensors |= {
        "token_embd.weight": matrix(vocabulary, hidden),
        "per_layer_token_embd.weight": matrix(vocabulary, layers * extra, gain=math.sqrt(layers)),
        "per_layer_model_proj.weight": matrix(layers * extra, hidden),
        "per_layer_proj_norm.weight": filled(1, extra),
        "rope_freqs.weight": filled([1] * 64 + [1e30] * 192, 256),
    }
    for layer in range(layers):
        head = 256 if slides[layer] else 512
        tensors = attention(hidden, 8 * head, head, 8 * head) | feed_forward(hidden, sizes[layer])
        tensors |= norms(hidden, "attn_norm", "ffn_norm") | norms(head, "attn_k_norm")
        tensors["attn_q_norm.weight"] = filled(
            head**-0.5, head
        )  # scores have no scale of their own
        for name in ("post_attention_norm", "post_ffw_norm", "post_norm"):
            tensors[f"{name}.weight"] = filled(BRANCH, hidden)
        tensors["inp_gate.weight"] = matrix(extra, hidden)
        tensors["proj.weight"] = matrix(hidden, extra)
        tensors["layer_output_scale.weight"] = filled(1, 1)
        if layer >= own:
            for name in ("attn_k", "attn_v", "attn_k_norm"):
                del tensors[f"{name}.weight"]
        model.add_layer(layer, tensors)
    return model


def gpt_oss_20b(layers: int = 10) -> Model:
    hidden, experts = 2880, 32
    heads = {"head_count": 64, "head_count_kv": 8, "key_length": 64, "value_length": 64}
    model = decoder("gpt-oss", layers, hidden, 201088, sliding_window=128, **heads)
    model.keys |= {
        "feed_forward_length": hidden,
        "expert_feed_forward_length": hidden,
        "expert_count": experts,
        "expert_used_count": 4,
        "rope.freq_base": 150000.0,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 32.0,
        "rope.scaling.original_context_length": 4096,
    }
    tensors = attention(hidden, 4096, 512, 4096)
    tensors |= feed_forward(hidden, hidden, experts, end="_exps", kind=MXFP4)
    tensors["ffn_gate_inp.weight"] = matrix(experts, hidden, kind=F32)
    tensors |= {
        name.replace(".weight", ".bias"): matrix(*each.shape[:-1], gain=0.01, kind=F32)
        for name, each in tensors.items()
    }
    tensors |= norms(hidden, "attn_norm", "post_attention_norm") | norms(64, "attn_sinks")
    for layer in range(layers):
        model.add_layer(layer, tensors)
    return model


def delta_net(hidden: int, value_heads: int) -> Tensors:
    values = 128 * value_heads
    channels = 2 * 16 * 128 + values
    return {
        "attn_qkv.weight": matrix(channels, hidden),
        "attn_gate.weight": matrix(values, hidden),
        "ssm_conv1d.weight": matrix(channels, 4, kind=F32),
        "ssm_dt.bias": filled(0, value_heads),
        "ssm_a": filled(-0.1, value_heads),
        "ssm_norm.weight": filled(1, 128),
        "ssm_out.weight": matrix(hidden, values, gain=BRANCH),
    }


def delta_hybrid(
    name: str, layers: int, hidden: int, vocabulary: int, heads: int, experts: int, size: int
) -> Model:
    """Three layers of Gated DeltaNet, then one of gated attention. All have experts."""
    sizes = {"head_count": heads, "head_count_kv": 2, "key_length": 256, "value_length": 256}
    model = decoder(name, layers, hidden, vocabulary, **sizes)
    model.keys |= {
        "expert_count": experts,
        "expert_used_count": 10,
        "expert_feed_forward_length": size,
        "expert_shared_feed_forward_length": size,
        "ssm.conv_kernel": 4,
        "ssm.state_size": 128,
        "ssm.group_count": 16,
        "ssm.time_step_rank": 2 * heads,
        "ssm.inner_size": 2 * heads * 128,
        "full_attention_interval": 4,
        "rope.dimension_count": 64,
    }
    for layer in range(layers):
        tensors = delta_net(hidden, 2 * heads)
        if layer % 4 == 3:
            tensors = attention(hidden, 2 * heads * 256, 512, heads * 256)
            tensors |= norms(256, "attn_q_norm", "attn_k_norm")
        tensors |= feed_forward(hidden, size, experts, end="_exps")
        tensors |= feed_forward(hidden, size, end="_shexp")
        tensors["ffn_gate_inp.weight"] = matrix(experts, hidden, kind=F32)
        tensors["ffn_gate_inp_shexp.weight"] = matrix(hidden, kind=F32)
        model.add_layer(layer, tensors)
    return model


def qwen3_next_80b(layers: int = 4) -> Model:
    hidden = 2048
    model = delta_hybrid("qwen3next", layers, hidden, 151936, heads=16, experts=512, size=512)
    model.keys["feed_forward_length"] = 5120
    for layer in range(layers):
        model.add_layer(layer, norms(hidden, "attn_norm", "post_attention_norm"))
        if layer % 4 != 3:
            model.add_layer(layer, {"ssm_ba.weight": matrix(64, hidden)})
    return model


def stream_mixer(name: str, hidden: int) -> Tensors:
    return {
        f"{name}_norm.weight": filled(1, 4 * hidden),
        f"{name}_down.weight": matrix(320, 4 * hidden),
        f"{name}_up.weight": matrix(4 * hidden, 320),
    }


def qwen4_flash_next(layers: int = 4) -> Model:
    """With 16 of its 512 experts, of which a token reads as many, and without the n-gram table."""
    hidden = 2560
    model = delta_hybrid("qwen4exp", layers, hidden, 8 * SMALL_VOCABULARY, 24, experts=16, size=640)
    model.keys |= {
        "hyper_connection.count": 4,
        "hyper_connection.low_rank": 320,
        "attention.indexer.head_count": 4,
        "attention.indexer.key_length": 128,
        "attention.indexer.top_k": 2048,
        "attention.compress_ratios": [4 if layer % 4 == 3 else 0 for layer in range(layers)],
    }
    del model.tensors["output_norm.weight"]
    model.tensors |= stream_mixer("output_hc", hidden)
    for layer in range(layers):
        tensors = stream_mixer("hc_attn", hidden) | stream_mixer("hc_ffn", hidden)
        tensors |= {f"hc_{name}_inject.weight": matrix(4, 4 * hidden) for name in ("attn", "ffn")}
        if layer % 4 == 3:
            tensors["indexer.q_proj.weight"] = matrix(4 * 128, hidden)
            tensors["indexer.k_proj.weight"] = matrix(128, hidden)
            tensors |= norms(128, "indexer.q_norm", "indexer.k_norm")
        else:
            tensors["ssm_beta_alpha.weight"] = matrix(2 * 48, hidden)
        model.add_layer(layer, tensors)
    return model


def sparse_latent(
    name: str, layers: int, hidden: int, heads: int, rank: int, plain: int, value: int
) -> Model:
    """Every layer is dense, and as wide as the nine experts that a token reads in most."""
    sizes = {"head_count": heads, "head_count_kv": 1, "key_length": 576, "value_length": 512}
    sizes |= {"key_length_mla": plain + 64, "value_length_mla": value}
    model = decoder(name, layers, hidden, SMALL_VOCABULARY, q_lora_rank=rank, **sizes)
    index_heads = heads // 2
    model.keys |= {
        "attention.kv_lora_rank": 512,
        "attention.indexer.head_count": index_heads,
        "attention.indexer.key_length": 128,
        "attention.indexer.top_k": 2048,
        "rope.dimension_count": 64,
        "feed_forward_length": 9 * 2048,
        "leading_dense_block_count": layers,
        "expert_count": 256,
        "expert_used_count": 8,
        "expert_feed_forward_length": 2048,
        "expert_gating_func": 2,
    }
    tensors = feed_forward(hidden, 9 * 2048) | norms(hidden, "attn_norm", "ffn_norm")
    tensors |= norms(rank, "attn_q_a_norm") | norms(512, "attn_kv_a_norm")
    tensors |= {
        "attn_q_a.weight": matrix(rank, hidden),
        "attn_q_b.weight": matrix(heads * (plain + 64), rank),
        "attn_kv_a_mqa.weight": matrix(576, hidden),
        "attn_k_b.weight": matrix(heads, 512, plain, gain=0.5),
        "attn_v_b.weight": matrix(heads, value, 512),
        "attn_output.weight": matrix(hidden, heads * value, gain=BRANCH),
        "indexer.attn_q_b.weight": matrix(index_heads * 128, rank),
        "indexer.attn_k.weight": matrix(128, hidden),
        "indexer.proj.weight": matrix(index_heads, hidden, kind=F32),
        "indexer.k_norm.weight": filled(1, 128),
        "indexer.k_norm.bias": filled(0, 128),
    }
    for layer in range(layers):
        model.add_layer(layer, tensors)
    return model


def deepseek_v32(layers: int = 1) -> Model:
    return sparse_latent("deepseek32", layers, 7168, heads=128, rank=1536, plain=128, value=128)


def glm5(layers: int = 1) -> Model:
    return sparse_latent("glm-dsa", layers, 6144, heads=64, rank=2048, plain=192, value=256)
