"""What llama.cpp needs of each family: its settings, and its tensors rearranged.

This covers the benchmark's configs only. Tensors keep names that gguf's table translates.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gguf
import numpy as np
from configs import Config
from files import Tensors, as_f32
from numpy.typing import NDArray
from shapes import head_size

Rearranged = Iterator[tuple[str, NDArray[Any]]]


def describe_llama(writer: Any, config: Config) -> None:
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head_size(config))


def rearrange_llama(tensors: Tensors, config: Config) -> Rearranged:
    for name, values in tensors.items():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates adjacent dimensions, where transformers pairs a head's two halves.
            halves = values.reshape(-1, 2, head_size(config) // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        yield name, values


def describe_granite(writer: Any, config: Config) -> None:
    describe_llama(writer, config)
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])
    writer.add_expert_count(config["num_local_experts"])
    writer.add_expert_used_count(config["num_experts_per_tok"])


def rearrange_granite(tensors: Tensors, config: Config) -> Rearranged:
    for name, values in rearrange_llama(tensors, config):
        if "input_linear" in name:
            layer = name.split(".")[2]
            for half, matrices in zip(["gate", "up"], np.split(values, 2, axis=1), strict=True):
                yield f"blk.{layer}.ffn_{half}_exps.weight", matrices
        else:
            yield name, values


def describe_deepseek(writer: Any, config: Config) -> None:
    rank, rotated = config["kv_lora_rank"], config["qk_rope_head_dim"]
    # The latent is cached as the keys and values of a single head.
    writer.add_head_count_kv(1)
    writer.add_key_length(rank + rotated)
    writer.add_value_length(rank)
    writer.add_key_length_mla(config["qk_nope_head_dim"] + rotated)
    writer.add_value_length_mla(config["v_head_dim"])
    writer.add_kv_lora_rank(rank)
    writer.add_q_lora_rank(0)  # llama.cpp infers this only from V2-Lite's full depth

    writer.add_leading_dense_block_count(config["first_k_dense_replace"])
    writer.add_expert_count(config["n_routed_experts"])
    writer.add_expert_used_count(config["num_experts_per_tok"])
    writer.add_expert_shared_count(config["n_shared_experts"])
    writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    writer.add_expert_weights_scale(config["routed_scaling_factor"])
    writer.add_expert_weights_norm(config["norm_topk_prob"])

    yarn = config["rope_scaling"]
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(rotated)
    writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    writer.add_rope_scaling_factor(yarn["factor"])
    writer.add_rope_scaling_orig_ctx_len(yarn["original_max_position_embeddings"])
    writer.add_rope_scaling_yarn_log_mul(yarn["mscale_all_dim"] / 10)


def rearrange_deepseek(tensors: Tensors, config: Config) -> Rearranged:
    for name, values in tensors.items():
        if "kv_b_proj" in name:
            # Given the halves apart, llama.cpp attends over the latent without expanding it.
            heads = values.reshape(config["num_attention_heads"], -1, config["kv_lora_rank"])
            plain = config["qk_nope_head_dim"]
            yield name.replace("kv_b", "k_b"), heads[:, :plain].swapaxes(1, 2)
            yield name.replace("kv_b", "v_b"), heads[:, plain:]
        elif ".experts.0." in name:
            before, after = name.split("experts.0.")
            experts = range(config["n_routed_experts"])
            stack = np.stack([tensors[f"{before}experts.{each}.{after}"] for each in experts])
            yield f"{before}experts.{after}", stack
        elif ".experts." not in name:
            yield name, values


def describe_qwen(writer: Any, config: Config) -> None:
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_full_attention_interval(config["full_attention_interval"])

    heads = config["linear_num_value_heads"]
    assert heads == config["linear_num_key_heads"], "llama.cpp groups value heads in another order"
    writer.add_ssm_group_count(heads)
    writer.add_ssm_time_step_rank(heads)
    writer.add_ssm_state_size(config["linear_key_head_dim"])
    writer.add_ssm_inner_size(heads * config["linear_value_head_dim"])
    writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])

    rope = config["rope_parameters"]
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(int(head_size(config) * rope["partial_rotary_factor"]))
    writer.add_rope_dimension_sections([*rope["mrope_section"], 0])


# llama.cpp multiplies by each pair at once. gguf's table lacks these names.
QWEN_PAIRS = {
    "in_proj_qkv": ("in_proj_z", "attn_qkv_gate"),
    "in_proj_b": ("in_proj_a", "ssm_beta_alpha"),
}


def rearrange_qwen(tensors: Tensors, config: Config) -> Rearranged:
    for name, values in tensors.items():
        path = name.removesuffix(".weight").split(".")
        if path[-1] in QWEN_PAIRS:
            second, joined = QWEN_PAIRS[path[-1]]
            pair = [values, tensors[name.replace(path[-1], second)]]
            yield f"blk.{path[2]}.{joined}.weight", np.concatenate(pair)
        elif path[-1] == "conv1d":
            yield name, values[:, 0]
        elif path[-1] == "A_log":
            yield name, -np.exp(as_f32(values))
        elif path[-1] == "dt_bias":
            yield name.replace("dt_bias", "dt_proj.bias"), values
        elif path[-1].endswith("norm") and "linear_attn" not in path:
            yield name, 1 + as_f32(values)
        elif not path[-1].startswith("in_proj"):
            yield name, values


class Family(NamedTuple):
    architecture: Any
    describe: Callable[[Any, Config], None]
    rearrange: Callable[[Tensors, Config], Rearranged]
    pre_tokenizer: str = "smollm"  # llama.cpp's name for the rule that splits text into words


FAMILIES = {
    "llama": Family(gguf.MODEL_ARCH.LLAMA, describe_llama, rearrange_llama),
    "smollm3": Family(gguf.MODEL_ARCH.SMOLLM3, describe_llama, rearrange_llama, "smaug-bpe"),
    "granitemoe": Family(gguf.MODEL_ARCH.GRANITE_MOE, describe_granite, rearrange_granite, "gpt-2"),
    "deepseek_v2": Family(gguf.MODEL_ARCH.DEEPSEEK2, describe_deepseek, rearrange_deepseek),
    "qwen3_5_text": Family(gguf.MODEL_ARCH.QWEN35, describe_qwen, rearrange_qwen),
}
