"""The tensors of an MTP layer, and the names under which models publish them."""

from typing import Any

from goldens.expert_layouts import fuse_experts, split_experts
from goldens.files import Json, Shapes, Tensors, shapes_of

BLOCK = "block."


def has_mtp(text_config: Json) -> bool:
    return "num_nextn_predict_layers" in text_config or "mtp_num_hidden_layers" in text_config


def backbone_of(model: Any) -> Any:
    return getattr(model.model, "language_model", model.model)


def layer_like_mtp_block(model: Any) -> Any:
    """The last layer with full attention, which also has experts if any layer does."""
    layers = [layer for layer in backbone_of(model).layers if hasattr(layer, "self_attn")]
    return [layer for layer in layers if not getattr(layer.self_attn, "skip_topk", False)][-1]


def mtp_shapes(model: Any) -> Shapes:
    width = model.config.hidden_size
    block = shapes_of(layer_like_mtp_block(model).state_dict())
    if mixer := getattr(backbone_of(model), "hyper_connection_mixer", None):
        return {
            "embedding_norm.weight": (width,),
            "hidden_norm.weight": (model.config.hc_count * width,),
            "token_projection.weight": (width, width),
            "hidden_projection.weight": (width, width),
            **{"mixer." + name: shape for name, shape in shapes_of(mixer.state_dict()).items()},
            **{BLOCK + name: shape for name, shape in block.items()},
        }
    return {
        "embedding_norm.weight": (width,),
        "hidden_norm.weight": (width,),
        "projection.weight": (width, 2 * width),
        "final_norm.weight": (width,),
        **{BLOCK + name: shape for name, shape in block.items()},
    }


def published_prefixes(config: Any) -> dict[str, str]:
    if config.model_type.startswith(("deepseek", "glm")):
        layer = f"model.layers.{config.num_hidden_layers}."
        return {
            "embedding_norm.": layer + "enorm.",
            "hidden_norm.": layer + "hnorm.",
            "projection.": layer + "eh_proj.",
            "final_norm.": layer + "shared_head.norm.",
            "embedding_copy.": layer + "embed_tokens.",
            "head_copy.": layer + "shared_head.head.",
            BLOCK: layer,
        }
    return {
        "embedding_norm.": "mtp.pre_fc_norm_embedding.",
        "hidden_norm.": "mtp.pre_fc_norm_hidden.",
        "projection.": "mtp.fc.",
        "final_norm.": "mtp.norm.",
        "token_projection.": "mtp.fc_embedding.",
        "hidden_projection.": "mtp.fc_hidden.",
        "mixer.": "mtp.hyper_connection_mixer.",
        BLOCK: "mtp.layers.0.",
    }


def with_new_prefixes(tensors: Tensors, prefixes: dict[str, str]) -> Tensors:
    """The first prefix that matches wins, and tensors that match none are left out."""
    renamed = {}
    for name, tensor in tensors.items():
        if old := next(filter(name.startswith, prefixes), None):
            renamed[prefixes[old] + name.removeprefix(old)] = tensor
    return renamed


def published_mtp(config: Any, mtp: Tensors, target: Tensors) -> Tensors:
    embedding = target["model.embed_tokens.weight"]
    copies = {
        "embedding_copy.weight": embedding.clone(),
        "head_copy.weight": target.get("lm_head.weight", embedding).clone(),
    }
    return split_experts(with_new_prefixes(mtp | copies, published_prefixes(config)))


def mtp_from_published(config: Any, checkpoint: Tensors) -> Tensors:
    prefixes = {published: own for own, published in published_prefixes(config).items()}
    return fuse_experts(with_new_prefixes(checkpoint, prefixes))
