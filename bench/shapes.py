"""The names and shapes of a model's tensors, as Hugging Face checkpoints have them."""

from configs import Config

Shapes = dict[str, tuple[int, ...]]


def within(module: str, shapes: Shapes) -> Shapes:
    return {f"{module}.{name}": shape for name, shape in shapes.items()}


def head_size(config: Config) -> int:
    return int(config.get("head_dim", config["hidden_size"] // config["num_attention_heads"]))


def is_recurrent(config: Config, layer: int) -> bool:
    return bool((layer + 1) % config.get("full_attention_interval", 1))


def has_experts(config: Config, layer: int) -> bool:
    return "n_routed_experts" in config and layer >= config["first_k_dense_replace"]


def attention(config: Config) -> Shapes:
    hidden, size = config["hidden_size"], head_size(config)
    queries, cached = size * config["num_attention_heads"], size * config["num_key_value_heads"]
    return {
        "q_proj.weight": (queries, hidden),
        "k_proj.weight": (cached, hidden),
        "v_proj.weight": (cached, hidden),
        "o_proj.weight": (hidden, queries),
    }


def gated_attention(config: Config) -> Shapes:
    size = head_size(config)
    return attention(config) | {
        "q_proj.weight": (2 * size * config["num_attention_heads"], config["hidden_size"]),
        "q_norm.weight": (size,),
        "k_norm.weight": (size,),
    }


def latent_attention(config: Config) -> Shapes:
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    plain, rotated = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
    rank, value = config["kv_lora_rank"], config["v_head_dim"]
    return {
        "q_proj.weight": (heads * (plain + rotated), hidden),
        "kv_a_proj_with_mqa.weight": (rank + rotated, hidden),
        "kv_a_layernorm.weight": (rank,),
        "kv_b_proj.weight": (heads * (plain + value), rank),
        "o_proj.weight": (hidden, heads * value),
    }


def linear_attention(config: Config) -> Shapes:
    hidden, heads = config["hidden_size"], config["linear_num_value_heads"]
    keys = config["linear_num_key_heads"] * config["linear_key_head_dim"]
    values = heads * config["linear_value_head_dim"]
    return {
        "in_proj_qkv.weight": (2 * keys + values, hidden),
        "in_proj_z.weight": (values, hidden),
        "in_proj_b.weight": (heads, hidden),
        "in_proj_a.weight": (heads, hidden),
        "conv1d.weight": (2 * keys + values, 1, config["linear_conv_kernel_dim"]),
        "A_log": (heads,),
        "dt_bias": (heads,),
        "norm.weight": (config["linear_value_head_dim"],),
        "out_proj.weight": (hidden, values),
    }


def swiglu(hidden: int, inner: int) -> Shapes:
    return {
        "gate_proj.weight": (inner, hidden),
        "up_proj.weight": (inner, hidden),
        "down_proj.weight": (hidden, inner),
    }


def mixture(config: Config) -> Shapes:
    hidden, inner = config["hidden_size"], config["moe_intermediate_size"]
    shapes: Shapes = {"gate.weight": (config["n_routed_experts"], hidden)}
    for expert in range(config["n_routed_experts"]):
        shapes |= within(f"experts.{expert}", swiglu(hidden, inner))
    return shapes | within("shared_experts", swiglu(hidden, inner * config["n_shared_experts"]))


ATTENTIONS = {"llama": attention, "deepseek_v2": latent_attention, "qwen3_5_text": gated_attention}


def layer_shapes(config: Config, layer: int) -> Shapes:
    hidden = config["hidden_size"]
    if is_recurrent(config, layer):
        mixer = within("linear_attn", linear_attention(config))
    else:
        mixer = within("self_attn", ATTENTIONS[config["model_type"]](config))
    dense = swiglu(hidden, config["intermediate_size"])
    return {
        "input_layernorm.weight": (hidden,),
        **mixer,
        "post_attention_layernorm.weight": (hidden,),
        **within("mlp", mixture(config) if has_experts(config, layer) else dense),
    }


def tensor_shapes(config: Config) -> Shapes:
    table = (config["vocab_size"], config["hidden_size"])
    shapes: Shapes = {
        "model.embed_tokens.weight": table,
        "model.norm.weight": (config["hidden_size"],),
    }
    for layer in range(config["num_hidden_layers"]):
        shapes |= within(f"model.layers.{layer}", layer_shapes(config, layer))
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = table
    return shapes
